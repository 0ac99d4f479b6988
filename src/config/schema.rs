//! The TOML file's JSON Schema, for editors.
//!
//! It knows the keys and their shapes. Units, ranges and what goes with what are left to the reader
//! in [`Config::load`], so the types here only say how [`super::typed`] lets a value be written.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};

use super::Config;

/// Text, or a number that counts as text.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Text {
    Quoted(String),
    Number(f64),
}

/// One value, or an array of them.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Texts {
    One(Text),
    Many(Vec<Text>),
}

/// In draft 7, which is what TOML editors read.
pub fn generate() -> Schema {
    // These would be the parsed values, which are not what one writes.
    let without_defaults = RecursiveTransform(|schema: &mut Schema| _ = schema.remove("default"));
    let settings = SchemaSettings::draft07().with_transform(without_defaults);
    settings.into_generator().into_root_schema_for::<Config>()
}
