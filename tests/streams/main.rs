//! Event streams and the ready-servers publisher, through the public API.

mod closing;
mod custom_topics;
mod delivery;
mod health_events;
mod readiness;
mod ready_servers;
mod subscribing;
mod support;

#[path = "../common/catalog.rs"]
mod catalog;
