//! The configuration's JSON Schema, against the code, the examples and the manual.

use std::fs;

use boon::{Compiler, Schemas};
use figment::providers::{Format, Toml};
use serde_json::Value;

const SCHEMA: &str = "config/flyball.schema.json";

fn schema() -> Value {
    serde_json::from_str(&fs::read_to_string(SCHEMA).unwrap()).unwrap()
}

fn validate(toml: &str) -> Result<(), String> {
    let mut schemas = Schemas::new();
    let compiled = Compiler::new().compile(SCHEMA, &mut schemas).unwrap();
    let settings: Value = Toml::from_str(toml).unwrap();
    schemas.validate(&settings, compiled).map_err(|error| format!("{error:#}\nin:\n{toml}"))
}

fn texts(directory: &str, extension: &str) -> Vec<String> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == extension));
    paths.map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn the_file_is_what_the_code_generates() {
    let is_current = flyball::config::schema::generate().to_value() == schema();
    assert!(is_current, "it is out of date: cargo run schema > {SCHEMA}");
}

#[test]
fn every_example_fits_it() {
    let manual = texts("docs", "md").concat();
    let quoted = manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let files = texts("config", "toml");
    assert!(!files.is_empty());
    for example in files.iter().map(String::as_str).chain(quoted) {
        validate(example).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn slips_do_not_fit_it() {
    for slip in [
        "latancy = '1s'",
        "latency = 100",
        "log-format = 'xml'",
        "flows.a.priority = 'high'",
        "connect.usr = 'ada'",
        "feeds.f.url = 'http://app'",
        "guards.g = { feed = 'f', preset = 'cpu' }",
        "[[time-window]]\nlatency = '1s'",
    ] {
        assert!(validate(slip).is_err(), "{slip}");
    }
}

#[test]
fn the_manual_names_the_keys_of_every_table() {
    let (schema, manual) = (schema(), texts("docs", "md").concat());
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for (key, _) in tables.filter_map(|table| table["properties"].as_object()).flatten() {
        let spellings = [format!("`{key}`"), format!("\n{key} = ")];
        assert!(spellings.iter().any(|it| manual.contains(it)), "{key} is not in docs/");
    }
}
