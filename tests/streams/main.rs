//! Event streams and the ready-servers publisher, through the public API.

mod closing;
mod custom_topics;
mod delivery;
mod health_events;
mod readiness;
mod ready_servers;
#[allow(dead_code, reason = "the catalog's tests use the rest")]
#[path = "../catalog/support.rs"]
mod records;
mod subscribing;
mod support;
