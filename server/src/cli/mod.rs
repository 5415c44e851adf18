//! The command line: a module for each subcommand.

mod agent;
mod ca;
mod envoy_bootstrap;
mod import;
mod logging;
mod process;
mod serve;
mod settings;
mod snapshot;
mod target;
mod token;

use clap::{CommandFactory, Parser};

pub use self::logging::report;
use self::target::with_runtime;

/// A service catalog that speaks Consul's HTTP API.
#[derive(Parser)]
#[command(name = "watchpost", version)]
enum Cli {
    /// Run the server
    Serve(Box<serve::Options>),
    /// Run the agent of a host that has no server
    Agent(Box<agent::Options>),
    /// Copy a running Consul's catalog, config entries and intentions to a running server
    Import(Box<import::Options>),
    /// Save a running server's catalog to a file, or restore it from one
    #[command(subcommand)]
    Snapshot(snapshot::Action),
    /// List or change a running server's tokens
    #[command(subcommand)]
    Token(token::Action),
    /// Print the file that starts a sidecar's or a gateway's Envoy
    EnvoyBootstrap(Box<envoy_bootstrap::Options>),
    /// Rotate the mesh's root certificate
    #[command(subcommand)]
    Ca(ca::Action),
}

pub fn run() -> anyhow::Result<()> {
    match Cli::parse_from(settings::arguments(Cli::command())?) {
        Cli::Serve(options) => serve::run(*options),
        Cli::Agent(options) => agent::run(*options),
        Cli::Import(options) => with_runtime(|| import::run(&options)),
        Cli::Snapshot(action) => with_runtime(|| snapshot::run(&action)),
        Cli::Token(action) => with_runtime(|| token::run(&action)),
        Cli::EnvoyBootstrap(options) => with_runtime(|| envoy_bootstrap::run(&options)),
        Cli::Ca(action) => with_runtime(|| ca::run(&action)),
    }
}
