//! The `watchpost` binary: a server that speaks Consul's HTTP API, and a client for its snapshots.
//!
//! Each module uses only those on the lines above it.
//!
//! | Modules | Job |
//! |---|---|
//! | `address`, `blank`, `bom`, `tasks` | Small things that many need |
//! | `tls` | Certificates |
//! | `http` | The protocol, with no routes |
//! | `blocked`, `cluster`, `reach`, `remote` | Shared queries, the Raft log, and other servers |
//! | `agent` | The running server |
//! | `guard`, `peers`, `roster` | Web pages, peerings, and the members' records |
//! | `duties`, `grpc`, `routes` | What the server does by itself, and when asked |
//! | `serve`, `snapshot` | The commands |

mod address;
mod agent;
mod blank;
mod blocked;
mod bom;
mod cluster;
mod duties;
mod grpc;
mod guard;
mod http;
mod peers;
mod reach;
mod remote;
mod roster;
mod routes;
mod serve;
mod snapshot;
mod tasks;
mod tls;

use std::process::ExitCode;

use clap::Parser;

/// With glibc's allocator, memory creeps up as connections come and go.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A service catalog that speaks Consul's HTTP API.
#[derive(Parser)]
#[command(name = "watchpost", version)]
enum Cli {
    /// Run the server
    Serve(Box<serve::Options>),
    /// Save a running server's catalog to a file, or restore it from one
    #[command(subcommand)]
    Snapshot(snapshot::Action),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli::Serve(options) => serve::run(*options),
        Cli::Snapshot(action) => snapshot::run(&action),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
