//! Raft's state machine: the catalog.
//!
//! Each command is applied at the catalog's next index, not at its place in the log. Every server
//! applies the same ones in the same order, so they agree on every index all the same.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::task::{block_in_place, spawn_blocking};
use watchpost::acl::{AclError, keep_tokens};
use watchpost::{Applied, ApplyError, Catalog, CatalogSnapshot, Command, Edition};

use super::snapshots::{Image, Snapshot, Snapshots};
use super::upload::Upload;
use super::weight::Weight;
use crate::cluster::first_write::is_blank;
use crate::cluster::types::{
    Action, Caller, Entry, LogId, Membership, Proposal, SnapshotMeta, Types,
};

/// Applied between two looks at the rest of the runtime.
const BATCH: usize = 256;
/// An upload that gets no piece for this many entries has lost its server.
const UPLOAD_PATIENCE: u64 = 100_000;
pub const RESTORE_INTERRUPTED: &str = "the restore was interrupted, and has changed nothing";

pub type Raft = openraft::Raft<Types, Machine>;

/// The outer error is for a caller who may not, and the inner one for a command that cannot be.
/// Only a command has an [`Applied`].
pub type Outcome = Result<Result<Option<Applied>, ApplyError>, AclError>;

/// That of an action which is no command.
const DONE: Outcome = Ok(Ok(None));

/// What the state machine tells the rest of the server.
pub struct Ledger {
    /// This server's own proposals, by ID.
    pub waiting: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
    /// This server's own uploads, by ID. Each sender is dropped once its snapshot is loaded here.
    pub loading: Mutex<HashMap<u64, oneshot::Sender<()>>>,
    pub weight: Weight,
    /// The latest that an applied entry had.
    pub edition: watch::Sender<Edition>,
    pub snapshots_installed: AtomicU64,
}

pub struct Machine {
    catalog: Catalog,
    ledger: Arc<Ledger>,
    snapshots: Snapshots,
    state: SnapshotMeta,
    uploads: BTreeMap<u64, Upload>,
}

pub struct Builder {
    snapshots: Snapshots,
    meta: SnapshotMeta,
    contents: CatalogSnapshot,
    edition: Edition,
}

impl Machine {
    pub(super) fn new(catalog: &Catalog, snapshots: Snapshots) -> io::Result<Self> {
        let (mut state, mut edition) = (SnapshotMeta::default(), Edition::V1);
        if let Some(Snapshot { meta, snapshot }) = snapshots.current()? {
            let (contents, reached) = snapshot.load()?;
            catalog.restore(&contents);
            (state, edition) = (meta, reached);
        }
        let ledger = Arc::new(Ledger {
            waiting: Mutex::default(),
            loading: Mutex::default(),
            weight: Weight::default(),
            edition: watch::Sender::new(edition),
            snapshots_installed: AtomicU64::new(0),
        });
        Ok(Self { catalog: catalog.clone(), ledger, snapshots, state, uploads: BTreeMap::new() })
    }

    pub fn ledger(&self) -> Arc<Ledger> {
        Arc::clone(&self.ledger)
    }

    fn apply_entry(&mut self, entry: Entry) -> io::Result<()> {
        let index = entry.log_id.index;
        self.uploads.retain(|_, upload| index - upload.last_piece < UPLOAD_PATIENCE);
        match entry.payload {
            // A new leader's first entry.
            EntryPayload::Blank => self.uploads.clear(),
            EntryPayload::Normal(proposal) => self.decide(&proposal, entry.log_id)?,
            EntryPayload::Membership(members) => {
                self.state.last_membership = Membership::new(Some(entry.log_id), members);
            }
        }
        self.state.last_log_id = Some(entry.log_id);
        Ok(())
    }

    fn decide(&mut self, proposal: &Proposal, place: LogId) -> io::Result<()> {
        self.ledger.weight.add(proposal.size());
        let (edition, action) = match &proposal.action {
            // Its proposer may have sent it again.
            Action::Stamped { term, .. } if *term != place.leader_id => return Ok(()),
            Action::Stamped { edition, action, .. } => (*edition, &**action),
            action => (Edition::V1, action),
        };
        self.reach(edition);
        let outcome = self.perform(edition, action, place.index)?;
        if let Some(proposer) = self.ledger.waiting.lock().remove(&proposal.id) {
            _ = proposer.send(outcome);
        }
        Ok(())
    }

    fn reach(&self, edition: Edition) {
        if edition > *self.ledger.edition.borrow() {
            self.ledger.edition.send_replace(edition);
            tracing::info!("the cluster is at edition {}", edition.number());
        }
    }

    /// An error stops the server: to go on without an entry would be to differ from the others.
    fn perform(&mut self, edition: Edition, action: &Action, index: u64) -> io::Result<Outcome> {
        let unreadable =
            || io::Error::other(format!("entry {index} is not one that this release can read"));
        let (caller, json) = match *action {
            Action::Apply { caller, ref command } => (caller, command.get()),
            Action::ApplyText { caller, ref command } => (caller, &**command),
            Action::Upload { upload, ref piece } => {
                let piece = STANDARD.decode(&**piece).map_err(|_| unreadable())?;
                let upload = match self.uploads.entry(upload) {
                    Occupied(known) => known.into_mut(),
                    Vacant(new) => {
                        new.insert(Upload::start(self.ledger.loading.lock().remove(&upload))?)
                    }
                };
                upload.last_piece = index;
                upload.add(piece);
                return Ok(DONE);
            }
            Action::Restore { upload, is_seed } => {
                let staged = self.uploads.remove(&upload).map(Upload::finish).transpose()?;
                let restored = self.restore(edition, staged.flatten(), is_seed).map(|()| None);
                return Ok(Outcome::Ok(restored));
            }
            Action::Nothing => return Ok(DONE),
            Action::Stamped { .. } => return Err(unreadable()),
        };
        let command: Command = serde_json::from_str(json).map_err(|_| unreadable())?;
        let outcome = match caller {
            Caller::Server => Ok(self.catalog.replay(edition, command)),
            Caller::Client(secret) => self.catalog.replay_as(edition, secret, command),
        };
        Ok(outcome.map(|applied| applied.map(Some)))
    }

    fn restore(
        &mut self,
        edition: Edition,
        staged: Option<Catalog>,
        is_seed: bool,
    ) -> Result<(), ApplyError> {
        if is_seed && !is_blank(&self.catalog) {
            return Ok(());
        }
        // One that lost pieces to a change of leader fails its checksum everywhere.
        let staged =
            staged.ok_or_else(|| ApplyError::Unavailable(RESTORE_INTERRUPTED.to_owned()))?;
        // The upload has the tokens of when it began, and one may have been revoked since.
        if edition > Edition::V1
            && let Some(command) = keep_tokens(self.catalog.read().view())
        {
            staged.replay(edition, command)?;
        }
        let replaced = self.catalog.read();
        self.catalog.restore(&staged.read());
        // Freeing them takes longer than the swap, and the log need not wait for it.
        spawn_blocking(move || drop((replaced, staged)));
        Ok(())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok((self.state.last_log_id, self.state.last_membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut batches = entries.ready_chunks(BATCH);
        while let Some(batch) = batches.next().await {
            // Even a small command may remove a great deal, and must not hold up a heartbeat.
            block_in_place(|| {
                batch.into_iter().try_for_each(|next| {
                    let (entry, responder) = next?;
                    self.apply_entry(entry)?;
                    responder.into_iter().for_each(|responder| responder.send(()));
                    io::Result::Ok(())
                })
            })?;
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
        let edition = *self.ledger.edition.borrow();
        Builder { snapshots, meta, contents: self.catalog.read(), edition }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, image: Image) -> io::Result<()> {
        let (loaded, edition) = spawn_blocking(|| image.load()).await??;
        self.snapshots.save(meta.clone(), loaded.clone(), edition).await?;
        self.ledger.snapshots_installed.fetch_add(1, Ordering::SeqCst);
        let catalog = self.catalog.clone();
        spawn_blocking(move || catalog.restore(&loaded)).await?;
        self.reach(edition);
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
        self.snapshots.save(self.meta.clone(), self.contents.clone(), self.edition).await?;
        self.snapshots.current()?.ok_or_else(|| io::Error::other("the snapshot has vanished"))
    }
}
