//! The data folder: private, locked and versioned.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use watchpost::Edition;

use super::database::Database;

const LOCK: &str = "lock";
const MARKER: &str = "watchpost.json";
const LOG: &str = "log.redb";
/// Ends the name of a file that is not whole yet.
const UNFINISHED: &str = ".new";

pub struct Folder {
    path: PathBuf,
    marker: Mutex<Marker>,
    _lock: File,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Marker {
    /// The latest edition that the log may hold.
    version: Edition,
    datacenter: String,
    /// Absent until the server has founded a cluster, or found one.
    identity: Option<Identity>,
    checksum: u32,
}

impl Marker {
    /// The CRC-32 of its compact JSON, with 0 in place of the checksum.
    fn sum(&self) -> serde_json::Result<u32> {
        Ok(crc32fast::hash(&serde_json::to_vec(&Self { checksum: 0, ..self.clone() })?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Identity {
    pub cluster: u64,
    /// It goes with the folder. A server that has lost its folder has lost its votes too, and
    /// comes back under another.
    pub member: u64,
    pub is_founder: bool,
}

impl Folder {
    pub fn open(path: &Path, datacenter: &str) -> Result<Self> {
        ensure!(!path.is_file(), "it is a file, not a folder");
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let absolute = std::path::absolute(path)?;
        let made = Vec::from_iter(absolute.ancestors().take_while(|it| !it.exists()));
        builder.recursive(true).create(path)?;
        // A folder outlasts a crash only once its parent is synced.
        made.iter().filter_map(|it| it.parent()).try_for_each(sync_folder)?;
        if !path.join(MARKER).exists() {
            require_unused(path)?;
        }
        #[cfg(unix)]
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let lock = private_file().truncate(false).open(path.join(LOCK))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another server is using it"),
            other => other.context("could not lock it")?,
        }
        let marker = Marker {
            version: Edition::V1,
            datacenter: datacenter.to_owned(),
            identity: None,
            checksum: 0,
        };
        let folder = Self { path: path.to_owned(), marker: Mutex::new(marker), _lock: lock };

        // The log gets its name last, so that one that is missing is never taken for a new folder.
        let new_log = folder.path.join([LOG, UNFINISHED].concat());
        if path.join(MARKER).exists() {
            *folder.marker.lock() = read_marker(&path.join(MARKER), datacenter)?;
        } else {
            private_file().open(&new_log)?;
            Database::create(&new_log)?;
            folder.write_marker(&folder.marker.lock())?;
        }
        if !folder.log_path().exists() {
            ensure!(new_log.exists(), "{LOG} is missing");
            fs::rename(new_log, folder.log_path())?;
            sync_folder(path)?;
        }
        Ok(folder)
    }

    pub fn identity(&self) -> Option<Identity> {
        self.marker.lock().identity
    }

    pub fn set_identity(&self, identity: Identity) -> io::Result<()> {
        let mut marker = self.marker.lock();
        marker.identity = Some(identity);
        self.write_marker(&marker)
    }

    /// From then on, no release before `edition` opens the folder.
    pub fn raise_version(&self, edition: Edition) -> io::Result<()> {
        let mut marker = self.marker.lock();
        if marker.version < edition {
            self.write_marker(&Marker { version: edition, ..marker.clone() })?;
            marker.version = edition;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn log_path(&self) -> PathBuf {
        self.path.join(LOG)
    }

    /// The file appears whole and synced, or not at all.
    pub(super) fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let unfinished = self.path.join([name, UNFINISHED].concat());
        let write = || {
            let mut file = private_file().open(&unfinished)?;
            fill(&mut file)?;
            file.sync_all()?;
            fs::rename(&unfinished, self.path.join(name))?;
            sync_folder(&self.path)
        };
        write().map_err(|error| {
            _ = fs::remove_file(&unfinished);
            io::Error::new(error.kind(), format!("could not write {name}: {error}"))
        })
    }

    fn write_marker(&self, marker: &Marker) -> io::Result<()> {
        let marker = Marker { checksum: marker.sum()?, ..marker.clone() };
        self.write(MARKER, |file| writeln!(file, "{}", serde_json::to_string_pretty(&marker)?))
    }
}

fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Neither somebody's own folder nor one that has lost its marker is started afresh.
fn require_unused(path: &Path) -> Result<()> {
    ensure!(!path.join(LOG).exists(), "{MARKER} is missing");
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_ours =
            name == LOCK || [LOG, MARKER].map(Some).contains(&name.strip_suffix(UNFINISHED));
        ensure!(
            is_ours || name == "lost+found",
            "it holds {name:?}, and is not a data folder: use an empty one"
        );
    }
    Ok(())
}

fn read_marker(path: &Path, datacenter: &str) -> Result<Marker> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Versioned {
        version: u32,
    }

    let (json, damaged) = (fs::read(path)?, || format!("{MARKER} is damaged"));
    let Versioned { version } = serde_json::from_slice(&json).with_context(damaged)?;
    ensure!(
        Edition::from_number(version).is_some(),
        "its format is version {version}, and this release reads up to {}",
        Edition::LATEST.number()
    );
    let marker: Marker = serde_json::from_slice(&json).with_context(damaged)?;
    ensure!(marker.sum()? == marker.checksum, damaged());
    let own = &marker.datacenter;
    ensure!(
        own.eq_ignore_ascii_case(datacenter),
        "it belongs to datacenter {own:?}, not {datacenter:?}"
    );
    Ok(marker)
}
