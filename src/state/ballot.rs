//! What candidates tell each other through their group, and the rule that picks the owner.

use std::cmp::Reverse;

use bytes::Bytes;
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

/// A member's metadata in the group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Ballot {
    #[serde(flatten)]
    pub candidate: Candidate,
    /// Whether it may still be acting as the owner.
    pub incumbent: bool,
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
    fn nobody_wins_until_a_displaced_incumbent_has_stopped() {
        assert_eq!(elect(&[(Fallback, true), (Full, false)]), None);
        assert_eq!(elect(&[(Full, true), (Full, true)]), None);
    }
}
