//! The `watchpost` binary: a server that speaks Consul's HTTP API, and a client for its snapshots.

mod agent;
mod cluster;
mod contents;
mod grpc;
mod http;
mod peers;
mod remote;
mod routes;
mod serve;
mod snapshot;
mod startup;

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
