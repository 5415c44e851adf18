//! Raft's log. Entries that are not compacted yet stay in memory, so reading never waits for the disk.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};
use parking_lot::RwLock;

use super::database::{Change, Database, Stored};
use crate::cluster::types::{Entry, LogId, Types, Vote};

/// In one message to a follower, unless its first entry is larger.
const MOST_BYTES_TO_SEND: usize = 1 << 20;

#[derive(Clone)]
pub struct Log {
    database: Database,
    memory: Arc<RwLock<Stored>>,
}

impl Log {
    pub(super) fn new(database: Database, stored: Stored) -> Self {
        Self { database, memory: Arc::new(RwLock::new(stored)) }
    }

    /// Whether this server has never taken part in a cluster.
    pub fn is_blank(&self) -> bool {
        let stored = self.memory.read();
        stored.vote.is_none() && stored.entries.is_empty() && stored.purged.is_none()
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.memory.read().entries.range(range).map(|(_, entry)| entry.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let (stored, mut bytes) = (self.memory.read(), 0);
        let entries =
            stored.entries.range(start..end).map(|(_, entry)| entry).take_while(|entry| {
                let fits = bytes < MOST_BYTES_TO_SEND;
                if let EntryPayload::Normal(proposal) = &entry.payload {
                    bytes += proposal.size();
                }
                fits
            });
        Ok(entries.cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.memory.read().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let stored = self.memory.read();
        let last = stored.entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState { last_purged_log_id: stored.purged, last_log_id: last.or(stored.purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.database.save(Change::Vote(*vote)).await?;
        self.memory.write().vote = Some(*vote);
        Ok(())
    }

    /// Kept so that a server that restarts alone can still answer stale reads.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.memory.write().committed = committed;
        self.database.submit(Change::Committed(committed), None)
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.memory.read().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let entries = Vec::from_iter(entries);
        let by_index = entries.iter().map(|entry| (entry.log_id.index, entry.clone()));
        self.memory.write().entries.extend(by_index);
        let done = Box::new(|outcome| flushed.io_completed(outcome));
        self.database.submit(Change::Append(entries), Some(done))
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let from = last.map_or(0, |last| last.index + 1);
        self.memory.write().entries.split_off(&from);
        self.database.save(Change::Truncate(from)).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        {
            let mut stored = self.memory.write();
            stored.entries = stored.entries.split_off(&(last.index + 1));
            stored.purged = Some(last);
        }
        // Later changes wait behind it, and if it is lost it is done again.
        self.database.submit(Change::Purge(last), None)
    }
}
