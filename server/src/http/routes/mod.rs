//! The handlers. Each translates a request into a query or a command, and the result into JSON.

pub mod chain;
pub mod config;
pub mod hosts;
pub mod intentions;
pub mod metrics;
pub mod native;
pub mod node;
pub mod operator;
pub mod peering;
pub mod probes;
pub mod proxy;
pub mod reads;
pub mod replication;
pub mod snapshot;
pub mod tokens;
pub mod ui;
pub mod writes;
