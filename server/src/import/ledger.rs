//! The file that says which records the import has brought. It holds names and hashes.
//!
//! A mark on the records themselves would show in the answers, which must equal Consul's.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::claims::Claims;
use crate::net::bom;

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Contents {
    version: u32,
    from: String,
    trust_domain: String,
    to: String,
    /// By `KIND/NAME`, and their intentions by `intention/DESTINATION/PEER/SOURCE`.
    pub entries: Claims,
    /// By the node's name, and then by `node`, `instance/ID` or `check/ID`.
    pub nodes: BTreeMap<String, Claims>,
}

#[derive(Deserialize)]
struct Header {
    #[serde(rename = "Version")]
    version: u32,
}

pub(super) struct Ledger {
    pub contents: Contents,
    path: PathBuf,
    /// `None` if nothing may be saved.
    lock: Option<File>,
    /// Of the bytes that the file has.
    saved: Vec<u8>,
}

impl Ledger {
    pub fn open(path: &Path, may_save: bool) -> Result<Self> {
        let open = || {
            let lock = may_save.then(|| lock(path)).transpose()?;
            let (contents, saved) = match fs::read(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Default::default(),
                found => found.map_err(anyhow::Error::from).and_then(|it| Ok((parse(&it)?, it)))?,
            };
            anyhow::Ok(Self { contents, path: path.to_owned(), lock, saved })
        };
        open().with_context(|| format!("state file {}", path.display()))
    }

    /// Against another Consul, or one that has lost its state, all that was brought looks deleted.
    pub fn bind(&mut self, from: &str, trust_domain: &str, to: &str) -> Result<()> {
        let (known, path) = (&mut self.contents, self.path.display());
        let is_same_source = match (&*known.trust_domain, trust_domain) {
            ("", _) => known.from == from,
            (known, found) => known == found,
        };
        if !(known.entries.is_empty() && known.nodes.is_empty()) {
            ensure!(
                is_same_source,
                "{path} is of another Consul, or this one has lost its state: that was {} with \
                 the trust domain {:?}, and this has {trust_domain:?}. Give another --state",
                known.from,
                known.trust_domain
            );
            ensure!(
                known.to == to,
                "{path} is of an import into {}: give that as --http, or another --state",
                known.to
            );
        }
        (known.version, known.from, known.to) = (VERSION, from.to_owned(), to.to_owned());
        trust_domain.clone_into(&mut known.trust_domain);
        Ok(())
    }

    pub fn save(&mut self) -> Result<()> {
        // Before `bind`, there is nothing to keep.
        if self.lock.is_none() || self.contents.version != VERSION {
            return Ok(());
        }
        self.contents.nodes.retain(|_, claims| !claims.is_empty());
        let bytes = serde_json::to_vec(&self.contents)?;
        if bytes != self.saved {
            let unsaved = || format!("could not save the state file {}", self.path.display());
            replace(&self.path, &bytes).with_context(unsaved)?;
            self.saved = bytes;
        }
        Ok(())
    }
}

fn parse(bytes: &[u8]) -> Result<Contents> {
    const FOREIGN: &str = "it is damaged, or is not an import's";
    let bytes = bom::skip(bytes);
    let Header { version } = serde_json::from_slice(bytes).ok().context(FOREIGN)?;
    ensure!(version == VERSION, "it has version {version}, and this release reads {VERSION}");
    serde_json::from_slice(bytes).context(FOREIGN)
}

/// The file itself is replaced at each save, so the lock is beside it.
fn lock(path: &Path) -> Result<File> {
    let file = File::create(beside(path, ".lock"))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another import is using it"),
        outcome => outcome?,
    }
    Ok(file)
}

fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let draft = beside(path, ".new");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
