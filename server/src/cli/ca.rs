//! `watchpost ca`: the mesh's certificate authority.

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use axum::body::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use watchpost::certificates::CaRoots;

use super::target::Target;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Publish a new root, which signs once everybody has had time to trust it
    Rotate {
        /// How long until it signs. With 0s, handshakes fail until both ends have it
        #[arg(long, value_name = "DURATION", default_value = "60s")]
        notice: String,
        #[command(flatten)]
        target: Target,
    },
}

pub fn run(action: &Action) -> Result<()> {
    let Action::Rotate { notice, target } = action;
    let path =
        format!("connect/ca/rotate?notice={}", utf8_percent_encode(notice, NON_ALPHANUMERIC));
    let roots: CaRoots = serde_json::from_reader(target.send("POST", &path, Body::empty())?)
        .context("the answer is not a list of roots")?;
    let new = roots.roots.first().context("the answer has no root")?;
    Ok(writeln!(stdout(), "Root {} is published, and signs after {notice}.", new.id)?)
}
