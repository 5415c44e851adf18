//! Ports in JSON.

use std::fmt;

use serde::de::{Error, Unexpected, Visitor};

pub(super) struct Port;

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
