//! The ways in for a command: under which lock, at which index, and under which limits it is applied.

use std::convert::Infallible;

use serde::{Deserialize, Serialize};
use watchpost_store::{Snapshot, Txn};

use super::counters::last_index;
use super::dispatch::{growth, narrow, prepare};
use super::limits::Growth;
use super::{ApplyError, Catalog, CatalogView, Command, Edition, Writer, own_tables};
use crate::model::TxnResult;
use crate::runtime::BoxFuture;

/// What a command did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Applied {
    /// The catalog's last index afterwards: the command's own if it changed anything.
    pub index: u64,
    /// Whether it changed anything. If not, no index moved and nobody woke.
    pub changed: bool,
    /// For a transaction, the record of each operation but the deletes.
    pub results: Vec<TxnResult>,
}

/// Where commands are sent. A [`Catalog`] applies them at once; a replicated one would
/// [admit](Catalog::admit) them to its log, and then call [`Catalog::apply_at`] or
/// [`Catalog::replay`] on each member.
pub trait Apply: Send + Sync {
    /// Applies `command`, and returns once reads of the local catalog see it.
    ///
    /// # Errors
    ///
    /// If the command was refused, or could not be delivered.
    fn apply(&self, command: Command) -> Result<Applied, ApplyError>;

    /// As [`apply`](Self::apply), for background jobs, which share a few threads. Override it if
    /// `apply` waits for a disk or a network.
    fn apply_async(&self, command: Command) -> BoxFuture<'_, Result<Applied, ApplyError>> {
        Box::pin(async move { self.apply(command) })
    }

    /// The latest edition whose commands this can carry now. See [`Command::edition`].
    fn edition(&self) -> Edition {
        Edition::LATEST
    }
}

impl Apply for Catalog {
    fn apply(&self, command: Command) -> Result<Applied, ApplyError> {
        Catalog::apply(self, command)
    }
}

/// How a command is applied.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// `None` for the next one.
    index: Option<u64>,
    /// A command from a log meets no limit, and its index depends on nothing but the catalog's contents.
    is_new: bool,
    edition: Edition,
}

impl Terms {
    pub(super) const NEW: Self = Self { index: None, edition: Edition::LATEST, is_new: true };

    fn logged(edition: Edition) -> Self {
        Self { index: None, edition, is_new: false }
    }
}

impl Catalog {
    /// Applies a command at the next index, wholly or not at all.
    ///
    /// # Errors
    ///
    /// If the command breaks a rule, is past a [limit](Self::admit), or does not fit what the catalog holds.
    pub fn apply(&self, command: impl Into<Command>) -> Result<Applied, ApplyError> {
        self.apply_on(Terms::NEW, command.into())
    }

    /// Applies a command at an index of your choosing, such as its place in a replicated log.
    /// Catalogs that are given the same commands at the same indexes agree on everything. The
    /// lowest index is 2, so add an offset to a log that starts lower.
    ///
    /// No limit applies, so that a log always replays. Call [`admit`](Self::admit) before logging.
    ///
    /// # Errors
    ///
    /// As [`apply`](Self::apply), or if `index` is not above the
    /// [last index](crate::CatalogSnapshot::last_index), which is 1 in an empty catalog.
    pub fn apply_at(&self, index: u64, command: impl Into<Command>) -> Result<Applied, ApplyError> {
        let terms = Terms { index: Some(index), ..Terms::logged(Edition::LATEST) };
        self.apply_on(terms, command.into())
    }

    /// Checks a command against the limits on new writes, as [`apply`](Self::apply) does, and
    /// changes nothing. A replicated catalog calls this before the command enters its log.
    ///
    /// # Errors
    ///
    /// If the command is past a limit, or breaks a rule whatever the catalog holds.
    pub fn admit(&self, command: &Command) -> Result<(), ApplyError> {
        self.admit_among_others(command).map(drop)
    }

    /// As [`admit`](Self::admit), and says whether the command should enter the log alone: others
    /// that are admitted before it is applied could together pass a limit by far.
    #[doc(hidden)]
    pub fn admit_among_others(&self, command: &Command) -> Result<bool, ApplyError> {
        command.check_size()?;
        let mut command = command.clone();
        prepare(&mut command)?;
        let snapshot = self.store.read();
        narrow(snapshot.view(), &mut command);
        Ok(growth(snapshot.view(), &command)? == Growth::Multiplied)
    }

    /// Applies a logged command at the next index, with no limits, exactly as every release that
    /// knows `edition` does.
    ///
    /// # Errors
    ///
    /// If the command breaks a rule, or does not fit what the catalog holds.
    pub fn replay(&self, edition: Edition, command: Command) -> Result<Applied, ApplyError> {
        self.apply_on(Terms::logged(edition), command)
    }

    pub(crate) fn apply_if<E>(
        &self,
        command: Command,
        allow: impl FnOnce(CatalogView<'_, '_>, &Command) -> Result<(), E>,
    ) -> Result<Result<Applied, ApplyError>, E> {
        self.apply_on_if(Terms::NEW, command, allow)
    }

    pub(crate) fn replay_if<E>(
        &self,
        edition: Edition,
        command: Command,
        allow: impl FnOnce(CatalogView<'_, '_>, &Command) -> Result<(), E>,
    ) -> Result<Result<Applied, ApplyError>, E> {
        self.apply_on_if(Terms::logged(edition), command, allow)
    }

    fn apply_on(&self, terms: Terms, command: Command) -> Result<Applied, ApplyError> {
        let Ok(outcome) = self.apply_on_if(terms, command, |_, _| Ok::<(), Infallible>(()));
        outcome
    }

    /// `allow` sees the catalog exactly as the command will find it, and may keep the command out.
    /// It is given the command [normalized](Command::normalize).
    fn apply_on_if<E>(
        &self,
        terms: Terms,
        mut command: Command,
        allow: impl FnOnce(CatalogView<'_, '_>, &Command) -> Result<(), E>,
    ) -> Result<Result<Applied, ApplyError>, E> {
        // First, since filling in defaults copies the node's names into every check.
        if terms.is_new
            && let Err(refusal) = command.check_size()
        {
            return Ok(Err(refusal));
        }
        let prepared = prepare(&mut command);
        let txn = self.store.write();
        // A caller who is kept out is told that, and not what else is wrong with the command.
        allow(CatalogView::new(txn.view()), &command)?;
        Ok(prepared.and_then(|()| self.apply_and_commit(txn, terms, command)))
    }

    fn apply_and_commit(
        &self,
        txn: Txn<'_>,
        terms: Terms,
        mut command: Command,
    ) -> Result<Applied, ApplyError> {
        narrow(txn.view(), &mut command);
        if terms.is_new {
            growth(txn.view(), &command)?;
        }
        let (txn, outcome) = self.apply_prepared(txn, self.store.read(), terms, command);
        let applied = outcome?;
        if applied.changed {
            own_tables::commit(self, txn, true);
        }
        Ok(applied)
    }

    /// Gives the transaction back, which after an error may hold part of the command's writes.
    pub(super) fn apply_prepared<'a>(
        &'a self,
        txn: Txn<'a>,
        before: Snapshot,
        terms: Terms,
        command: Command,
    ) -> (Txn<'a>, Result<Applied, ApplyError>) {
        let last = last_index(txn.view());
        let next = if terms.is_new { self.unused_index(last) } else { last.saturating_add(1) };
        let index = terms.index.unwrap_or(next);
        if index <= last {
            return (txn, Err(ApplyError::IndexNotAhead { index, last }));
        }
        let mut writer = Writer::new(txn, before, index, terms.edition, &self.sharing);
        let outcome = writer.run(command).map(|results| {
            let changed = writer.changed;
            Applied { index: if changed { index } else { last }, changed, results }
        });
        (writer.txn, outcome)
    }
}
