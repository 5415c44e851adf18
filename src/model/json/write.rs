//! How each type of field is written.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::ser::{SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};

use super::duration::GoDuration;
use super::part::Part;
use super::value::ConfigValue;

/// A field's value. Unlike serde's trait, this can be given to standard types.
pub(crate) trait ToJson {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error>;
}

/// Serialises a field's value.
pub(crate) struct Out<'a, T>(pub &'a T);

impl<T: ToJson> Serialize for Out<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.write(to)
    }
}

/// A type whose serde form is already right.
pub(crate) trait Plain: Serialize {}

impl Plain for String {}
impl Plain for bool {}
impl Plain for u8 {}
impl Plain for u16 {}
impl Plain for u32 {}
impl Plain for Option<u32> {}
impl Plain for u64 {}
impl Plain for ConfigValue {}

impl<T: Plain> ToJson for T {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.serialize(to)
    }
}

impl ToJson for Duration {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&GoDuration(*self))
    }
}

/// Go's clients read a few durations only as numbers. A valid entry's durations all fit.
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

// Loops, because `collect_seq` and `collect_map` compile to much more code for each type.
impl<T: ToJson> ToJson for Vec<T> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut list = to.serialize_seq(Some(self.len()))?;
        for item in self {
            list.serialize_element(&Out(item))?;
        }
        list.end()
    }
}

impl<T: ToJson> ToJson for BTreeMap<String, T> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(Some(self.len()))?;
        for (key, value) in self {
            map.serialize_entry(key.as_str(), &Out(value))?;
        }
        map.end()
    }
}

impl<T: ToJson> ToJson for Arc<T> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        T::write(self, to)
    }
}

impl<T: Part + ToJson> ToJson for Option<Box<T>> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Some(part) => part.write(to),
            None => T::default().write(to),
        }
    }
}

/// An object with known fields.
pub(crate) trait WriteFields {
    fn write_fields<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error>;
}

pub(crate) fn write_object<T: WriteFields, S: Serializer>(
    object: &T,
    to: S,
) -> Result<S::Ok, S::Error> {
    let mut map = to.serialize_map(None)?;
    object.write_fields(&mut map)?;
    map.end()
}
