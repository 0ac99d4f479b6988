//! Quantities as people type them. What could mean two things is refused, with the fix.

use std::{str::FromStr, time::Duration};

use bytesize::Unit;
use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::{Bytes, Rate};

/// Kafka's tools take plain bytes a second. A smaller plain number has lost its unit.
const LEAST_PLAIN_NUMBER: f64 = 1e6;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnitError {
    #[error("{0:?} has no unit: write, for example, {0}{1}")]
    NoUnit(String, &'static str),
    #[error("{text:?} could be bytes or bits: write {stem}B{per} or {stem}bit{per}")]
    BytesOrBits { text: String, stem: String, per: &'static str },
    #[error("{0:?} has a comma: write decimals with a point, and thousands with no separator")]
    Comma(String),
    #[error("{0:?} is not a rate above zero, such as 50MB/s, 64MiB/s or 400Mbit/s")]
    NotARate(String),
    #[error("{0:?} is not a size above zero, such as 500MB or 2GiB")]
    NotASize(String),
    #[error("{0:?} is not a duration, such as 100ms, 45s, 1m30s or 2h")]
    NotADuration(String),
}

impl FromStr for Rate {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let text = text.trim();
        let spelled_out = text.replace("bps", "bit").replace("Bps", "B");
        let amount = match spelled_out.split_once('/') {
            None => &spelled_out,
            Some((amount, per)) if matches!(per.trim(), "s" | "S" | "sec" | "second") => amount,
            Some(_) => return Err(UnitError::NotARate(text.into())),
        };
        bytes_in(amount, text, "/s")?.map(Self::new).ok_or_else(|| UnitError::NotARate(text.into()))
    }
}

impl FromStr for Bytes {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let text = text.trim();
        let bytes = bytes_in(text, text, "")?.ok_or_else(|| UnitError::NotASize(text.into()))?;
        Ok(Self(bytes as u64))
    }
}

/// Reads `100ms`, `1m30s`, `2 hours` or `1d`.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    let text = text.trim();
    refuse_commas(text)?;
    if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number > 0.0) {
        return Err(UnitError::NoUnit(text.into(), "ms, or use s, m or h"));
    }
    let span = text.to_lowercase().parse::<Span>();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .map_err(|_| UnitError::NotADuration(text.into()))
}

/// Writes a duration for people: to the second from a minute up, and finer below that.
pub fn show_duration(span: Duration) -> String {
    let seconds = span.as_secs_f64();
    let rounded = |value: f64| (value * 10.0).round() / 10.0;
    match seconds {
        ..1.0 => format!("{}ms", rounded(seconds * 1e3)),
        ..60.0 => format!("{}s", rounded(seconds)),
        _ => format!("{:#}", SignedDuration::from_secs(seconds.round() as i64)),
    }
}

/// The bytes in an `amount` such as `400 Mbit`, if it is one. `text` and `per` word the errors.
fn bytes_in(amount: &str, text: &str, per: &'static str) -> Result<Option<f64>, UnitError> {
    refuse_commas(text)?;
    let amount = amount.trim();
    let digits = amount.trim_end_matches(char::is_alphabetic);
    let unit = &amount[digits.len()..];
    let Some(number) = digits.trim().replace('_', "").parse::<f64>().ok().filter(|&n| n > 0.0)
    else {
        return Ok(None);
    };
    if unit.is_empty() && number < LEAST_PLAIN_NUMBER {
        let example = if per.is_empty() { "MB" } else { "MB/s" };
        return Err(UnitError::NoUnit(amount.into(), example));
    }
    let (prefix, bytes_each) = split_unit(unit);
    let Ok(multiple) = format!("{prefix}B").parse::<Unit>() else { return Ok(None) };
    let Some(bytes_each) = bytes_each else {
        let stem = format!("{}{}", digits.trim(), multiple.symbol().trim_end_matches('B'));
        return Err(UnitError::BytesOrBits { text: text.into(), stem, per });
    };
    let bytes = number * multiple.bytes() as f64 * bytes_each;
    Ok((1.0..=Rate::MAX.bytes_per_second()).contains(&bytes).then_some(bytes))
}

/// A unit's prefix, and the bytes in what follows it unless that is ambiguous.
fn split_unit(unit: &str) -> (&str, Option<f64>) {
    const ENDINGS: [(&str, f64); 5] =
        [("bit", 0.125), ("bits", 0.125), ("byte", 1.0), ("bytes", 1.0), ("B", 1.0)];
    let known = |&(ending, bytes)| Some((unit.strip_suffix::<&str>(ending)?, Some(bytes)));
    let unknown = (unit.trim_end_matches('b'), unit.is_empty().then_some(1.0));
    ENDINGS.iter().find_map(known).unwrap_or(unknown)
}

/// `1,500` is a thousand times larger in London than in Paris.
fn refuse_commas(text: &str) -> Result<(), UnitError> {
    if text.contains(',') { Err(UnitError::Comma(text.into())) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_read_in_bytes_and_bits() {
        for (text, bytes) in [
            ("50MB/s", 50e6),
            (" 50 MB / sec ", 50e6),
            ("50MB", 50e6),
            ("50MBps", 50e6),
            ("400 Mbit/s", 50e6),
            ("400Mbps", 50e6),
            ("0.4gbps", 50e6),
            ("64MiB/s", 67_108_864.0),
            ("500 kB/s", 5e5),
            ("50_000_000", 50e6),
        ] {
            assert_eq!(text.parse(), Ok(Rate::new(bytes)), "{text}");
        }
        assert_eq!("2GiB".parse(), Ok(Bytes::mib(2048)));
    }

    #[test]
    fn doubtful_rates_are_refused_with_the_fix() {
        for (text, fix) in [
            ("50Mb", "write 50MB/s or 50Mbit/s"),
            ("50 mb/s", "write 50MB/s or 50Mbit/s"),
            ("50M", "write 50MB/s or 50Mbit/s"),
            ("50", "50MB/s"),
            ("1,500MB/s", "comma"),
            ("0MB/s", "above zero"),
            ("-5MB/s", "above zero"),
            ("5GB/h", "not a rate"),
            ("1e999MB/s", "not a rate"),
            ("NaN", "not a rate"),
            ("", "not a rate"),
        ] {
            let message = text.parse::<Rate>().unwrap_err().to_string();
            assert!(message.contains(fix), "{text}: {message}");
        }
    }

    #[test]
    fn durations_need_a_unit_and_run_forwards() {
        for (text, millis) in
            [("100ms", 100), ("100 MS", 100), ("1m30s", 90_000), ("0.5s", 500), ("1d", 86_400_000)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["100", "1,000ms", "-5s", "5m ago", "1 month", "soon", ""] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn shown_durations_read_back() {
        for text in ["2.5ms", "100ms", "1.5s", "1m 30s", "26h"] {
            assert_eq!(show_duration(parse_duration(text).unwrap()), text);
        }
    }

    #[test]
    fn any_text_gives_a_duration_that_reads_back_or_an_error() {
        let pieces =
            ["1", "0", "99999", ".", "-", " ", ":", "d", "h", "m", "s", "µ", "P", "T", "ago"];
        let mut random = fastrand::Rng::with_seed(2);
        let texts = (0..20_000).map(|_| {
            String::from_iter((0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()))
        });
        let read = Vec::from_iter(texts.filter_map(|text| parse_duration(&text).ok()));
        assert!(read.len() > 100, "only {} were durations", read.len());
        for span in read {
            let shown = parse_duration(&show_duration(span)).unwrap();
            assert!(shown.abs_diff(span) <= span / 10 + Duration::from_micros(50), "{span:?}");
        }
    }

    #[test]
    fn any_text_gives_a_usable_rate_or_an_error() {
        let pieces = ["5", "0", ".", "e9", "-", " ", "M", "i", "B", "b", "ps", "/", "s", "µ", "_"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let length = random.usize(..7);
            let text: String = (0..length).map(|_| random.choice(pieces).unwrap()).collect();
            assert!(text.parse::<Rate>().ok().is_none_or(|rate| rate >= Rate::new(1.0)), "{text}");
            assert!(text.parse::<Bytes>().ok().is_none_or(|size| size > Bytes::ZERO), "{text}");
        }
    }
}
