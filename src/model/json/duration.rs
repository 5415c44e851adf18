//! Durations as Go spells them: `"1m30s"`, or a count of nanoseconds.

use std::fmt;
use std::time::Duration;

use serde::de::{Error, Unexpected, Visitor};

use crate::model::clip;

const MICRO: u128 = 1_000;
const MILLI: u128 = 1_000 * MICRO;
const SECOND: u128 = 1_000 * MILLI;
const MINUTE: u128 = 60 * SECOND;
const HOUR: u128 = 60 * MINUTE;

/// Reads a duration as Go and Consul spell it, such as `1m30s` or `250ms`. It may not be negative.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if text.is_empty() || rest == "0" {
        return Some(Duration::ZERO);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0_u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        nanos = nanos.checked_add(term(number, unit)?)?;
        if tail.is_empty() {
            let seconds = u64::try_from(nanos / SECOND).ok()?;
            return Some(Duration::new(seconds, (nanos % SECOND) as u32));
        }
        rest = tail;
    }
}

/// The nanoseconds in one term, such as 1.5 of `h`.
fn term(number: &str, unit: &str) -> Option<u128> {
    let unit = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => MICRO,
        "ms" => MILLI,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') {
        return None;
    }
    // Later digits are worth less than a nanosecond, and would overflow.
    let fraction = &fraction[..fraction.len().min(15)];
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    Some(digits.checked_mul(unit)? / 10_u128.pow(fraction.len() as u32))
}

/// Prints as Go does, without allocating.
pub(crate) struct GoDuration(pub(crate) Duration);

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos();
        if nanos >= HOUR {
            write!(f, "{}h", nanos / HOUR)?;
        }
        if nanos >= MINUTE {
            write!(f, "{}m", nanos % HOUR / MINUTE)?;
        }
        let (unit, symbol) = match nanos {
            1..MICRO => (1, "ns"),
            MICRO..MILLI => (MICRO, "\u{b5}s"),
            MILLI..SECOND => (MILLI, "ms"),
            0 | SECOND.. => (SECOND, "s"),
        };
        let (whole, mut fraction) = (nanos % MINUTE / unit, nanos % unit);
        if fraction == 0 {
            return write!(f, "{whole}{symbol}");
        }
        let mut places = unit.ilog10() as usize;
        while fraction % 10 == 0 {
            (fraction, places) = (fraction / 10, places - 1);
        }
        write!(f, "{whole}.{fraction:0places$}{symbol}")
    }
}

pub(super) struct SentDuration;

impl Visitor<'_> for SentDuration {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration of zero or more, such as \"10s\", \"1m30s\" or whole nanoseconds")
    }

    fn visit_u64<E>(self, nanos: u64) -> Result<Duration, E> {
        Ok(Duration::from_nanos(nanos))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Duration, E> {
        parse_duration(text).ok_or_else(|| E::invalid_value(Unexpected::Str(&clip(text)), &self))
    }
}
