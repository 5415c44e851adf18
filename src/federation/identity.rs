//! Keeps a primary that has lost its state from emptying its secondaries.

use std::collections::HashSet;
use std::sync::Arc;

use watchpost_store::{Pace, WatchSet};

use super::UnknownPrimary;
use super::retry::Retry;
use super::term::Term;
use crate::catalog::{ApplyError, CatalogView, Command, IntentionFormat};
use crate::datacenters::Replica;
use crate::model::config::{ConfigEntry, ConfigKind};
use crate::model::folded;
use crate::runtime::{random_uuid, restart_on_panic};

/// In a secondary's system metadata, the identity of the primary that its data came from.
const FOLLOWED: &str = "primary-identity";
/// The index of a table that has never been written.
const UNWRITTEN: u64 = 1;

pub(super) enum Verdict {
    Copy,
    /// Copy once this has recorded the primary's identity.
    Adopt(Command),
    Hold(UnknownPrimary),
}

fn has_copies(local: CatalogView<'_, '_>) -> bool {
    let entries = local.all_config_entries().value;
    entries.iter().any(|it| it.kind().is_replicated())
        || !local.legacy_intentions().value.is_empty()
}

/// With no identity on record, the rows are the only evidence.
pub(super) fn looks_unrelated(primary: &Replica<ConfigEntry>, local: CatalogView<'_, '_>) -> bool {
    if primary.format == IntentionFormat::Legacy {
        return false;
    }
    // This is asked at its every change, so only a table that was never written tells anything.
    if primary.identity.is_none() {
        return primary.index <= UNWRITTEN && primary.rows.is_empty() && has_copies(local);
    }
    let theirs = primary.rows.iter().filter(|it| it.kind() == ConfigKind::ServiceIntentions);
    let theirs: HashSet<_> = theirs.map(|it| folded(it.name())).collect();
    match &*local.intentions().value {
        [] => primary.rows.is_empty() && has_copies(local),
        ours => !ours.iter().any(|it| theirs.contains(&folded(&it.destination_name))),
    }
}

fn record(identity: Option<&String>) -> Command {
    match identity {
        Some(identity) => Command::set_system_metadata(FOLLOWED, identity),
        None => Command::delete_system_metadata(FOLLOWED),
    }
}

impl Term {
    /// `watch` fires when the verdict may differ.
    pub(super) fn judge<T>(
        &self,
        primary: &Replica<T>,
        local: CatalogView<'_, '_>,
        looks_unrelated: impl FnOnce() -> bool,
        watch: &WatchSet,
    ) -> Verdict {
        let followed = local.system_metadata(FOLLOWED).value.map(|it| it.value.clone());
        let offered = primary.identity.clone();
        let is_accepted = offered.is_none() && self.accepts_unnamed.read(watch);
        let is_doubtful = match &followed {
            Some(_) => followed != offered && has_copies(local),
            None => !is_accepted && looks_unrelated(),
        };
        if is_doubtful {
            Verdict::Hold(UnknownPrimary { followed, offered })
        } else if followed == offered {
            Verdict::Copy
        } else {
            Verdict::Adopt(record(offered.as_ref()))
        }
    }

    pub(super) async fn accept(&self, primary: &UnknownPrimary) -> Result<(), ApplyError> {
        self.accepts_unnamed.set(primary.offered.is_none());
        self.write(record(primary.offered.as_ref())).await?;
        tracing::info!(identity = ?primary.offered, "the primary was accepted");
        Ok(())
    }

    /// In the primary, gives the catalog an identity unless it has one.
    pub(super) async fn identify(&self, watch: &WatchSet) -> Result<(), ApplyError> {
        if self.shared.catalog.read().watching(watch).identity().value.is_some() {
            return Ok(());
        }
        let identity = random_uuid().map_err(|error| ApplyError::Unavailable(error.to_string()))?;
        self.write(Command::set_system_metadata(CatalogView::IDENTITY_KEY, identity)).await
    }

    pub(super) async fn keep_identified(self: Arc<Self>) {
        restart_on_panic(self.clock().clone(), || self.stay_identified(), drop).await;
    }

    /// A restore can take the identity away.
    async fn stay_identified(&self) {
        let mut retry = Retry::REPLICATION;
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::new();
            let outcome = self.identify(&watch).await;
            retry.after(&outcome, self.clock()).elapsed().await;
            match outcome {
                Ok(()) => _ = pace.wait(watch.changed()).await,
                Err(error) => tracing::warn!(%error, "the catalog could not be given an identity"),
            }
        }
    }
}
