//! Moments in time, as records hold them.

use std::fmt;
use std::time::SystemTime;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use time::format_description::well_known::Rfc3339;
use time::{Duration, OffsetDateTime};

use crate::model::clip;
use crate::model::json::{FromJson, Input, Read, ToJson};

/// A moment in the years 1 to 9999. Its text and JSON are RFC 3339, in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    unix_nanos: i128,
}

/// What Go writes for a time that is not set.
const YEAR_ONE: i128 = -62_135_596_800_000_000_000;
const END_OF_9999: i128 = 253_402_300_799_999_999_999;

impl Timestamp {
    fn parse<E: Error>(text: &str) -> Result<Self, E> {
        let unix_nanos =
            OffsetDateTime::parse(text, &Rfc3339).map(OffsetDateTime::unix_timestamp_nanos);
        match unix_nanos {
            Ok(unix_nanos @ YEAR_ONE..=END_OF_9999) => Ok(Self { unix_nanos }),
            _ => Err(E::custom(format_args!(
                "{:?} is not a time such as \"2026-01-31T12:00:00Z\"",
                clip(text)
            ))),
        }
    }

    fn utc(self) -> OffsetDateTime {
        OffsetDateTime::UNIX_EPOCH + Duration::nanoseconds_i128(self.unix_nanos)
    }
}

/// A time outside the range becomes the nearest one inside it.
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let unix_nanos = match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        };
        Self { unix_nanos: unix_nanos.clamp(YEAR_ONE + 1, END_OF_9999) }
    }
}

impl From<Timestamp> for SystemTime {
    fn from(timestamp: Timestamp) -> Self {
        timestamp.utc().into()
    }
}

/// The Unix epoch.
impl Default for Timestamp {
    fn default() -> Self {
        SystemTime::UNIX_EPOCH.into()
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.utc().format(&Rfc3339).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(from)?)
    }
}

impl FromJson for Option<Timestamp> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        let time = Timestamp::parse(&from.text()?)?;
        Ok((time.unix_nanos != YEAR_ONE).then_some(time))
    }
}

impl ToJson for Option<Timestamp> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.unwrap_or(Timestamp { unix_nanos: YEAR_ONE }).serialize(to)
    }
}
