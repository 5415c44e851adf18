//! The `watchpost` binary: a server that speaks Consul's HTTP API, and a client for its snapshots
//! and tokens.
//!
//! Each folder uses only those on the lines above it, which `tests/layers.rs` checks.
//!
//! | Folder | Holds |
//! |---|---|
//! | `net` | Addresses, TLS, listeners and the HTTP client |
//! | `cluster`, `remote` | The Raft log, and other datacenters |
//! | `node` | The running server, free of any transport |
//! | `http`, `grpc` | One folder for each way in |
//! | `cli` | The subcommands and their flags |

mod cli;
mod cluster;
mod grpc;
mod http;
mod net;
mod node;
mod remote;

use std::process::ExitCode;

/// With glibc's allocator, memory creeps up as connections come and go.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
