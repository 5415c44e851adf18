//! Any JSON value, which the catalog stores without interpreting it.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Any JSON value, as a proxy's or an upstream's `Config` holds it.
///
/// ```
/// use watchpost::mesh::{ConfigValue, Proxy};
///
/// let proxy = Proxy::new("web").with_config("protocol", "http").with_config("retries", 3);
/// assert_eq!(proxy.config["protocol"].as_str(), Some("http"));
/// assert_eq!(proxy.config["retries"], ConfigValue::from(3));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ConfigValue {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A finite number.
    Number(ConfigNumber),
    /// Text.
    String(String),
    /// An array.
    List(Vec<ConfigValue>),
    /// An object. Its keys keep their case.
    Map(BTreeMap<String, ConfigValue>),
}

/// A 64-bit integer or a finite float. `1` and `1.0` differ, as their JSON does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct ConfigNumber(serde_json::Number);

impl ConfigNumber {
    /// The number, if it is an integer that fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.0.as_i64()
    }

    /// The number, if it is an integer that fits.
    pub fn as_u64(&self) -> Option<u64> {
        self.0.as_u64()
    }

    /// The nearest float.
    pub fn as_f64(&self) -> f64 {
        self.0.as_f64().unwrap_or_default()
    }
}

impl ConfigValue {
    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// Whether lists and maps nest more than `levels` deep. It recurses no further than that.
    pub(crate) fn deeper_than(&self, levels: usize) -> bool {
        let deeper = |value: &Self| value.deeper_than(levels - 1);
        match self {
            Self::List(items) => levels == 0 || items.iter().any(deeper),
            Self::Map(pairs) => levels == 0 || pairs.values().any(deeper),
            _ => false,
        }
    }
}

/// Whether it holds only zero values, as Go's clients send for what is unset.
pub fn is_blank(value: &ConfigValue) -> bool {
    match value {
        ConfigValue::Null => true,
        ConfigValue::Bool(set) => !set,
        ConfigValue::Number(number) => number.as_f64() == 0.0,
        ConfigValue::String(text) => text.is_empty(),
        ConfigValue::List(items) => items.iter().all(is_blank),
        ConfigValue::Map(pairs) => pairs.values().all(is_blank),
    }
}

macro_rules! conversions {
    ($($type:ty),* => |$value:ident| $result:expr) => {$(
        impl From<$type> for ConfigValue {
            fn from($value: $type) -> Self {
                $result
            }
        }
    )*};
}

conversions!(bool => |value| Self::Bool(value));
conversions!(&str => |value| Self::String(value.to_owned()));
conversions!(String => |value| Self::String(value));
conversions!(i32, u32, i64, u64 => |value| Self::Number(ConfigNumber(value.into())));
conversions!(Vec<ConfigValue> => |value| Self::List(value));
conversions!(BTreeMap<String, ConfigValue> => |value| Self::Map(value));

/// JSON has no NaN or infinity, so they become [`ConfigValue::Null`].
impl From<f64> for ConfigValue {
    fn from(value: f64) -> Self {
        serde_json::Number::from_f64(value).map_or(Self::Null, |n| Self::Number(ConfigNumber(n)))
    }
}

impl<'de> Deserialize<'de> for ConfigValue {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = ConfigValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<ConfigValue, E> {
        Ok(ConfigValue::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<ConfigValue, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<ConfigValue, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<ConfigValue, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<ConfigValue, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<ConfigValue, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<ConfigValue, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(ConfigValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, pairs: A) -> Result<ConfigValue, A::Error> {
        BTreeMap::deserialize(MapAccessDeserializer::new(pairs)).map(ConfigValue::Map)
    }
}
