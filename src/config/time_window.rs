//! Weekly hours during which other limits apply.

use std::{fmt, str::FromStr, time::Duration};

use itertools::Itertools;
use jiff::{
    Timestamp,
    civil::{Time, Weekday},
    tz::TimeZone,
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};

use super::{
    schema::{Text, Texts},
    typed,
};
use crate::units::Rate;

/// Follows the clock on the wall in its zone, through daylight saving changes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct TimeWindow {
    /// The days on which it opens. Every day when empty.
    #[serde(default, deserialize_with = "typed::list")]
    #[schemars(with = "Texts")]
    days: Vec<Days>,
    #[serde(default, deserialize_with = "time_of_day")]
    #[schemars(with = "String")]
    from: Time,
    /// On the next day, unless it is later than `from`.
    #[serde(default, deserialize_with = "time_of_day")]
    #[schemars(with = "String")]
    to: Time,
    /// Required, because a server's own zone is seldom the one that its operators think in.
    #[serde(deserialize_with = "time_zone")]
    #[schemars(with = "String")]
    time_zone: TimeZone,
    #[serde(default, deserialize_with = "typed::latency")]
    #[schemars(with = "String")]
    pub latency: Option<Duration>,
    #[serde(default, deserialize_with = "typed::parsed")]
    #[schemars(with = "Text")]
    pub max_rate: Option<Rate>,
    #[serde(default)]
    pub hold_new_moves: bool,
}

impl TimeWindow {
    pub fn is_open(&self, wall: Timestamp) -> bool {
        let local = self.time_zone.to_datetime(wall);
        let opened_today = self.opens_on(local.weekday()) && self.from <= local.time();
        if self.from < self.to {
            return opened_today && local.time() < self.to;
        }
        opened_today || self.opens_on(local.weekday().previous()) && local.time() < self.to
    }

    pub(super) fn has_effect(&self) -> bool {
        self.latency.is_some() || self.max_rate.is_some() || self.hold_new_moves
    }

    fn opens_on(&self, day: Weekday) -> bool {
        self.days.is_empty() || self.days.iter().any(|days| days.contains(day))
    }
}

impl fmt::Display for TimeWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = Weekday::Monday.cycle_forward().take(7).filter(|&day| self.opens_on(day));
        write!(
            f,
            "{} from {} to {}{}, {}",
            days.map(|day| name(day)[..3].to_owned()).format(","),
            self.from.strftime("%H:%M"),
            self.to.strftime("%H:%M"),
            if self.from < self.to { "" } else { " the next day" },
            self.time_zone.iana_name().unwrap_or_default(),
        )
    }
}

/// A run of days, which may cross the end of the week.
#[derive(Clone, Copy, Debug)]
struct Days {
    first: Weekday,
    last: Weekday,
}

impl Days {
    fn contains(self, day: Weekday) -> bool {
        day.since(self.first) <= self.last.since(self.first)
    }
}

impl FromStr for Days {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = |word: &str| {
            let word = word.trim().to_lowercase();
            let mut week = Weekday::Monday.cycle_forward().take(7);
            week.find(|&day| word.len() >= 3 && name(day).starts_with(&word)).ok_or_else(|| {
                format!("{text:?} is not a day such as sat, or days such as mon-fri")
            })
        };
        let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
        Ok(Self { first: day(first)?, last: day(last)? })
    }
}

fn name(day: Weekday) -> String {
    format!("{day:?}").to_lowercase()
}

fn time_of_day<'de, D: Deserializer<'de>>(input: D) -> Result<Time, D::Error> {
    match typed::text(input)?.as_str() {
        "24:00" => Ok(Time::midnight()),
        text => Time::strptime("%H:%M", text).map_err(|_| {
            Error::custom(format!("{text:?} is not a 24-hour time, such as 08:00 or 17:30"))
        }),
    }
}

fn time_zone<'de, D: Deserializer<'de>>(input: D) -> Result<TimeZone, D::Error> {
    let name = typed::text(input)?;
    TimeZone::get(&name).map_err(|_| {
        Error::custom(format!("{name:?} is not a time zone, such as Europe/Berlin or UTC"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn window(days: &str, from: &str, to: &str) -> TimeWindow {
        let fields = json!({"days": days, "from": from, "to": to, "time-zone": "Europe/Berlin"});
        serde_json::from_value(fields).unwrap()
    }

    #[track_caller]
    fn assert_open(window: &TimeWindow, from: &str, to: &str) {
        let [from, to] = [from, to].map(|time| time.parse::<Timestamp>().unwrap());
        let second = Duration::from_secs(1);
        let edges = [from - second, from, to - second, to].map(|wall| window.is_open(wall));
        assert_eq!(edges, [false, true, true, false]);
    }

    #[test]
    fn office_hours_follow_the_local_clock_all_year() {
        let office = window("Mon-Friday", "8:00", "18:00");
        assert_open(&office, "2027-01-04T07:00Z", "2027-01-04T17:00Z");
        assert_open(&office, "2027-07-02T06:00Z", "2027-07-02T16:00Z");
        assert!(!office.is_open("2027-07-03T12:00Z".parse().unwrap()), "that is a Saturday");
    }

    #[test]
    fn a_night_belongs_to_the_day_it_starts_on_however_long_it_is() {
        let night = window("sat", "22:00", "06:00");
        assert_open(&night, "2027-03-27T21:00Z", "2027-03-28T04:00Z");
        assert_open(&night, "2027-10-30T20:00Z", "2027-10-31T05:00Z");
        assert!(!night.is_open("2027-03-27T03:00Z".parse().unwrap()), "that is Friday's night");
    }

    #[test]
    fn a_start_that_the_clocks_skip_opens_at_the_jump() {
        assert_open(&window("sun", "02:30", "04:00"), "2027-03-28T01:00Z", "2027-03-28T02:00Z");
    }

    #[test]
    fn whole_days_may_cross_the_end_of_the_week() {
        let weekend = window("fri, sat-mon", "00:00", "24:00");
        assert_open(&weekend, "2027-01-07T23:00Z", "2027-01-11T23:00Z");
    }
}
