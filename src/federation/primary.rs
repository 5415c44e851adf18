//! The migration in the primary datacenter: wait, convert, write the entries, switch.

use std::time::Duration;

use futures_lite::future::yield_now;
use watchpost_store::{Pace, WatchSet};

use super::Stage;
use super::convert::{Converted, convert};
use super::diff::entry_edits;
use super::retry::{Rate, Retry};
use super::term::Term;
use crate::catalog::{ApplyError, CatalogView, EntryEdit, FederationOp, IntentionFormat};
use crate::model::config::ConfigKind;

const ENTRY_WRITES: Rate = Rate::new(Duration::from_millis(10), 100);

/// What remains to be done, as a function of the catalog alone.
#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    /// They also remove what an earlier leader wrote for rows that have gone since.
    pub(super) edits: Vec<EntryEdit>,
    pub(super) left_out: Vec<String>,
    /// Right only if there are no edits, and refused if either table changes first.
    pub(super) switch: FederationOp,
}

pub(super) fn plan(view: CatalogView<'_, '_>) -> Result<Plan, ApplyError> {
    let (legacy_index, entries_index) = view.intention_indexes();
    let switch = FederationOp::Switch { legacy_index: Some(legacy_index), entries_index };
    if view.intention_format().value != IntentionFormat::Legacy {
        return Ok(Plan { edits: Vec::new(), left_out: Vec::new(), switch });
    }
    let Converted { entries, left_out } = convert(view.legacy_intentions().value)?;
    let edits = entry_edits(view.config_entries(ConfigKind::ServiceIntentions).value, entries);
    Ok(Plan { edits, left_out, switch })
}

impl Term {
    /// A failure is left for the routine to meet again, and report.
    pub(super) async fn switch_if_nothing_is_left(&self) {
        let snapshot = self.shared.catalog.read();
        if self.shared.members_are_ready.peek()
            && !snapshot.view().has_switched()
            && snapshot.view().legacy_intentions().value.is_empty()
            && let Ok(Plan { edits, switch, .. }) = plan(snapshot.view())
            && edits.is_empty()
        {
            _ = self.write(switch).await;
        }
    }

    pub(super) async fn migrate_in_primary(&self) {
        let mut retry = Retry::MIGRATION;
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::named("intention migration");
            if self.is_done(&watch) {
                return;
            }
            if !self.shared.members_are_ready.read(&watch) {
                self.enter(Stage::WaitingForServers);
                pace.wait(watch.changed()).await;
                continue;
            }
            retry.rounds.turn(self.clock()).await;
            let outcome = self.advance().await;
            let pause = retry.after(&outcome, self.clock());
            self.report_outcome(&outcome);
            pause.elapsed().await;
        }
    }

    /// Writes the entries that are missing, and switches if none is missing then.
    async fn advance(&self) -> Result<(), ApplyError> {
        self.enter(Stage::WritingEntries);
        let edits = plan(self.shared.catalog.read().view())?.edits;
        let mut writes = ENTRY_WRITES;
        for (left, edit) in (1..=edits.len()).rev().zip(edits) {
            self.report(|progress| progress.entries_to_write = left);
            writes.turn(self.clock()).await;
            self.write(FederationOp::Stage(edit)).await?;
            yield_now().await;
        }
        let Plan { edits, left_out, switch } = plan(self.shared.catalog.read().view())?;
        self.report(|it| (it.entries_to_write, it.left_out) = (edits.len(), left_out.clone()));
        if edits.is_empty() {
            self.enter(Stage::CleaningUp);
            self.write(switch).await?;
            tracing::info!("intentions are now config entries");
            for id in left_out {
                tracing::warn!(?id, "a legacy intention that could decide no call was left out");
            }
        }
        Ok(())
    }
}
