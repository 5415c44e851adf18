//! The `watchpost` binary: a server that speaks Consul's HTTP API, and a client for its snapshots and tokens.
//!
//! Each module uses only those on the lines above it.
//!
//! | Modules | Job |
//! |---|---|
//! | `address`, `blank`, `bom`, `tasks`, `token_changes` | Small things that many need |
//! | `tls` | Certificates |
//! | `http` | The protocol, with no routes |
//! | `client` | How the commands reach a server |
//! | `blocked`, `cluster`, `reach`, `remote` | Shared queries, the Raft log, and other servers |
//! | `agent` | The running server |
//! | `guard`, `peers`, `roster`, `seeding` | Web pages, peerings, the members' records, and a cluster's first contents |
//! | `duties`, `grpc`, `routes` | What the server does by itself, and when asked |
//! | `serve`, `snapshot`, `token` | The commands |

mod address;
mod agent;
mod blank;
mod blocked;
mod bom;
mod client;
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
mod seeding;
mod serve;
mod snapshot;
mod tasks;
mod tls;
mod token;
mod token_changes;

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
    /// List or change a running server's tokens
    #[command(subcommand)]
    Token(token::Action),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli::Serve(options) => serve::run(*options),
        Cli::Snapshot(action) => snapshot::run(&action),
        Cli::Token(action) => token::run(&action),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
