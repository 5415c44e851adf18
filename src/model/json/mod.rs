//! Consul's JSON habits, in one place: keys match in any case, null means the default, and
//! unknown fields are skipped. Records are declared with [`record!`], and enums with [`keywords!`].

mod deserializer;
mod duration;
mod keyword;
mod part;
mod port;
mod read;
mod record;
mod size;
mod strict;
mod value;
mod write;

pub use duration::parse_duration;
pub use value::{ConfigNumber, ConfigValue, is_blank};

pub(crate) use duration::GoDuration;
pub(crate) use keyword::Keyword;
pub(crate) use part::Part;
pub(crate) use size::json_size;

pub(super) use deserializer::read_object;
pub(super) use keyword::keywords;
pub(super) use part::is_default;
pub(super) use read::{FieldValue, FromJson, Input, Read, ReadFields, read_or_default};
pub(super) use record::record;
pub(super) use strict::{decode, read_strictly};
pub(super) use write::{Out, Plain, ToJson, WriteFields, nanos, write_object};
