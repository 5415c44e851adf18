//! Keys that Consul's clients send, whose values are checked and not kept.

use serde::de::Error;

use crate::model::json::{Input, Read};
use crate::model::{clip, is_blank};

pub(super) const DEFAULT_NAMESPACE: &str = "default";
pub(crate) const SOURCE_TYPE: &str = "consul";

/// Something that the server derives, and a client may send back.
pub(super) fn derived(from: &mut dyn Input) -> Read<()> {
    from.any().map(drop)
}

/// A namespace or a partition.
pub(super) fn default_scope(from: &mut dyn Input) -> Read<()> {
    match other_than(DEFAULT_NAMESPACE, from)? {
        Some(name) => Err(Error::custom(format_args!(
            "{name:?} is unsupported: only the default namespace and partition exist"
        ))),
        None => Ok(()),
    }
}

/// The type of an intention's source.
pub(super) fn source_type(from: &mut dyn Input) -> Read<()> {
    match other_than(SOURCE_TYPE, from)? {
        Some(name) => Err(Error::custom(format_args!(
            "the source type must be {SOURCE_TYPE:?}, not {name:?}"
        ))),
        None => Ok(()),
    }
}

/// A feature that is not implemented. Accepting it silently would hide that it does nothing.
pub(super) fn unsupported(from: &mut dyn Input) -> Read<()> {
    if is_blank(&from.any()?) {
        return Ok(());
    }
    Err(Error::custom("this setting is unsupported, and must be empty"))
}

/// The text, clipped for a message, unless it is empty or `only`.
fn other_than(only: &str, from: &mut dyn Input) -> Read<Option<String>> {
    let name = from.text()?;
    Ok((!name.is_empty() && !name.eq_ignore_ascii_case(only)).then(|| clip(&name)))
}
