//! Watchpost's watch crate.
