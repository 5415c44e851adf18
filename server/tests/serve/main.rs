//! The `watchpost` binary, run for real on loopback.

mod access;
mod blocking;
mod grpc;
mod grpc_client;
mod requests;
mod startup;
mod support;
