//! The `watchpost` binary, run for real on loopback.

mod access;
mod agent;
mod answers;
mod application;
mod blocking;
#[cfg(unix)]
mod cluster;
mod config;
mod datacenters;
mod datacenters_forwarding;
mod dns;
mod grpc;
mod grpc_client;
mod hosts;
mod import;
mod intentions;
mod keys;
mod large_reads;
mod limits;
mod operations;
mod parameters;
mod peer_stream;
mod peering;
mod probes;
mod proxies;
mod relay;
mod requests;
mod settings;
mod startup;
mod support;
mod ui;
