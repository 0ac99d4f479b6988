//! What candidates tell each other through their group, and the rule that picks the owner.

use std::{cmp::Reverse, collections::BTreeMap};

use bytes::Bytes;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// An instance that is willing to govern a scope.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    /// For people. It need not be unique.
    pub name: String,
    pub preference: Preference,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preference {
    /// Governs only while no full sidecar is there, as a lone `flyball move` does.
    Fallback,
    Full,
}

/// Settings by name, as people would write them. They hold no secrets.
pub type Terms = BTreeMap<String, String>;

/// A member's metadata in the group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Ballot {
    #[serde(flatten)]
    pub candidate: Candidate,
    /// Whether it may still be acting as the owner.
    pub incumbent: bool,
    /// How it would govern.
    #[serde(default)]
    pub terms: Terms,
}

/// A member's assignment in the group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Owner,
    Standby,
}

impl Ballot {
    pub fn encode(&self) -> Bytes {
        serde_json::to_vec(self).expect("a ballot is plain data").into()
    }

    pub fn decode(metadata: &[u8]) -> Option<Self> {
        serde_json::from_slice(metadata).ok()
    }
}

impl Role {
    fn encode(self) -> Bytes {
        match self {
            Self::Owner => "owner".into(),
            Self::Standby => "standby".into(),
        }
    }

    pub fn decode(assignment: &[u8]) -> Self {
        if assignment == Self::Owner.encode() { Self::Owner } else { Self::Standby }
    }
}

/// The group leader's task: from each member's metadata to its assignment.
pub(super) fn assign(members: Vec<(String, Bytes)>) -> Vec<(String, Bytes)> {
    let ballots = members.iter().filter_map(|(id, metadata)| Some((id, Ballot::decode(metadata)?)));
    let owner = winner(&Vec::from_iter(ballots)).copied();
    let role = |id| if Some(id) == owner { Role::Owner } else { Role::Standby };
    members.iter().map(|(id, _)| (id.clone(), role(id).encode())).collect()
}

/// The first setting that two sidecars differ in, if there is one. Only the group's leader can tell.
pub(super) fn disagreement(members: &[(String, Bytes)]) -> Option<String> {
    let ballots = members.iter().filter_map(|(_, metadata)| Ballot::decode(metadata));
    let sidecars = ballots.filter(|ballot| ballot.candidate.preference == Preference::Full);
    let sidecars = sidecars.sorted_by_key(|ballot| ballot.candidate.name.clone()).collect_vec();
    sidecars.iter().tuple_combinations().find_map(|(one, other)| {
        one.terms.iter().find_map(|(key, value)| {
            let differing = other.terms.get(key).filter(|&differing| differing != value)?;
            let (one, other) = (&one.candidate.name, &other.candidate.name);
            Some(format!("{key} is {value} on {one}, and {differing} on {other}"))
        })
    })
}

/// The most preferred member, with ties going to the incumbent.
///
/// Nobody wins while another may still be acting. That one, told to stand by, stops and then
/// joins again without its claim, which starts the round that elects its successor.
fn winner<Id: Ord>(ballots: &[(Id, Ballot)]) -> Option<&Id> {
    let (best, _) = ballots
        .iter()
        .max_by_key(|(id, ballot)| (ballot.candidate.preference, ballot.incumbent, Reverse(id)))?;
    ballots.iter().all(|(id, ballot)| id == best || !ballot.incumbent).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::{Preference::*, *};

    fn elect(members: &[(Preference, bool)]) -> Option<usize> {
        let ballots = members.iter().map(|&(preference, incumbent)| Ballot {
            candidate: Candidate { name: "any".into(), preference },
            incumbent,
            terms: Terms::new(),
        });
        winner(&ballots.enumerate().collect::<Vec<_>>()).copied()
    }

    #[test]
    fn the_incumbent_stays_unless_another_is_preferred() {
        assert_eq!(elect(&[(Full, false), (Full, true), (Full, false)]), Some(1));
        assert_eq!(elect(&[(Fallback, false), (Fallback, true)]), Some(1));
        assert_eq!(elect(&[(Fallback, false), (Full, false), (Full, false)]), Some(1));
    }

    #[test]
    fn only_sidecars_disagree_and_only_about_what_both_know() {
        let member = |name, preference, terms| {
            let ballot = format!(
                r#"{{"name":"{name}","preference":"{preference}","incumbent":false{terms}}}"#
            );
            (String::new(), Bytes::from(ballot))
        };
        let mut members = vec![
            member("old", "full", ""),
            member("move", "fallback", r#","terms":{"latency":"1s"}"#),
            member("b", "full", r#","terms":{"latency":"50ms","park":"true"}"#),
            member("c", "full", r#","terms":{"latency":"50ms"}"#),
        ];
        assert_eq!(disagreement(&members), None);
        members.push(member("a", "full", r#","terms":{"latency":"80ms"}"#));
        assert_eq!(disagreement(&members).unwrap(), "latency is 80ms on a, and 50ms on b");
    }

    #[test]
    fn nobody_wins_until_a_displaced_incumbent_has_stopped() {
        assert_eq!(elect(&[(Fallback, true), (Full, false)]), None);
        assert_eq!(elect(&[(Full, true), (Full, true)]), None);
    }
}
