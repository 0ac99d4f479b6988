//! From facts to findings. Pure.

mod distance;
mod fetching;
mod placement;
mod producers;
mod quotas;
mod rivals;
#[cfg(test)]
mod tests;
mod throttles;

use itertools::{Itertools, chain};

use super::{
    facts::{Facts, Site},
    finding::{Finding, Severity},
};

/// The worst come first, and those of one check together.
pub fn examine(facts: &Facts) -> Vec<Finding> {
    let of_sites = facts.sites.values().flat_map(|site| {
        chain!(
            outdated(site),
            throttles::check(site),
            fetching::check(site, facts),
            placement::check(site),
            distance::check(site, facts.objective),
            rivals::check(site, facts),
        )
    });
    let all = chain!(of_sites, quotas::check(facts), producers::check(facts));
    all.sorted_by_key(|finding| (finding.severity, finding.check)).collect()
}

/// What the facts leave open, although they could all be read.
pub fn blind_spots(facts: &Facts) -> Vec<String> {
    let has_quotas = facts.sites.values().any(|site| !site.quotas.is_empty());
    let unnamed = (has_quotas && facts.mirrors.is_empty()).then(|| {
        "quotas: name the mirrors that they are for with --mm2-config or --connect-url".into()
    });
    let timed = facts.sites.values().any(|site| site.floors().next().is_some());
    let unstated = (timed && facts.objective.is_none())
        .then(|| "whether the objective is within reach: state it with --latency".into());
    chain!(unnamed, unstated, quotas::unknown_users(facts)).collect()
}

fn outdated(site: &Site) -> impl Iterator<Item = Finding> {
    let fix = "upgrade it to Kafka 3.0 or later";
    site.outdated.iter().map(move |old| site.finding(Severity::Serious, "broker-too-old", old, fix))
}

/// Names the first few of many.
fn some_of(all: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut all = all.into_iter();
    let first = all.by_ref().take(3).join(", ");
    match all.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
