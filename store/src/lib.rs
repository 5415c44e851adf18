//! Watchpost's store crate.
