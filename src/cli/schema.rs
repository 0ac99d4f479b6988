//! `flyball schema`

use super::{Failure, print};
use crate::config::schema;

pub fn run() -> Result<(), Failure> {
    print(format_args!("{:#}", schema::generate().as_value()))
}
