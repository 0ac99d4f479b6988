//! Takes a broker's fetcher threads up and back, in the steps that Kafka accepts: at most double,
//! and at least half, of what the broker runs. Each step is journalled before it is written.

use super::{Claims, Round};
use crate::{
    model::{BrokerId, FetcherBound, Fetchers, Write},
    state::claims::FetcherClaim,
};

impl Round {
    pub(super) fn fetchers(
        &mut self,
        claims: &Claims,
        broker: BrokerId,
        bound: Option<FetcherBound>,
        found: Fetchers,
    ) {
        let name = broker.to_string();
        let journalled = claims.fetchers.get(&broker).map(|claim| &**claim);
        // A value that the journal does not know is a person's, to return to at the end.
        let mut claim = (journalled.filter(|claim| claim.covers(found.own)).cloned())
            .unwrap_or(FetcherClaim { broker, original: found.own, steps: [].into() });
        let next = next_value(claim.original, bound, found);
        claim.steps.extend(next.filter(|_| next != claim.original));

        if found.own == claim.original && next == claim.original {
            if journalled.is_some() {
                self.forget.delete::<FetcherClaim>(&claims.scope, &name);
            }
        } else if journalled != Some(&claim) {
            self.claim.put(&claims.scope, &name, &claim);
        } else if next != found.own {
            self.writes.push((claims.home.clone(), Write::Fetchers(broker, next)));
        }
    }
}

impl FetcherClaim {
    fn covers(&self, value: Option<u32>) -> bool {
        value == self.original || value.is_some_and(|threads| self.steps.contains(&threads))
    }
}

fn next_value(original: Option<u32>, bound: Option<FetcherBound>, found: Fetchers) -> Option<u32> {
    let usual = original.unwrap_or(found.inherited);
    let goal = bound.map_or(usual, |bound| bound.raise(usual, found));
    if goal == usual && found.own == original {
        return original;
    }
    let step = goal.clamp(found.running / 2, found.running.saturating_mul(2));
    if step == usual { original } else { Some(step) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Scope,
        state::{Batch, View},
        units::Bytes,
    };

    const BROKER: BrokerId = BrokerId(1);
    const EIGHT: Option<FetcherBound> = Some(FetcherBound { threads: 8, memory: Bytes::mib(512) });

    struct World {
        broker: Fetchers,
        view: View,
        written: Vec<Option<u32>>,
    }

    impl World {
        fn new(own: Option<u32>, inherited: u32) -> Self {
            let running = own.unwrap_or(inherited);
            let (in_file, response) = (inherited, Bytes::mib(10));
            let broker = Fetchers { own, inherited, in_file, running, response };
            Self { broker, view: View::default(), written: Vec::new() }
        }

        fn claims(&self) -> Claims {
            Claims::read(&self.view, &Scope::Moves, &"home".into()).unwrap()
        }

        fn step(&mut self, bound: Option<FetcherBound>, mut lands: impl FnMut() -> bool) {
            let mut round = Round::default();
            round.fetchers(&self.claims(), BROKER, bound, self.broker);
            for (_, write) in round.writes.into_iter().filter(|_| lands()) {
                let Write::Fetchers(_, own) = write else { panic!("{write:?}") };
                assert!(self.claims().fetchers[&BROKER].covers(own), "{own:?} is not journalled");
                self.set(own);
                self.written.push(own);
            }
            let batches: [Batch; 2] = [round.claim, round.forget];
            batches.iter().filter(|_| lands()).for_each(|batch| self.view.apply(batch));
        }

        fn set(&mut self, own: Option<u32>) {
            let (was, now) = (self.broker.running, own.unwrap_or(self.broker.inherited));
            assert!((was / 2..=was * 2).contains(&now), "Kafka refuses {was} to {now}");
            (self.broker.own, self.broker.running) = (own, now);
        }

        fn settle(&mut self, bound: Option<FetcherBound>) {
            (0..12).for_each(|_| self.step(bound, || true));
        }
    }

    #[test]
    fn threads_go_up_and_come_back_in_steps() {
        let mut world = World::new(Some(2), 4);
        world.settle(EIGHT);
        world.settle(None);
        assert_eq!(world.written, [Some(4), Some(8), Some(4), Some(2)]);
        assert!(world.claims().is_empty());
    }

    #[test]
    fn threads_that_a_restart_with_a_changed_file_refused_are_taken_back() {
        let mut world = World::new(None, 4);
        world.settle(EIGHT);
        world.broker = Fetchers { own: Some(8), ..World::new(None, 1).broker };
        world.settle(EIGHT);
        world.settle(None);
        assert_eq!(world.written, [Some(8), Some(2), None]);
        assert!(world.claims().is_empty());
    }

    #[test]
    fn a_broker_with_threads_enough_is_left_alone() {
        let mut world = World::new(Some(6), 3);
        world.settle(EIGHT);
        assert!(world.written.is_empty() && world.claims().is_empty());
    }

    #[test]
    fn a_persons_change_replaces_the_original() {
        let mut world = World::new(None, 4);
        world.settle(EIGHT);
        world.set(Some(5));
        world.settle(EIGHT);
        world.settle(None);
        assert!(world.broker.own == Some(5) && world.claims().is_empty());
    }

    #[test]
    fn the_original_returns_through_lost_writes_and_lost_commits() {
        let starts = [(None, 1), (None, 3), (Some(1), 1), (Some(2), 1), (Some(1), 2), (Some(2), 4)];
        for ((own, inherited), seed) in itertools::iproduct!(starts, 0..100) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut world = World::new(own, inherited);
            for _ in 0..rng.usize(..40) {
                world.step(EIGHT.filter(|_| rng.u8(..4) > 0), || rng.u8(..4) > 0);
                assert!(world.broker.running <= inherited * 2, "a restart would refuse it");
            }
            world.settle(None);
            assert_eq!(world.broker, World::new(own, inherited).broker, "seed {seed}");
            assert!(world.claims().is_empty());
        }
    }
}
