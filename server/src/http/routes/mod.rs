//! The handlers. Each translates a request into a query or a command, and the result into JSON.

pub mod agent;
pub mod chain;
pub mod config;
pub mod intentions;
pub mod metrics;
pub mod operator;
pub mod peering;
pub mod proxy;
pub mod reads;
pub mod replication;
pub mod snapshot;
pub mod tokens;
pub mod writes;
