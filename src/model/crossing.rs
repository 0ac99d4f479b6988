use std::fmt;

use serde::{Deserialize, Serialize};

/// A way between racks. `None` stands for any rack but the one at the other end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Crossing {
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Crossing {
    pub fn covers(&self, from: &str, to: &str) -> bool {
        let admits = |end: &Option<String>, rack| end.as_deref().is_none_or(|named| named == rack);
        from != to && admits(&self.from, from) && admits(&self.to, to)
    }
}

impl fmt::Display for Crossing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.from, &self.to) {
            (Some(from), Some(to)) => write!(f, "from rack {from} to rack {to}"),
            (Some(from), None) => write!(f, "out of rack {from}"),
            (None, Some(to)) => write!(f, "into rack {to}"),
            (None, None) => f.write_str("between racks"),
        }
    }
}
