//! Aligned columns for a terminal.

use std::{fmt, io::Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::printable;

#[derive(Default)]
pub struct Table(Vec<String>);

impl Table {
    pub fn row(&mut self, cells: &[&dyn fmt::Display]) -> &mut Self {
        self.0.push(cells.iter().map(|cell| printable(&cell.to_string())).join("\t"));
        self
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut columns = TabWriter::new(Vec::new());
        self.0.iter().try_for_each(|row| writeln!(columns, "{row}")).map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&columns.into_inner().map_err(|_| fmt::Error)?))
    }
}
