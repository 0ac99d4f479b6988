//! Folds the configuration, the time of week and operators' overrides into the limits of one tick.

use jiff::Timestamp;

use crate::{
    config::Config,
    model::{Action, Override, Policy},
};

/// An open time window replaces the objective, and the strictest of several wins. Caps only ever
/// tighten each other.
pub fn in_force(config: &Config, overrides: &[Override], wall: Timestamp) -> Policy {
    let open = || config.time_windows.iter().filter(|window| window.is_open(wall));
    let mut policy = Policy {
        latency: open().filter_map(|window| window.latency).min().or(config.latency),
        max_rate: open().filter_map(|window| window.max_rate).chain(config.max_rate).min(),
        rack_budgets: config.rack_budgets.iter().map(|it| (it.crossing(), it.max_rate)).collect(),
        fetchers: config.fetcher_bound(),
        guards_alone: !config.probe,
        park: config.park,
        hold_new_moves: open().any(|window| window.hold_new_moves),
        ..Policy::default()
    };
    for set in overrides.iter().filter(|set| set.in_force(wall)) {
        apply(set.action, &mut policy);
    }
    policy
}

fn apply(action: Action, policy: &mut Policy) {
    match action {
        Action::Pause => {
            policy.paused = true;
            policy.hold_new_moves = true;
        }
        Action::Release => policy.hold_new_moves = true,
        Action::Limit { rate } => policy.max_rate = Some(rate.min(policy.max_rate.unwrap_or(rate))),
        Action::LimitBroker { rate, broker } => {
            let cap = policy.broker_max_rates.entry(broker).or_insert(rate);
            *cap = rate.min(*cap);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::{model::BrokerId, units::Rate};

    fn config() -> Config {
        serde_json::from_value(json!({
            "latency": "100ms",
            "max-rate": "200MB/s",
            "time-window": [
                {"time-zone": "UTC", "from": "08:00", "to": "20:00", "latency": "50ms"},
                {"time-zone": "UTC", "from": "12:00", "to": "14:00", "latency": "80ms",
                 "max-rate": "20MB/s", "hold-new-moves": true},
                {"time-zone": "UTC", "from": "01:00", "to": "05:00", "latency": "1s",
                 "max-rate": "1GB/s"},
            ],
        }))
        .unwrap()
    }

    fn at(hour: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_hours(hour)
    }

    #[test]
    fn windows_replace_the_objective_but_never_lift_the_cap() {
        for (hour, millis, megabytes, hold) in [
            (0, 100, 200.0, false),
            (2, 1000, 200.0, false),
            (9, 50, 200.0, false),
            (13, 50, 20.0, true),
        ] {
            let expected = Policy {
                latency: Some(Duration::from_millis(millis)),
                max_rate: Some(Rate::mb_per_second(megabytes)),
                hold_new_moves: hold,
                ..Policy::default()
            };
            assert_eq!(in_force(&config(), &[], at(hour)), expected, "at {hour}:00");
        }
    }

    #[test]
    fn overrides_only_tighten_and_end_on_time() {
        let rate = Rate::mb_per_second(50.0);
        let overrides = [
            Action::Pause,
            Action::Limit { rate },
            Action::LimitBroker { rate, broker: BrokerId(3) },
        ]
        .map(|action| Override {
            action,
            by: "ada".into(),
            at: at(0),
            until: Some(at(15)),
        });
        let policy = |hour| in_force(&config(), &overrides, at(hour));

        assert!(policy(9).paused && policy(9).hold_new_moves);
        assert_eq!(policy(9).max_rate, Some(rate));
        assert_eq!(policy(9).broker_max_rates, [(BrokerId(3), rate)].into());
        assert_eq!(policy(13).max_rate, Some(Rate::mb_per_second(20.0)));
        assert_eq!(policy(15), in_force(&config(), &[], at(15)));
    }
}
