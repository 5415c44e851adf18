//! `agent.redb`, in which an agent's definitions outlast it.

use std::fs::{DirBuilder, File, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};
use tokio::runtime::Handle;
use watchpost::NodeId;
use watchpost::agent::Storage;
use watchpost::runtime::{BoxFuture, SourceError};

const NAME: &str = "agent.redb";
/// What the library's agent writes.
const ENTRIES: TableDefinition<&str, &str> = TableDefinition::new("entries");
/// A host's own.
const NODE: TableDefinition<&str, &str> = TableDefinition::new("node");
const CACHE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct AgentFile {
    folder: PathBuf,
    /// The file is made when there is something to keep, and opened again after a failure.
    database: Arc<Mutex<Option<Database>>>,
    runtime: Handle,
}

impl AgentFile {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), database: Arc::default(), runtime: Handle::current() }
    }

    /// The ID that the node has had, or else `new`, which it has from now on.
    pub fn node_id(&self, new: NodeId) -> Result<NodeId> {
        if let Some(kept) = self.values(NODE)?.first() {
            return Ok(kept.parse()?);
        }
        self.put(NODE, vec![("ID".to_owned(), Some(new.to_string()))])?;
        Ok(new)
    }

    fn values(&self, table: TableDefinition<&str, &str>) -> Result<Vec<String>> {
        if !self.folder.join(NAME).exists() {
            return Ok(Vec::new());
        }
        self.with_database(|database| match database.begin_read()?.open_table(table) {
            Err(TableError::TableDoesNotExist(_)) => Ok(Vec::new()),
            table => table?.iter()?.map(|entry| Ok(entry?.1.value().to_owned())).collect(),
        })
    }

    fn put(
        &self,
        table: TableDefinition<&str, &str>,
        entries: Vec<(String, Option<String>)>,
    ) -> Result<()> {
        self.with_database(|database| {
            let txn = database.begin_write()?;
            let mut table = txn.open_table(table)?;
            for (key, value) in &entries {
                match value {
                    Some(value) => table.insert(&**key, &**value)?,
                    None => table.remove(&**key)?,
                };
            }
            drop(table);
            Ok(txn.commit()?)
        })
    }

    fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        let mut held = self.database.lock();
        let outcome = (|| {
            let database = held.take().map_or_else(|| self.open(), Ok)?;
            let outcome = work(&database)?;
            *held = Some(database);
            anyhow::Ok(outcome)
        })();
        outcome.with_context(|| format!("could not use {}", self.folder.join(NAME).display()))
    }

    /// It holds headers and secrets, so only its owner may read it.
    fn open(&self) -> Result<Database> {
        let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        }
        folder.recursive(true).create(&self.folder)?;
        file.write(true).create(true).truncate(false).open(self.folder.join(NAME))?;
        let database = redb::Builder::new()
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true)
            .create(self.folder.join(NAME))?;
        if cfg!(unix) {
            let folder = std::path::absolute(&self.folder)?;
            folder.ancestors().take(2).try_for_each(|it| File::open(it)?.sync_all())?;
        }
        Ok(database)
    }
}

impl Storage for AgentFile {
    fn load(&self) -> Result<Vec<String>, SourceError> {
        self.values(ENTRIES).map_err(failure)
    }

    fn write(
        &self,
        entries: Vec<(String, Option<String>)>,
    ) -> BoxFuture<'_, Result<(), SourceError>> {
        let file = self.clone();
        let writing = self.runtime.spawn_blocking(move || file.put(ENTRIES, entries));
        Box::pin(async { writing.await.map_err(SourceError::new)?.map_err(failure) })
    }
}

fn failure(error: anyhow::Error) -> SourceError {
    SourceError::new(format_args!("{error:#}"))
}
