//! Budgets between racks, and more fetcher threads.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{Config, Error, schema::Text, typed};
use crate::{
    model::{Crossing, FetcherBound},
    units::{Bytes, Rate},
};

/// Half of a broker's default heap.
const FETCHER_MEMORY: Bytes = Bytes::mib(512);

/// A cap on what moves copy between racks. An end that is left out is any other rack.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RackBudget {
    #[serde(default, deserialize_with = "typed::parsed")]
    #[schemars(with = "Text")]
    from: Option<String>,
    #[serde(default, deserialize_with = "typed::parsed")]
    #[schemars(with = "Text")]
    to: Option<String>,
    #[serde(deserialize_with = "rate")]
    #[schemars(with = "Text")]
    pub max_rate: Rate,
}

impl RackBudget {
    pub fn crossing(&self) -> Crossing {
        Crossing { from: self.from.clone(), to: self.to.clone() }
    }
}

impl Config {
    pub fn fetcher_bound(&self) -> Option<FetcherBound> {
        let memory = self.fetcher_memory.unwrap_or(FETCHER_MEMORY);
        self.raise_fetchers_to.map(|threads| FetcherBound { threads, memory })
    }

    pub(super) fn check_rack_budgets(&self) -> Result<(), Error> {
        let refuse = |crossing: &Crossing, problem: &str| {
            let place = format!("the rack-budget {crossing}");
            Err(Error::Setting { place, problem: problem.into() })
        };
        let crossings = self.rack_budgets.iter().map(RackBudget::crossing).sorted().collect_vec();
        if let Some(within) = crossings.iter().find(|it| it.from.is_some() && it.from == it.to) {
            return refuse(within, "copies within a rack have no budget");
        }
        match crossings.iter().tuple_windows().find(|(one, next)| one == next) {
            Some((twice, _)) => refuse(twice, "it is given twice"),
            None => Ok(()),
        }
    }
}

pub(super) fn threads<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    let text = typed::text(input)?;
    match text.parse() {
        Ok(threads @ 2..=64) => Ok(Some(threads)),
        _ => Err(D::Error::custom(format!("{text:?} is not a number of threads from 2 to 64"))),
    }
}

fn rate<'de, D: Deserializer<'de>>(input: D) -> Result<Rate, D::Error> {
    typed::text(input)?.parse().map_err(D::Error::custom)
}
