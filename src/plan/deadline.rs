//! Reads `--finish-by`.

use jiff::{
    Timestamp, ZonedDateTime,
    civil::{Date, DateTime, Time},
    fmt::temporal::DateTimeParser,
};

use crate::units::parse_duration;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DeadlineError {
    #[error(
        "{0:?} is not a time, date or duration, such as 06:00, \"06:00 Europe/Berlin\", \
         \"2030-01-31 06:00\" or 8h"
    )]
    Unreadable(String),
    #[error("{0:?} is in the past")]
    Past(String),
}

/// A time of day is its next occurrence, and a date alone is its first moment. Both are in the zone
/// of `now`, unless a zone's name or an offset follows.
pub fn deadline(text: &str, now: &ZonedDateTime) -> Result<Timestamp, DeadlineError> {
    let text = text.trim();
    let (clock, now) = text
        .rsplit_once(' ')
        .and_then(|(clock, zone)| Some((clock, DateTimeParser::new().parse_time_zone(zone).ok()?)))
        .map_or((text, now.clone()), |(clock, zone)| (clock.trim(), now.with_time_zone(zone)));
    let at = on_the_clock(clock, &now)
        .or_else(|| text.parse().ok())
        .or_else(|| Some(text.parse::<ZonedDateTime>().ok()?.timestamp()))
        .or_else(|| in_a_while(text, &now))
        .ok_or_else(|| DeadlineError::Unreadable(text.into()))?;
    if at > now.timestamp() { Ok(at) } else { Err(DeadlineError::Past(text.into())) }
}

/// The formats are spelled out, as `FromStr` would accept an offset and then ignore it.
fn on_the_clock(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let time = |text| ["%H:%M", "%H:%M:%S"].iter().find_map(|form| Time::strptime(form, text).ok());
    let instant = |at: DateTime| now.time_zone().to_timestamp(at).ok();
    if let Some(time) = time(text) {
        let days = [now.date(), now.date().tomorrow().ok()?].into_iter();
        return days
            .filter_map(|day| instant(day.to_datetime(time)))
            .find(|at| *at > now.timestamp());
    }
    let (date, clock) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    instant(Date::strptime("%F", date).ok()?.to_datetime(time(clock)?))
}

/// A colon always means a time of day, although the parser of durations takes `25:00:00` too.
fn in_a_while(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let span = parse_duration(text).ok().filter(|_| !text.contains(':'))?;
    now.timestamp().checked_add(span).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The evening before Berlin's clocks go forward.
    fn read(text: &str) -> Result<String, DeadlineError> {
        let now = "2027-03-27T22:00[Europe/Berlin]".parse().unwrap();
        deadline(text, &now).map(|at| at.strftime("%d %H:%M").to_string())
    }

    #[test]
    fn times_dates_and_durations_give_the_right_instant() {
        for (text, utc) in [
            ("23:30", "27 22:30"),
            ("6:00", "28 04:00"),
            ("06:00:00", "28 04:00"),
            ("06:00 America/New_York", "28 10:00"),
            ("06:00 +05:30", "28 00:30"),
            ("8h", "28 05:00"),
            ("1h 30m", "27 22:30"),
            ("2027-03-29", "28 22:00"),
            ("2027-03-29 06:00 UTC", "29 06:00"),
            ("2027-03-29T06:00-02:00", "29 08:00"),
            ("2027-03-29T06:00[Asia/Tokyo]", "28 21:00"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(utc), "{text}");
        }
    }

    #[test]
    fn the_past_and_the_unclear_are_refused() {
        assert!(matches!(read("2027-03-27 06:00"), Err(DeadlineError::Past(_))));
        for text in ["6", "0600", "6am", "06:00 Mars", "06:00+01:00", "25:00:00", "03/04/2027", ""]
        {
            assert!(matches!(read(text), Err(DeadlineError::Unreadable(_))), "{text}");
        }
    }
}
