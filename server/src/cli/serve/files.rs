//! Reads the files that the server is started with.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use watchpost::acl::Token;
use watchpost::federation::read_legacy_intentions;
use watchpost::file::read_registrations;
use watchpost::{Catalog, Command};

use crate::node::read_token_set;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

pub fn read_token_file(path: &Path) -> Result<Vec<Token>> {
    let read = || read_token_set(File::open(path)?);
    read().with_context(|| format!("tokens file {}", path.display()))
}

/// Stops at the first bad record, since a server with part of its data would mislead its clients.
pub fn load(catalog: &Catalog, path: &Path, datacenter: &str) -> Result<()> {
    let apply_all = || -> Result<u64> {
        let (mut applied, mut reported) = (0, Instant::now());
        for record in read_registrations(File::open(path)?) {
            let record = record.map_err(|error| anyhow::anyhow!("{error}"))?;
            let command = Command::from(record.registration).with_default_datacenter(datacenter);
            catalog.apply(command).with_context(|| format!("line {}", record.line))?;
            applied += 1;
            if reported.elapsed() >= PROGRESS_EVERY {
                tracing::info!(
                    "loading {path:?}: {applied} records so far, at line {}",
                    record.line
                );
                reported = Instant::now();
            }
        }
        Ok(applied)
    };
    let applied = apply_all().with_context(|| format!("could not load {}", path.display()))?;
    tracing::info!("loaded {applied} records from {path:?}");
    Ok(())
}

pub fn load_legacy_intentions(catalog: &Catalog, path: &Path) -> Result<()> {
    let apply = || -> Result<usize> {
        let rows = read_legacy_intentions(File::open(path)?)
            .map_err(|error| anyhow::anyhow!("{error}"))?;
        let count = rows.len();
        catalog.apply(Command::legacy_intentions(rows))?;
        Ok(count)
    };
    let count = apply().with_context(|| format!("could not load {}", path.display()))?;
    tracing::info!("loaded {count} legacy intentions from {path:?}");
    Ok(())
}
