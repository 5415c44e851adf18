//! The log on standard error: how much of it, and in which form.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::ValueEnum;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Whoever reads such a log expects nothing else on standard error.
static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct LogOptions {
    /// Log this and what is more severe. `debug` adds a line for each request
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true)]
    log_level: Level,
    /// `json` writes one object on each line
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogOptions {
    pub fn start(&self) {
        let level = match self.log_level {
            Level::Error => LevelFilter::ERROR,
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        let levels = Targets::new()
            // Other crates' details can hold headers, and so secrets.
            .with_default(level.min(LevelFilter::INFO))
            .with_target("watchpost", level)
            // Raft reports every call that fails. What matters of that is logged in our own words.
            .with_target("openraft", LevelFilter::OFF);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        // It would report a closed standard error there, and panic.
        let lines = lines.with_target(false).log_internal_errors(false);
        let log = tracing_subscriber::registry().with(levels);
        match self.log_format {
            Format::Text => log.with(lines).init(),
            Format::Json => {
                log.with(lines.json().flatten_event(true)).init();
                IS_JSON.store(true, Relaxed);
                std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
            }
        }
    }
}

/// Says why the process ends.
pub fn report(error: &anyhow::Error) {
    if IS_JSON.load(Relaxed) {
        tracing::error!("{error:#}");
    } else {
        eprintln!("error: {error:#}");
    }
}
