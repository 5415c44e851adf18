//! Raft's state machine: the catalog.
//!
//! Each command is applied at the catalog's next index, not at its place in the log. Every server
//! applies the same ones in the same order, so they agree on every index all the same.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::{block_in_place, spawn_blocking};
use watchpost::acl::AclError;
use watchpost::{Applied, ApplyError, Catalog, CatalogSnapshot, Command};

use super::snapshots::{Image, Snapshots};
use super::weight::Weight;
use crate::blank::is_blank;
use crate::cluster::types::{
    Action, Caller, LogId, Membership, Proposal, Snapshot, SnapshotMeta, Types,
};

/// A larger command takes long enough to hold up the thread's other tasks.
const SMALL_BYTES: usize = 32 << 10;
/// An upload that gets no piece for this many entries has lost its server.
const UPLOAD_PATIENCE: u64 = 100_000;

/// The outer error is for a caller who may not, and the inner one for a command that cannot be.
/// Only a command has an [`Applied`].
pub type Outcome = Result<Result<Option<Applied>, ApplyError>, AclError>;

/// What the state machine tells the rest of the server.
#[derive(Default)]
pub struct Ledger {
    /// This server's own proposals, by ID.
    pub waiting: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
    pub weight: Weight,
}

pub struct Machine {
    catalog: Catalog,
    ledger: Arc<Ledger>,
    snapshots: Snapshots,
    state: SnapshotMeta,
    /// Each with the index of its last piece.
    uploads: BTreeMap<u64, (Vec<u8>, u64)>,
}

pub struct Builder {
    snapshots: Snapshots,
    meta: SnapshotMeta,
    contents: CatalogSnapshot,
}

impl Machine {
    pub(super) fn new(catalog: &Catalog, snapshots: Snapshots) -> io::Result<Self> {
        let mut state = SnapshotMeta::default();
        if let Some(Snapshot { meta, snapshot }) = snapshots.current()? {
            catalog.restore(&snapshot.load()?);
            state = meta;
        }
        let (ledger, uploads) = Default::default();
        Ok(Self { catalog: catalog.clone(), ledger, snapshots, state, uploads })
    }

    pub fn ledger(&self) -> Arc<Ledger> {
        Arc::clone(&self.ledger)
    }

    /// An error stops the server: to go on without an entry would be to differ from the others.
    fn perform(&mut self, action: &Action, index: u64) -> io::Result<Outcome> {
        let unreadable =
            || io::Error::other(format!("entry {index} is not one that this release can read"));
        let catalog = &self.catalog;
        match *action {
            Action::Apply { caller, ref command } => {
                let command: Command =
                    serde_json::from_str(command.get()).map_err(|_| unreadable())?;
                let outcome = match caller {
                    Caller::Server => Ok(catalog.apply(command)),
                    Caller::Client(secret) => catalog.apply_as(secret, command),
                };
                return Ok(outcome.map(|applied| applied.map(Some)));
            }
            Action::Upload { upload, ref piece } => {
                let (bytes, last_piece) = self.uploads.entry(upload).or_default();
                STANDARD.decode_vec(&**piece, bytes).map_err(|_| unreadable())?;
                *last_piece = index;
            }
            Action::Restore { upload, is_seed } => {
                let (bytes, _) = self.uploads.remove(&upload).unwrap_or_default();
                if !is_seed || is_blank(catalog) {
                    // One that lost pieces to a change of leader fails its checksum everywhere.
                    let Ok(staged) = Catalog::read_from(&*bytes) else {
                        let cause = "the restore was interrupted, and has changed nothing";
                        return Ok(Ok(Err(ApplyError::Unavailable(cause.to_owned()))));
                    };
                    self.catalog.restore(&staged.read());
                }
            }
        }
        Ok(Ok(Ok(None)))
    }

    fn decide(&mut self, proposal: &Proposal, index: u64) -> io::Result<()> {
        self.ledger.weight.add(proposal.size());
        let outcome = match proposal.action {
            Action::Apply { .. } if proposal.size() < SMALL_BYTES => {
                self.perform(&proposal.action, index)
            }
            _ => block_in_place(|| self.perform(&proposal.action, index)),
        }?;
        if let Some(proposer) = self.ledger.waiting.lock().remove(&proposal.id) {
            _ = proposer.send(outcome);
        }
        Ok(())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok((self.state.last_log_id, self.state.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let index = entry.log_id.index;
            self.uploads.retain(|_, (_, last_piece)| index - *last_piece < UPLOAD_PATIENCE);
            match entry.payload {
                // A new leader's first entry.
                EntryPayload::Blank => self.uploads.clear(),
                EntryPayload::Normal(proposal) => self.decide(&proposal, index)?,
                EntryPayload::Membership(members) => {
                    self.state.last_membership = Membership::new(Some(entry.log_id), members);
                }
            }
            self.state.last_log_id = Some(entry.log_id);
            responder.into_iter().for_each(|responder| responder.send(()));
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    /// A snapshot has no place for half an upload.
    async fn try_create_snapshot_builder(&mut self, _force: bool) -> Option<Builder> {
        if self.uploads.is_empty() { Some(self.get_snapshot_builder().await) } else { None }
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        self.ledger.weight.start_snapshot();
        let (snapshots, meta) = (self.snapshots.clone(), self.state.clone());
        Builder { snapshots, meta, contents: self.catalog.read() }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, image: Image) -> io::Result<()> {
        let loaded = spawn_blocking(|| image.load()).await??;
        self.snapshots.save(meta.clone(), loaded.clone()).await?;
        let catalog = self.catalog.clone();
        spawn_blocking(move || catalog.restore(&loaded)).await?;
        self.state = meta.clone();
        self.uploads.clear();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.snapshots.current()
    }
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.snapshots.save(self.meta.clone(), self.contents.clone()).await?;
        self.snapshots.current()?.ok_or_else(|| io::Error::other("the snapshot has vanished"))
    }
}
