//! Ports in JSON. Every `u16` in a table of fields is one.

use std::fmt;

use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserializer, Serializer};

use super::{FromJson, ToJson};

impl FromJson for u16 {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_u16(Port)
    }
}

impl ToJson for u16 {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u16(*self)
    }
}

struct Port;

impl Visitor<'_> for Port {
    type Value = u16;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a port: a whole number from 0 to 65535")
    }

    fn visit_u64<E: Error>(self, port: u64) -> Result<u16, E> {
        port.try_into().map_err(|_| E::invalid_value(Unexpected::Unsigned(port), &self))
    }

    fn visit_i64<E: Error>(self, port: i64) -> Result<u16, E> {
        port.try_into().map_err(|_| E::invalid_value(Unexpected::Signed(port), &self))
    }
}
