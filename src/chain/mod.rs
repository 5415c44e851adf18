//! The discovery chain: where calls to a service go, compiled from config entries.
