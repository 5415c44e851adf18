//! `watchpost snapshot`: a client for `/v1/snapshot`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use axum::body::Body;
use watchpost::Catalog;

use super::target::Target;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Save the catalog to FILE, which is replaced only by a whole and verified snapshot
    Save {
        #[command(flatten)]
        options: Options,
        /// Take what this server has, even without a leader. It may lack the latest writes
        #[arg(long)]
        stale: bool,
    },
    /// Replace the catalog with the snapshot in FILE
    Restore(Options),
}

#[derive(clap::Args)]
pub struct Options {
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

pub fn run(action: &Action) -> Result<()> {
    match action {
        Action::Save { options, stale } => save(options, *stale)
            .with_context(|| format!("could not save {}", options.file.display())),
        Action::Restore(options) => restore(options)
            .with_context(|| format!("could not restore {}", options.file.display())),
    }
}

fn save(options: &Options, stale: bool) -> Result<()> {
    let path = if stale { "snapshot?stale" } else { "snapshot" };
    let snapshot = Catalog::read_from(options.target.send("GET", path, Body::empty())?)?.read();
    snapshot.save(&options.file)?;
    println!("saved {} at index {}", options.file.display(), snapshot.last_index());
    Ok(())
}

fn restore(options: &Options) -> Result<()> {
    // A server that refuses an upload midway closes the connection, which would hide its reason.
    let index = Catalog::open(&options.file)?.read().last_index();
    options.target.upload("snapshot", File::open(&options.file)?)?;
    println!("restored {} from index {index}", options.file.display());
    Ok(())
}
