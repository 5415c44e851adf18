//! The log's file. It is read once, at start-up; after that one thread writes it, and whatever is
//! waiting shares a sync.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use redb::{ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use watchpost::Edition;

use crate::cluster::types::{Entry, LogId, SnapshotMeta, Vote};

/// Entries by index, and the rest by name. All values are JSON.
pub(super) const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("entries");
pub(super) const STATE: TableDefinition<&str, &[u8]> = TableDefinition::new("state");

const CACHE_BYTES: usize = 16 << 20;
/// Nobody waits for the commit index, so it waits for company.
const PATIENCE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Stored {
    pub(super) entries: BTreeMap<u64, Entry>,
    pub(super) vote: Option<Vote>,
    pub(super) committed: Option<LogId>,
    pub(super) purged: Option<LogId>,
    pub(super) snapshot: Option<SnapshotRecord>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct SnapshotRecord {
    pub(super) meta: SnapshotMeta,
    pub(super) file: String,
    /// The cluster's, as of the snapshot. The first is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) edition: Option<Edition>,
}

pub(super) enum Change {
    Append(Vec<Entry>),
    /// From this index on.
    Truncate(u64),
    Purge(LogId),
    Vote(Vote),
    Committed(Option<LogId>),
    Snapshot(SnapshotRecord),
}

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

/// Changes reach the disk in the order in which they are given.
#[derive(Clone)]
pub(super) struct Database(Sender<(Change, Option<Done>)>);

impl Database {
    pub(super) fn create(path: &Path) -> Result<()> {
        let database = redb::Builder::new().create(path)?;
        write(&database, &[])
    }

    pub(super) fn open(path: &Path) -> Result<(Self, Stored)> {
        let load = || -> Result<_> {
            let database = redb::Builder::new()
                .set_cache_size(CACHE_BYTES)
                .set_check_integrity_on_open(true)
                .open(path)?;
            Ok((read(&database)?, database))
        };
        let loaded =
            std::panic::catch_unwind(load).unwrap_or_else(|_| Err(anyhow!("it is damaged")));
        let (stored, database) =
            loaded.with_context(|| format!("could not read {}", path.display()))?;
        let (changes, queue) = channel();
        let thread = std::thread::Builder::new().name("watchpost-log".to_owned());
        thread.spawn(move || keep_writing(&database, &queue))?;
        Ok((Self(changes), stored))
    }

    /// `done` is called once the change is synced, or has failed.
    pub(super) fn submit(&self, change: Change, done: Option<Done>) -> io::Result<()> {
        self.0.send((change, done)).map_err(|_| io::Error::other("the log's writer has stopped"))
    }

    pub(super) async fn save(&self, change: Change) -> io::Result<()> {
        let (tell, outcome) = oneshot::channel();
        self.submit(change, Some(Box::new(|it| _ = tell.send(it))))?;
        outcome.await.map_err(io::Error::other)?
    }
}

fn keep_writing(database: &redb::Database, queue: &Receiver<(Change, Option<Done>)>) {
    // After a failure nothing more is written, or the log would have a hole.
    let mut failure = None;
    while let Ok(first) = queue.recv() {
        let company = match &first {
            (_, None) => queue.recv_timeout(PATIENCE).ok(),
            (_, Some(_awaited)) => None,
        };
        let batch = [first].into_iter().chain(company).chain(queue.try_iter());
        let (changes, waiting): (Vec<_>, Vec<_>) = batch.unzip();
        if failure.is_none() {
            let cause = write(database, &changes).err();
            failure = cause.map(|cause| format!("could not write the log: {cause:#}"));
        }
        for done in waiting.into_iter().flatten() {
            done(failure.clone().map_or(Ok(()), |cause| Err(io::Error::other(cause))));
        }
    }
}

fn write(database: &redb::Database, changes: &[Change]) -> Result<()> {
    let transaction = database.begin_write()?;
    record(&transaction, changes)?;
    transaction.commit()?;
    // Damage can make recovery go back by one commit, so the last one is always empty.
    Ok(database.begin_write()?.commit()?)
}

fn record(transaction: &WriteTransaction, changes: &[Change]) -> Result<()> {
    let (mut entries, mut state) =
        (transaction.open_table(ENTRIES)?, transaction.open_table(STATE)?);
    for change in changes {
        let (name, json) = match change {
            Change::Append(appended) => {
                for entry in appended {
                    entries.insert(entry.log_id.index, &*serde_json::to_vec(entry)?)?;
                }
                continue;
            }
            Change::Truncate(from) => {
                entries.retain_in(*from.., |_, _| false)?;
                continue;
            }
            Change::Purge(last) => {
                entries.retain_in(..=last.index, |_, _| false)?;
                ("purged", serde_json::to_vec(last))
            }
            Change::Vote(vote) => ("vote", serde_json::to_vec(vote)),
            Change::Committed(committed) => ("committed", serde_json::to_vec(committed)),
            Change::Snapshot(snapshot) => ("snapshot", serde_json::to_vec(snapshot)),
        };
        state.insert(name, &*json?)?;
    }
    Ok(())
}

fn read(database: &redb::Database) -> Result<Stored> {
    fn get<T: DeserializeOwned>(
        state: &impl ReadableTable<&'static str, &'static [u8]>,
        name: &str,
    ) -> Result<Option<T>> {
        let Some(json) = state.get(name)? else { return Ok(None) };
        serde_json::from_slice(json.value()).with_context(|| format!("its {name} is damaged"))
    }

    let transaction = database.begin_read()?;
    let state = transaction.open_table(STATE)?;
    let mut stored = Stored {
        entries: BTreeMap::new(),
        vote: get(&state, "vote")?,
        committed: get(&state, "committed")?,
        purged: get(&state, "purged")?,
        snapshot: get(&state, "snapshot")?,
    };
    let mut next = stored.purged.map_or(0, |last| last.index + 1);
    for row in transaction.open_table(ENTRIES)?.iter()? {
        let (_index, json) = row?;
        // The parser's message could quote a secret.
        let entry = serde_json::from_slice::<Entry>(json.value());
        let entry = entry.map_err(|_| anyhow!("entry {next} is damaged"))?;
        // A snapshot from the leader stands for entries that this log never had.
        let covered = stored.snapshot.as_ref().and_then(|it| it.meta.last_log_id);
        let may_skip = stored.entries.is_empty()
            && covered.is_some_and(|it| entry.log_id.index <= it.index + 1);
        ensure!(entry.log_id.index == next || may_skip, "entry {next} is missing");
        next = entry.log_id.index + 1;
        stored.entries.insert(entry.log_id.index, entry);
    }
    Ok(stored)
}
