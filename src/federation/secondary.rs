//! The migration in a secondary datacenter: copy the legacy table, wait for the primary, wait for
//! its entries, switch.

use std::sync::Arc;

use futures_lite::future::or;
use watchpost_store::{Pace, WatchSet};

use super::Stage;
use super::diff::legacy_commands;
use super::identity::Verdict;
use super::options::Primary;
use super::retry::Retry;
use super::term::{Heard, Replicated, Term};
use crate::catalog::{
    ApplyError, CatalogView, Command, FederationOp, IntentionFormat, prepare_row,
};
use crate::datacenters::Replica;
use crate::model::config::{ConfigKind, Intention};
use crate::runtime::{SourceError, follow};

/// The stage that a secondary is at, and what it has to write there. With nothing to write, it
/// waits.
pub(super) fn next_step(
    local: CatalogView<'_, '_>,
    members_are_ready: bool,
    primary: Option<&Replica<Intention>>,
    replicated: Option<Replicated>,
) -> Result<(Stage, Vec<Command>), ApplyError> {
    // If the entries have changed since, replication is about to look at them again.
    let replicated = replicated.filter(|it| it.local_index == local.intention_indexes().1);
    let copying =
        if members_are_ready { Stage::WaitingForPrimary } else { Stage::ReplicatingLegacy };
    let Some(primary) = primary else { return Ok((copying, Vec::new())) };
    // Only the format says that the primary has switched. An empty table does not.
    if primary.format == IntentionFormat::Legacy {
        return Ok((copying, copy_rows(local, primary.rows.clone(), replicated)?));
    }
    let caught_up = replicated.filter(|it| it.has_intentions && it.primary_index >= primary.index);
    Ok(match caught_up {
        _ if !members_are_ready => (Stage::WaitingForServers, Vec::new()),
        Some(Replicated { local_index, .. }) => {
            let switch = FederationOp::Switch { legacy_index: None, entries_index: local_index };
            (Stage::CleaningUp, vec![switch.into()])
        }
        None => (Stage::WaitingForEntries, Vec::new()),
    })
}

/// The commands that put the local catalog in the legacy format, with these rows.
fn copy_rows(
    local: CatalogView<'_, '_>,
    mut rows: Vec<Intention>,
    replicated: Option<Replicated>,
) -> Result<Vec<Command>, ApplyError> {
    rows.iter_mut().try_for_each(prepare_row)?;
    let mut commands = legacy_commands(&local.legacy_intentions().value, &rows);
    if local.intention_format().value == IntentionFormat::Legacy {
        return Ok(commands);
    }
    if local.config_entries(ConfigKind::ServiceIntentions).value.is_empty() {
        // The first write enters the format, and is refused if entries have arrived before it.
        if commands.is_empty() {
            commands.push(Command::legacy_intentions(Vec::new()));
        }
        return Ok(commands);
    }
    // The entries may be the primary's, from a switch that is newer than these rows.
    let Some(own) = replicated.filter(|it| !it.has_intentions) else { return Ok(Vec::new()) };
    commands.insert(0, FederationOp::EnterLegacy { entries_index: own.local_index }.into());
    Ok(commands)
}

impl Term {
    pub(super) async fn migrate_in_secondary(&self, primary: &Primary) {
        let (heard, Primary { name, datacenters }) = (Heard::default(), primary);
        let open = || datacenters.legacy_intentions(name);
        let listen = follow(open, self.clock().clone(), |it| heard.set(Some(it.map(Arc::new))));
        or(self.follow_primary(&heard), listen).await;
    }

    async fn follow_primary(&self, heard: &Heard<Intention>) {
        let mut retry = Retry::MIGRATION;
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::named("intention migration");
            if self.is_done(&watch) {
                return;
            }
            let (stage, commands) = self.look_at_primary(heard, &watch).unwrap_or_default();
            if commands.is_empty() {
                pace.wait(watch.changed()).await;
            } else if stage == Stage::CleaningUp || retry.may_write(self.clock()).await {
                let outcome = self.write_all(commands).await;
                let pause = retry.after(&outcome, self.clock());
                self.report_outcome(&outcome);
                pause.elapsed().await;
            }
        }
    }

    /// Enters the next stage, and gives what there is to write. If that is nothing, it reports why.
    fn look_at_primary(
        &self,
        heard: &Heard<Intention>,
        watch: &WatchSet,
    ) -> Option<(Stage, Vec<Command>)> {
        let mut primary = heard.read(watch);
        let snapshot = self.shared.catalog.read();
        let local = snapshot.watching(watch);
        // Replication reports an unknown primary, and records a new one's identity.
        if let Some(Ok(table)) = &primary {
            match self.judge(table, local, || false, watch) {
                Verdict::Copy => {}
                // It has no rows to copy, and the switch waits for replication anyway.
                Verdict::Adopt(_) if table.format != IntentionFormat::Legacy => {}
                Verdict::Adopt(_) => primary = None,
                Verdict::Hold(unknown) => primary = Some(Err(SourceError::new(unknown))),
            }
        }
        let table = primary.as_ref().and_then(|reply| reply.as_deref().ok());
        let members_are_ready = self.shared.members_are_ready.read(watch);
        let step = next_step(local, members_are_ready, table, self.replicated.read(watch));
        // A bad row stays bad until the primary says something else.
        let (stage, commands) = step.inspect_err(|bad_row| self.report_error(bad_row)).ok()?;
        self.enter(stage);
        if commands.is_empty() {
            self.report_outcome(&primary.transpose());
        }
        Some((stage, commands))
    }
}
