//! Consul's DNS interface. It answers from the catalog, for `consul.` and reverse lookups, and never recurses.

mod addresses;
mod directory;
mod listener;
mod names;
mod records;
mod resolve;
mod wire;

pub use self::listener::DnsListener;
