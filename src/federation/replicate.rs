//! Keeps a secondary's config entries equal to the primary's.

use std::sync::Arc;

use futures_lite::future::or;
use watchpost_store::{Pace, WatchSet};

use super::UnknownPrimary;
use super::diff::{batches, edit_size, entry_edits};
use super::identity::{Verdict, looks_unrelated};
use super::options::Primary;
use super::retry::Retry;
use super::term::{Heard, Replicated, Term};
use crate::catalog::{
    CatalogView, Command, EntryEdit, FederationOp, IntentionFormat, prepare_edit,
};
use crate::datacenters::Replica;
use crate::model::config::{ConfigEntry, ConfigKind};
use crate::runtime::{SourceError, follow, restart_on_panic};

/// The commands that bring the local entries to the primary's, and why any entry is passed over.
pub(super) fn commands(
    local: CatalogView<'_, '_>,
    primary: &Replica<ConfigEntry>,
) -> (Vec<Command>, Vec<String>) {
    let is_replicated = |entry: &ConfigEntry| match entry.kind() {
        // Before the primary's switch they are unfinished work.
        ConfigKind::ServiceIntentions => primary.format == IntentionFormat::ConfigEntry,
        kind => kind.is_replicated(),
    };
    let [stored, wanted] = [local.all_config_entries().value, primary.rows.clone()]
        .map(|entries| Vec::from_iter(entries.into_iter().filter(is_replicated)));
    let (mut edits, mut faults) = (entry_edits(stored, wanted), Vec::new());
    edits.retain_mut(|edit| prepare_edit(edit).map_err(|it| faults.push(it.to_string())).is_ok());
    // Another release may normalise differently, and its entry would be written for ever.
    edits.retain(|edit| match edit {
        EntryEdit::Put(it) => local.config_entry(it.kind(), it.name()).value.as_ref() != Some(it),
        EntryEdit::Delete(..) => true,
    });
    let batches = batches(edits, edit_size).into_iter();
    (batches.map(|batch| FederationOp::Replicate(batch).into()).collect(), faults)
}

impl Term {
    pub(super) async fn replicate_entries(self: Arc<Self>, Primary { name, datacenters }: Primary) {
        let heard = Heard::default();
        let open = || datacenters.config_entries(&name);
        let listen = follow(open, self.clock().clone(), |it| heard.set(Some(it.map(Arc::new))));
        let report = |panic: SourceError| self.report_replication(None, Some(panic.to_string()));
        let copy = restart_on_panic(self.clock().clone(), || self.keep_equal(&heard), report);
        or(copy, listen).await;
    }

    /// It watches the local entries too, so a restore or a stray write is mended.
    async fn keep_equal(&self, heard: &Heard<ConfigEntry>) {
        let mut retry = Retry::REPLICATION;
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::named("replication");
            let commands = self.look_for_differences(heard, &watch);
            if commands.is_empty() {
                pace.wait(watch.changed()).await;
            } else if retry.may_write(self.clock()).await {
                let outcome = self.write_all(commands).await;
                let pause = retry.after(&outcome, self.clock());
                if let Err(error) = outcome {
                    self.report_replication(None, Some(error.to_string()));
                }
                pause.elapsed().await;
            }
        }
    }

    /// What there is to write. If that is nothing, it reports why.
    fn look_for_differences(&self, heard: &Heard<ConfigEntry>, watch: &WatchSet) -> Vec<Command> {
        let primary = match heard.read(watch) {
            Some(Ok(primary)) => primary,
            silence => {
                let cause = silence.and_then(Result::err).map(|it| it.to_string());
                self.report_replication(None, cause);
                return Vec::new();
            }
        };
        let snapshot = self.shared.catalog.read();
        let local = snapshot.watching(watch);
        let record = match self.judge(&primary, local, || looks_unrelated(&primary, local), watch) {
            Verdict::Copy => None,
            Verdict::Adopt(record) => Some(record),
            Verdict::Hold(unknown) => {
                self.report_unknown(unknown);
                return Vec::new();
            }
        };
        let (copy, faults) = commands(local, &primary);
        if record.is_none() && copy.is_empty() {
            if snapshot.view().legacy_intentions().value.is_empty() {
                self.accepts_unnamed.set(false);
            }
            let equal = Replicated {
                primary_index: primary.index,
                local_index: snapshot.view().intention_indexes().1,
                has_intentions: primary.format == IntentionFormat::ConfigEntry,
            };
            let fault = (!faults.is_empty()).then(|| faults.join("; "));
            self.report_replication(fault.is_none().then_some(equal), fault);
        }
        record.into_iter().chain(copy).collect()
    }

    fn report_replication(&self, replicated: Option<Replicated>, cause: Option<String>) {
        if let Some(cause) = &cause {
            tracing::warn!(?cause, "config entries could not be replicated");
        }
        self.replicated.set(replicated);
        self.report(|progress| {
            progress.replicated_index = replicated.map_or(0, |it| it.primary_index);
            progress.replication_error = cause;
            progress.unknown_primary = None;
        });
    }

    fn report_unknown(&self, unknown: UnknownPrimary) {
        self.replicated.set(None);
        self.report(|progress| {
            if progress.unknown_primary.as_ref() != Some(&unknown) {
                tracing::error!("{unknown}");
            }
            (progress.replicated_index, progress.replication_error) =
                (0, Some(unknown.to_string()));
            progress.unknown_primary = Some(unknown);
        });
    }
}
