//! The handle that starts and stops a datacenter's leader routines.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use watchpost_store::{Pace, Signal, WatchSet};

use super::options::all_are_ready;
use super::term::{Shared, Term};
use super::{FederationOptions, Member, Progress, Routines};
use crate::catalog::{ApplyError, Catalog};
use crate::runtime::{Watched, restart_on_panic};

const MIGRATION: &str = "intention config entry migration";
const IDENTITY: &str = "catalog identity";
const REPLICATION: &str = "config entry replication";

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

    /// Says that this server leads, and starts the routines. Before this returns, a primary gives
    /// its catalog an identity, and records the new format if it has nothing to migrate. Further calls do nothing.
    pub async fn lead(&self) {
        let term = {
            let mut current = self.term.lock();
            if current.is_some() {
                return;
            }
            Arc::clone(current.insert(Arc::new(Term::new(&self.shared))))
        };
        let election = Election { federation: self, term };
        if self.shared.primary.is_none() {
            // A failure is left for the routine to meet again.
            _ = election.term.identify(&WatchSet::new()).await;
            election.term.switch_if_nothing_is_left().await;
        }
    }

    fn start_routines(&self, term: Arc<Term>) {
        term.is_done(&WatchSet::new());
        let current = self.term.lock();
        if current.as_ref().is_some_and(|current| Arc::ptr_eq(current, &term)) {
            match term.shared.primary.clone() {
                Some(primary) => {
                    self.routines.start(REPLICATION, Arc::clone(&term).replicate_entries(primary))
                }
                None => self.routines.start(IDENTITY, Arc::clone(&term).keep_identified()),
            };
            self.routines.start(MIGRATION, keep_migrated(term));
        }
    }

    /// Says that it no longer leads, and stops the routines at whichever wait they are in.
    pub fn follow(&self) {
        let mut current = self.term.lock();
        *current = None;
        self.routines.stop_all();
        let wakes = self.shared.progress.update(|(number, progress)| {
            (*number, *progress) = (*number + 1, Progress::default());
        });
        // Watchers wake only once the lock is released, as one may call back in.
        drop(current);
        drop(wakes);
    }

    /// Gives the datacenter's servers as they are now. The format is switched only once all that
    /// are alive or failed can read it, and there is at least one.
    pub fn set_members(&self, members: &[Member]) {
        if all_are_ready(members) {
            self.shared.members_are_ready.set(true);
        }
    }

    /// Takes the [unknown primary](Progress::unknown_primary) as it now is, so that its entries and
    /// intentions replace those here, even if it has none. Returns whether there was one to accept.
    ///
    /// # Errors
    ///
    /// If the write failed.
    pub async fn accept_primary(&self) -> Result<bool, ApplyError> {
        let term = self.term.lock().clone();
        let Some((term, primary)) = term.zip(self.progress().unknown_primary) else {
            return Ok(false);
        };
        term.accept(&primary).await.map(|()| true)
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

/// It never ends, since a restore can bring the legacy format back.
async fn keep_migrated(term: Arc<Term>) {
    let migrate = || async {
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::new();
            match &term.shared.primary {
                _ if term.is_done(&watch) => _ = pace.wait(watch.changed()).await,
                None => term.migrate_in_primary().await,
                Some(primary) => term.migrate_in_secondary(primary).await,
            }
        }
    };
    restart_on_panic(term.clock().clone(), migrate, |panic| term.report_error(&panic)).await;
}

impl fmt::Debug for Federation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Federation").field(&self.progress()).finish()
    }
}
