//! What must hold once the faults have healed.

use flyball::{
    actuate::Claims,
    model::{Limit, Scope, Topic},
    state::claims::is_signed,
};
use itertools::Itertools;

use super::{CARGO, Chaos, NOTICE};
use crate::Seconds;

impl Chaos {
    pub(super) fn check_placements(&self) {
        for (partition, target) in &self.targets {
            let placement = self.world.plant.home.placement(partition);
            assert_eq!(&placement.replicas, target, "{partition} did not end on its target");
        }
    }

    /// A mirror that has caught up keeps its quotas for as long as flyball runs.
    pub(super) fn check_quotas(&mut self) {
        if self.world.plant.upstream.is_none() {
            return;
        }
        // A stop leaves the quotas of a flow that flyball has yet to see in step.
        self.world.run_for(10.0);
        self.world.stop();
        self.world.run_for(NOTICE);
        for cluster in self.world.plant.clusters() {
            let left = cluster.configs().limits.keys().find(|it| matches!(it, Limit::Quota(..)));
            assert_eq!(left, None, "promise 1: a quota is left");
        }
    }

    /// What tools did to the earlier settings is not held against flyball, unless it saw it happen.
    pub(super) fn check_settings(&self) {
        let home = &self.world.plant.home;
        let claims =
            Claims::read(&self.world.journal, &Scope::Moves, &home.id).expect("flyball wrote them");
        assert!(claims.is_empty(), "still journalled: {}", claims.describe().join(", "));
        let near = |&at: &Seconds| {
            self.away.iter().any(|gap| (gap.0 - NOTICE..gap.1 + NOTICE).contains(&at))
        };
        let unseen = self.throttled_at.iter().any(near);
        let (before, after) = (&self.original, home.configs());
        let limits = before.limits.keys().chain(after.limits.keys());
        for limit in limits.filter(|limit| matches!(limit, Limit::Throttle(..))) {
            let (was, is) = (before.limits.get(limit), after.limits.get(limit));
            let excused = is.map_or(self.cleared || unseen, |&value| unseen && !is_signed(value));
            assert!(is == was || excused, "promise 1: {limit} was {was:?}, and is {is:?}");
        }
        for key @ (topic, side) in before.lists.keys().chain(after.lists.keys()) {
            let (was, is) = (before.lists.get(key), after.lists.get(key));
            let overwritten = is.is_none() && (self.cleared || !self.throttled_at.is_empty());
            let excused = CARGO.map(Topic::from).contains(topic) && (unseen || overwritten);
            assert!(
                is == was || excused,
                "promise 1: {side} of {topic} was {was:?}, and is {is:?}"
            );
        }
    }
}
