//! Splitters, which share requests out by weight.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::HeaderModifiers;
use super::checked::default_scope;
use super::kind::entry;
use crate::model::json::{FromJson, Input, Plain, Read, record};

entry! {
    /// How a service's requests are shared out. The service must be HTTP-like.
    pub struct ServiceSplitter {
        /// The service.
        "Name" (always) name: String,
        /// One or more shares, to different destinations, whose weights add up to 100.
        "Splits" splits: Vec<Split> => with_split,
    }
    new(name: impl Into<String>);
}

record! {
    /// One share of a service's requests.
    pub struct Split (strict) {
        /// Its size.
        "Weight" (always) weight: Weight,
        /// The service that takes it; empty for the splitter's own.
        "Service" service: String => with_service,
        /// One of that service's subsets; empty for its default.
        "ServiceSubset" service_subset: String => with_service_subset,
        /// Changes to each request.
        "RequestHeaders" request_headers: Option<HeaderModifiers> => with_request_headers,
        /// Changes to each response.
        "ResponseHeaders" response_headers: Option<HeaderModifiers> => with_response_headers,
    }
    new(weight: Weight);
    reads {
        "Namespace": default_scope,
        "Partition": default_scope,
    }
}

/// A percentage, exact to a hundredth.
///
/// ```
/// use watchpost::config::Weight;
///
/// assert_eq!(Weight::percent(33.333), Weight::from_hundredths(3333));
/// assert_eq!(Weight::percent(33.333).to_string(), "33.33");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Weight(u32);

impl Weight {
    /// The weight of so many hundredths of a percent.
    pub const fn from_hundredths(hundredths: u32) -> Self {
        Self(hundredths)
    }

    /// The nearest weight to a percentage. What is negative or not a number gives 0.
    pub fn percent(percent: f32) -> Self {
        Self((percent * 100.0).round() as u32)
    }

    /// The weight in hundredths of a percent.
    pub const fn hundredths(self) -> u32 {
        self.0
    }

    fn sent<E: Error>(percent: f64) -> Result<Self, E> {
        if percent >= 0.0 {
            return Ok(Self::percent(percent as f32));
        }
        Err(E::invalid_value(Unexpected::Float(percent), &"a weight of 0 to 100"))
    }

    fn as_percent(self) -> f64 {
        f64::from(self.0) / 100.0
    }
}

impl fmt::Display for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_percent().fmt(f)
    }
}

impl Serialize for Weight {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 % 100 {
            0 => to.serialize_u32(self.0 / 100),
            _ => to.serialize_f64(self.as_percent()),
        }
    }
}

impl<'de> Deserialize<'de> for Weight {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::sent(f64::deserialize(from)?)
    }
}

impl FromJson for Weight {
    fn read(from: &mut dyn Input) -> Read<Self> {
        Self::sent(from.f64()?)
    }
}

impl Plain for Weight {}
