//! Brings Watchpost's entries in step with Consul's.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;
use watchpost::config::ConfigEntry;

use super::order::{Edit, KINDS, describe, key_of, order};
use super::plan::{Plan, plan};
use super::read::Mesh;
use crate::import::report::{Fate, Report, Sort};
use crate::import::rights::NOBODY;
use crate::import::state::Import;

impl Import {
    pub(in crate::import) async fn copy_mesh(
        &mut self,
        mut mesh: Mesh,
        is_on: bool,
    ) -> Result<Report> {
        let mut held = Vec::<ConfigEntry>::new();
        for kind in KINDS {
            held.extend(self.watchpost.read::<Vec<_>>(&format!("config/{kind}")).await?);
        }
        let claims = &mut self.ledger.contents.entries;
        let Plan { edits, others } = plan(&mut mesh, &held, claims, self.mode.adopts);
        let Mesh { entries, mut report, .. } = mesh;
        let order = order(&held, &edits);
        for (edit, cause) in order.refused.values() {
            let what = describe(edit.entry.kind(), edit.entry.name());
            report.leave_out(
                if edit.removes { format!("the removal of {what}") } else { what },
                cause,
            );
        }

        let before = BTreeSet::from_iter(held.iter().map(key_of));
        let changed = BTreeSet::from_iter(order.edits.iter().map(Edit::key));
        let mut failed = BTreeSet::from_iter(order.refused.into_keys());
        if !self.mode.is_dry {
            failed.extend(self.write_entries(&held, &order.edits, &others, &mut report).await?);
        }
        for edit in edits.iter().filter(|it| !failed.contains(&it.key())) {
            let fate = match edit.key() {
                _ if edit.removes => Fate::Removed,
                key if !changed.contains(&key) => Fate::Unchanged,
                key if before.contains(&key) => Fate::Updated,
                _ => Fate::Created,
            };
            report.count(Sort::Entries, fate);
            if self.mode.is_dry && fate != Fate::Unchanged {
                let what = describe(edit.entry.kind(), edit.entry.name());
                report.planned.push(format!("{} {what}", fate.verb()));
            }
        }
        if is_on && !entries.iter().any(decides_every_call) {
            self.compare_defaults(&mut report).await?;
        }
        Ok(report)
    }

    /// What a call gets when no intention covers it follows from each side's tokens.
    async fn compare_defaults(&self, report: &mut Report) -> Result<()> {
        let path = format!("connect/intentions/check?source={NOBODY}&destination={NOBODY}");
        let (theirs, ours): (Value, Value) =
            (self.consul.read(&path).await?, self.watchpost.read(&path).await?);
        if theirs["Allowed"] != ours["Allowed"] {
            let (verb, action) =
                if theirs["Allowed"] == true { ("allows", "allow") } else { ("denies", "deny") };
            report.leave_out(
                "the default for calls that no intention covers",
                format_args!("Consul {verb} them and Watchpost does not; add an intention from \"*\" to \"*\" with the action {action:?}"),
            );
        }
        Ok(())
    }
}

fn decides_every_call(entry: &ConfigEntry) -> bool {
    matches!(entry, ConfigEntry::ServiceIntentions(it)
        if it.name == "*" && it.sources.iter().any(|it| it.name == "*" && it.peer.is_empty()))
}
