//! The `watchpost` binary: a server that speaks Consul's API, an agent for other hosts, and a client
//! for the server's snapshots and tokens.
//!
//! Each folder uses only those on the lines above it, which `tests/layers.rs` checks.
//!
//! | Folder | Holds |
//! |---|---|
//! | `net` | Addresses, TLS, listeners and the HTTP client |
//! | `agent`, `cluster`, `remote` | An agent's probes and its file; the Raft log; other datacenters |
//! | `import` | Copying a running Consul, as a client |
//! | `node` | The running server, free of any transport |
//! | `host` | The running agent of a host without a server |
//! | `ui` | The web page's files, which `http` serves |
//! | `dns`, `http`, `grpc` | One folder for each way in |
//! | `cli` | The subcommands and their flags |

mod agent;
mod cli;
mod cluster;
mod dns;
mod grpc;
mod host;
mod http;
mod import;
mod net;
mod node;
mod remote;
mod ui;

use std::process::ExitCode;

/// With glibc's allocator, memory creeps up as connections come and go.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            cli::report(&error);
            ExitCode::FAILURE
        }
    }
}
