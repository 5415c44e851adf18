//! The `watchpost` binary, run for real on loopback.

mod access;
mod answers;
mod blocking;
#[cfg(unix)]
mod cluster;
mod config;
mod datacenters;
mod datacenters_forwarding;
mod grpc;
mod grpc_client;
mod intentions;
mod keys;
mod large_reads;
mod limits;
mod parameters;
mod peer_stream;
mod peering;
mod proxies;
mod relay;
mod requests;
mod startup;
mod support;
