//! What a leader's routines have in common: how they write, and how they report.

use std::fmt;
use std::sync::Arc;

use futures_lite::future::yield_now;
use watchpost_store::WatchSet;

use super::options::Primary;
use super::{Progress, Stage};
use crate::catalog::{Apply, ApplyError, Catalog, Command};
use crate::datacenters::Replica;
use crate::runtime::{Clock, SourceError, Watched};

pub(super) struct Shared {
    pub(super) catalog: Catalog,
    pub(super) apply: Arc<dyn Apply>,
    pub(super) primary: Option<Primary>,
    /// Once true, it stays so.
    pub(super) members_are_ready: Watched<bool>,
    /// With the number of the term that may write to it.
    pub(super) progress: Watched<(u64, Progress)>,
}

/// The local entries, at `local_index`, were found equal to the primary's at `primary_index`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Replicated {
    pub(super) primary_index: u64,
    pub(super) local_index: u64,
    /// Whether that took in the primary's `service-intentions`.
    pub(super) has_intentions: bool,
}

/// The primary's last word on one of its tables.
pub(super) type Heard<T> = Watched<Option<Result<Arc<Replica<T>>, SourceError>>>;

/// One spell of leadership. A routine of an earlier one may still be ending, and is not heard.
pub(super) struct Term {
    pub(super) shared: Arc<Shared>,
    number: u64,
    pub(super) replicated: Watched<Option<Replicated>>,
    /// An operator has accepted a primary that has no identity to record, and it is yet to be copied.
    pub(super) accepts_unnamed: Watched<bool>,
}

impl Term {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        let number = shared.progress.peek().0;
        let (replicated, accepts_unnamed) = Default::default();
        Self { shared: Arc::clone(shared), number, replicated, accepts_unnamed }
    }

    pub(super) fn clock(&self) -> &Clock {
        self.shared.catalog.clock()
    }

    pub(super) async fn write(&self, command: impl Into<Command>) -> Result<(), ApplyError> {
        self.shared.apply.apply_async(command.into()).await.map(drop)
    }

    pub(super) async fn write_all(&self, commands: Vec<Command>) -> Result<(), ApplyError> {
        for command in commands {
            self.write(command).await?;
            yield_now().await;
        }
        Ok(())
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
        match outcome {
            Ok(_) => self.report(|progress| progress.last_error = None),
            Err(error) => self.report_error(error),
        }
    }

    pub(super) fn report_error(&self, error: &dyn fmt::Display) {
        let cause = error.to_string();
        tracing::error!(?cause, "intentions could not be migrated, and will be tried again");
        self.report(|progress| progress.last_error = Some(cause));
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
}
