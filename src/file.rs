//! Files of registrations, in Consul's JSON.
//!
//! [`read_registrations`] yields one record at a time, each with its line, and goes on after a bad
//! one. To save and load a whole catalog, see [`CatalogSnapshot::save`](crate::CatalogSnapshot::save).

pub use crate::model::{FileError, FileErrorKind, FileRecord, Registrations, read_registrations};
