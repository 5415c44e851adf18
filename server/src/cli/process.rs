//! What a server and an agent do as processes: log, and stop when they are told to.

use std::time::Duration;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// For an agent's last writes, at shutdown.
pub const TIME_TO_FLUSH: Duration = Duration::from_secs(2);

pub fn start_logging() {
    // Raft reports every call that fails. What matters of that is logged in this server's own words.
    let levels =
        Targets::new().with_default(LevelFilter::INFO).with_target("openraft", LevelFilter::OFF);
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .finish()
        .with(levels)
        .init();
}

/// Installs the handlers now, so that no signal is missed before the first poll.
#[cfg(unix)]
pub fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
