//! The catalog's records and requests, their rules, and their JSON as Consul has it.
//!
//! Each folder uses only those before it: `json`, `mesh`, `records`, `config`, `file`. The loose
//! files are what several of them share.

mod abridge;
pub(crate) mod config;
mod error;
mod file;
mod host;
mod json;
mod mesh;
mod names;
mod records;
mod setters;

pub use abridge::abridge;
pub use error::{InvalidRecord, ServiceKind};
pub use file::{
    FileError, FileErrorKind, FileRecord, Registrations, read_legacy_intentions, read_registrations,
};
pub use json::{ConfigNumber, ConfigValue, is_blank, parse_duration};
pub use mesh::*;
pub use names::folded;
pub use records::*;

pub(crate) use abridge::clip;
pub(crate) use error::{MAX_META_KEY, MAX_META_PAIRS, MAX_META_VALUE};
pub(crate) use host::{is_host_and_port, is_host_name, is_label, parse_ip};
pub(crate) use json::{GoDuration, Keyword, json_size};
pub(crate) use names::{WILDCARD, as_folded, compare_names, same_name, same_text};
pub(crate) use setters::setters;
