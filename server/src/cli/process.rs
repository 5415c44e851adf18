//! What the subcommands that keep running do as processes: their common flags, and signals.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Handle;

use super::logging::LogOptions;
use super::settings;
use crate::net::{Identity, Verifier};

/// For an agent's last writes, at shutdown.
pub const TIME_TO_FLUSH: Duration = Duration::from_secs(2);

// A subcommand that flattens these takes all its flags from a file and the environment too.
#[derive(clap::Args)]
pub struct ProcessOptions {
    /// A TOML file with any of these flags, as in `log-level = "warn"`. A variable such as
    /// `WATCHPOST_LOG_LEVEL` counts before the file, and a flag before both
    #[arg(id = settings::FILE_FLAG, long, value_name = "FILE")]
    _config: Option<PathBuf>,
    #[command(flatten)]
    log: LogOptions,
}

impl ProcessOptions {
    pub fn start_logging(&self) {
        self.log.start();
    }
}

/// Call it early, since until then SIGHUP ends the process.
#[cfg(unix)]
pub fn reload_on_hangup(
    runtime: &Handle,
    identity: Option<Arc<Identity>>,
    members: Option<Verifier>,
) -> Result<()> {
    use anyhow::Context;
    use tokio::signal::unix::{SignalKind, signal};
    use tokio::task::block_in_place;

    let _entered = runtime.enter();
    let mut hangups = signal(SignalKind::hangup()).context("could not listen for signals")?;
    runtime.spawn(async move {
        while hangups.recv().await.is_some() {
            match identity.as_ref().map(|it| block_in_place(|| it.reload(members.as_ref()))) {
                Some(Ok(())) => tracing::info!("reloaded the certificate"),
                Some(Err(error)) => tracing::error!("kept the old certificate: {error:#}"),
                None => tracing::info!("there is no certificate to reload"),
            }
        }
    });
    Ok(())
}

#[cfg(not(unix))]
pub fn reload_on_hangup(_: &Handle, _: Option<Arc<Identity>>, _: Option<Verifier>) -> Result<()> {
    Ok(())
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
