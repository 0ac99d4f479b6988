//! Operator overrides. They concern a whole cluster, and are kept in its `moves` scope.

use std::time::Duration;

use jiff::Timestamp;

use super::{Batch, Fault, Record, View};
use crate::model::{Action, Override, Scope};

impl Record for Override {
    const KIND: &'static str = "override";
}

/// `user@host`: a note for colleagues, not proof of identity.
pub fn operator() -> String {
    let unknown = |_| "unknown".into();
    let user = whoami::username().unwrap_or_else(unknown);
    format!("{user}@{}", whoami::hostname().unwrap_or_else(unknown))
}

impl Override {
    /// Set now, by whoever runs this process.
    pub fn new(action: Action, lasting: Option<Duration>) -> Self {
        let at = Timestamp::now();
        let until = lasting.map(|span| at.checked_add(span).unwrap_or(Timestamp::MAX));
        Self { action, by: operator(), at, until }
    }

    /// An override replaces the one of the same name.
    fn name(&self) -> String {
        match self.action {
            Action::Pause => "pause".into(),
            Action::Release => "release".into(),
            Action::Limit { .. } => "limit".into(),
            Action::LimitBroker { broker, .. } => format!("limit-{broker}"),
        }
    }
}

impl View {
    /// The overrides in force at `wall`.
    pub fn overrides(&self, wall: Timestamp) -> Result<Vec<Override>, Fault> {
        let all = self.all::<Override>(&Scope::Moves)?;
        Ok(all.values().filter(|set| set.in_force(wall)).map(|set| Override::clone(set)).collect())
    }
}

impl Batch {
    pub fn impose(&mut self, set: &Override) -> &mut Self {
        self.put(&Scope::Moves, &set.name(), set)
    }

    pub fn lift(&mut self, set: &Override) -> &mut Self {
        self.delete::<Override>(&Scope::Moves, &set.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::BrokerId, units::Rate};

    #[test]
    fn a_limit_replaces_only_its_own_kind_and_then_expires() {
        let limit = |megabytes| Action::Limit { rate: Rate::mb_per_second(megabytes) };
        let broker = Action::LimitBroker { rate: Rate::mb_per_second(1.0), broker: BrokerId(2) };
        let minute = Some(Duration::from_mins(1));
        let mut view = View::default();
        for (action, lasting) in
            [(limit(5.0), minute), (broker, minute), (Action::Pause, None), (limit(9.0), minute)]
        {
            view.apply(Batch::default().impose(&Override::new(action, lasting)));
        }
        let actions =
            |wall| view.overrides(wall).unwrap().iter().map(|set| set.action).collect::<Vec<_>>();
        assert_eq!(actions(Timestamp::UNIX_EPOCH), [limit(9.0), broker, Action::Pause]);
        assert_eq!(actions(Timestamp::now() + Duration::from_mins(2)), [Action::Pause]);
    }
}
