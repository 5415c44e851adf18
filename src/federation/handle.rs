//! The handle that starts and stops a datacenter's leader routines.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use watchpost_store::{Signal, WatchSet};

use super::replicate::Replicated;
use super::{Progress, Routines, Stage};
use crate::catalog::{Apply, ApplyError, Catalog, Command};
use crate::datacenters::Datacenters;
use crate::ready_servers::MemberStatus;
use crate::runtime::{Clock, Watched};

const MIGRATION: &str = "intention config entry migration";
const REPLICATION: &str = "config entry replication";

/// One server of this datacenter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Only one that is alive or failed counts.
    pub status: MemberStatus,
    /// Whether its release can read intentions from config entries.
    pub reads_intention_entries: bool,
}

impl Member {
    /// Both fields.
    pub const fn new(status: MemberStatus, reads_intention_entries: bool) -> Self {
        Self { status, reads_intention_entries }
    }
}

fn all_are_ready(members: &[Member]) -> bool {
    let counts = |it: &&Member| matches!(it.status, MemberStatus::Alive | MemberStatus::Failed);
    members.iter().filter(counts).map(|it| it.reads_intention_entries).min() == Some(true)
}

/// The settings of a [`Federation`].
#[derive(Clone)]
pub struct FederationOptions {
    primary: Option<Primary>,
    apply: Option<Arc<dyn Apply>>,
    members_are_ready: bool,
}

#[derive(Clone)]
pub(super) struct Primary {
    pub(super) name: String,
    pub(super) datacenters: Arc<dyn Datacenters>,
}

impl FederationOptions {
    /// For the primary datacenter, or the only one.
    pub fn primary() -> Self {
        Self { primary: None, apply: None, members_are_ready: true }
    }

    /// For a datacenter that follows the one named `primary`.
    pub fn secondary(primary: impl Into<String>, datacenters: Arc<dyn Datacenters>) -> Self {
        Self { primary: Some(Primary { name: primary.into(), datacenters }), ..Self::primary() }
    }

    /// Writes through `apply`, rather than straight to the catalog.
    #[must_use]
    pub fn with_apply(self, apply: Arc<dyn Apply>) -> Self {
        Self { apply: Some(apply), ..self }
    }

    /// Gives the datacenter's servers as they are at first, or none if they are not known yet.
    /// Without this, the datacenter is this one server.
    #[must_use]
    pub fn with_members(self, members: &[Member]) -> Self {
        Self { members_are_ready: all_are_ready(members), ..self }
    }
}

impl fmt::Debug for FederationOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let primary = self.primary.as_ref().map(|primary| &primary.name);
        f.debug_struct("FederationOptions").field("primary", &primary).finish_non_exhaustive()
    }
}

/// Migrates a datacenter's intentions and, in a secondary, replicates the primary's config
/// entries. Dropping it stops both.
///
/// It can be stopped at any moment: no decision changes, and the next leader finishes the work.
#[must_use = "dropping it stops its work"]
pub struct Federation {
    term: Mutex<Option<Arc<Term>>>,
    routines: Routines,
    shared: Arc<Shared>,
}

pub(super) struct Shared {
    pub(super) catalog: Catalog,
    apply: Arc<dyn Apply>,
    pub(super) primary: Option<Primary>,
    /// Once true, it stays so.
    pub(super) members_are_ready: Watched<bool>,
    /// With the number of the term that may write to it.
    progress: Watched<(u64, Progress)>,
}

/// One spell of leadership. A routine of an earlier one may still be ending, and is not heard.
pub(super) struct Term {
    pub(super) shared: Arc<Shared>,
    number: u64,
    pub(super) replicated: Watched<Option<Replicated>>,
}

/// Starts a term's routines when it is dropped, so that they run even if `lead` is cancelled.
struct Election<'a> {
    federation: &'a Federation,
    term: Arc<Term>,
}

impl Drop for Election<'_> {
    fn drop(&mut self) {
        self.federation.start_routines(Arc::clone(&self.term));
    }
}

impl Federation {
    /// Does nothing until [`lead`](Self::lead) is called. It tells time by the catalog's clock.
    pub fn new(catalog: &Catalog, options: FederationOptions) -> Self {
        let shared = Shared {
            catalog: catalog.clone(),
            apply: options.apply.unwrap_or_else(|| Arc::new(catalog.clone())),
            primary: options.primary,
            members_are_ready: Watched::new(options.members_are_ready),
            progress: Watched::default(),
        };
        Self { term: Mutex::default(), routines: Routines::new(), shared: Arc::new(shared) }
    }

    /// Says that this server leads, and starts the routines. A primary that has nothing to migrate
    /// records the new format before this returns. Further calls do nothing.
    pub async fn lead(&self) {
        let term = {
            let mut current = self.term.lock();
            if current.is_some() {
                return;
            }
            let (shared, number) = (Arc::clone(&self.shared), self.shared.progress.peek().0);
            Arc::clone(current.insert(Arc::new(Term {
                shared,
                number,
                replicated: Watched::default(),
            })))
        };
        let election = Election { federation: self, term };
        if self.shared.primary.is_none() {
            election.term.switch_if_nothing_is_left().await;
        }
    }

    fn start_routines(&self, term: Arc<Term>) {
        term.is_done(&WatchSet::new());
        let current = self.term.lock();
        if current.as_ref().is_some_and(|current| Arc::ptr_eq(current, &term)) {
            if let Some(primary) = term.shared.primary.clone() {
                self.routines.start(REPLICATION, Arc::clone(&term).replicate_entries(primary));
            }
            self.routines.start(MIGRATION, term.migrate_whenever_needed());
        }
    }

    /// Says that it no longer leads, and stops the routines at whichever wait they are in.
    pub fn follow(&self) {
        let mut current = self.term.lock();
        *current = None;
        self.routines.stop_all();
        let changed = self.shared.progress.update_quietly(|(number, progress)| {
            (*number, *progress) = (*number + 1, Progress::default());
        });
        drop(current);
        changed.fire();
    }

    /// Gives the datacenter's servers as they are now. The format is switched only once all that
    /// are alive or failed can read it, and there is at least one.
    pub fn set_members(&self, members: &[Member]) {
        if all_are_ready(members) {
            self.shared.members_are_ready.set(true);
        }
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.shared.progress.peek().1
    }

    /// Fires when the progress next changes. Take it before reading the progress.
    pub fn progress_changed(&self) -> Signal {
        self.shared.progress.changed()
    }
}

impl Term {
    pub(super) fn clock(&self) -> &Clock {
        self.shared.catalog.clock()
    }

    pub(super) async fn write(&self, command: impl Into<Command>) -> Result<(), ApplyError> {
        self.shared.apply.apply_async(command.into()).await.map(drop)
    }

    pub(super) fn report(&self, edit: impl FnOnce(&mut Progress)) {
        self.shared.progress.update(|(number, progress)| {
            if *number == self.number {
                edit(progress);
            }
        });
    }

    pub(super) fn enter(&self, stage: Stage) {
        self.report(|progress| progress.stage = stage);
    }

    pub(super) fn report_outcome<T>(&self, outcome: &Result<T, impl fmt::Display>) {
        let cause = outcome.as_ref().err().map(ToString::to_string);
        if let Some(cause) = &cause {
            tracing::error!(?cause, "intentions could not be migrated, and will be tried again");
        }
        self.report(|progress| progress.last_error = cause);
    }

    /// The record in the catalog outranks whatever is known of the servers.
    pub(super) fn is_done(&self, watch: &WatchSet) -> bool {
        let done = self.shared.catalog.read().watching(watch).has_switched();
        if done {
            self.shared.members_are_ready.set(true);
            self.report(|it| {
                (it.stage, it.last_error, it.entries_to_write) = (Stage::Done, None, 0);
            });
        }
        done
    }

    /// A restore can bring the legacy format back.
    async fn migrate_whenever_needed(self: Arc<Self>) {
        loop {
            let watch = WatchSet::new();
            match &self.shared.primary {
                _ if self.is_done(&watch) => _ = watch.changed().await,
                None => self.migrate_in_primary().await,
                Some(primary) => self.migrate_in_secondary(primary).await,
            }
        }
    }
}

impl fmt::Debug for Federation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Federation").field(&self.progress()).finish()
    }
}
