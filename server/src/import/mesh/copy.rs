//! Brings Watchpost's entries in step with Consul's.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use axum::http::Method;
use serde_json::Value;
use watchpost::config::ConfigEntry;

use super::order::{Edit, KINDS, describe, key, load, order};
use super::read::Mesh;
use crate::import::endpoint::escape;
use crate::import::ledger::{INTENDED, confirm};
use crate::import::report::{Fate, NOT_OURS, Report, Sort};
use crate::import::rights::NOBODY;
use crate::import::state::Import;

impl Import {
    pub(in crate::import) async fn copy_mesh(&mut self, mesh: Mesh, is_on: bool) -> Result<Report> {
        let Mesh { entries, refused, mut report, .. } = mesh;
        let mut held = Vec::<ConfigEntry>::new();
        for kind in KINDS {
            held.extend(self.watchpost.read::<Vec<_>>(&format!("config/{kind}")).await?);
        }
        let edits = self.edits(&entries, &refused, &held, &mut report);
        let order = order(&held, &edits);
        for (edit, cause) in order.refused.values() {
            let what = describe(edit.entry.kind(), edit.entry.name());
            report.leave_out(
                if edit.removes { format!("the removal of {what}") } else { what },
                cause,
            );
        }

        let mut indexes =
            BTreeMap::from_iter(held.iter().map(|it| (key_of(it), it.modify_index())));
        let (before, changed) =
            (indexes.clone(), BTreeSet::from_iter(order.edits.iter().map(Edit::key)));
        let mut failed = BTreeSet::from_iter(order.refused.into_keys());
        if !self.mode.is_dry {
            failed.extend(self.write_entries(&order.edits, &mut indexes, &mut report).await?);
        }
        for edit in edits.iter().filter(|it| !failed.contains(&it.key())) {
            let fate = match edit.key() {
                _ if edit.removes => Fate::Removed,
                key if !changed.contains(&key) => Fate::Unchanged,
                key if before.contains_key(&key) => Fate::Updated,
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

    /// One for each entry that is the import's, or would be.
    fn edits(
        &mut self,
        wanted: &[ConfigEntry],
        refused: &BTreeSet<String>,
        held: &[ConfigEntry],
        report: &mut Report,
    ) -> Vec<Edit> {
        let (claims, scratch) =
            (&mut self.ledger.contents.entries, std::cell::LazyCell::new(|| load(held)));
        let by_key = BTreeMap::from_iter(held.iter().map(|it| (key_of(it), it)));
        let holds =
            |(key, entry): &(&String, &&ConfigEntry)| confirm(claims, key, entry.create_index());
        *claims =
            by_key.iter().filter(holds).map(|(key, it)| (key.clone(), it.create_index())).collect();

        let mut edits = Vec::new();
        for entry in wanted {
            let (edit, key) = (Edit::set(entry), key_of(entry));
            match by_key.get(&key).filter(|_| !claims.contains_key(&key)) {
                None => edits.push(edit),
                Some(theirs) if self.mode.adopts => {
                    claims.insert(key, theirs.create_index());
                    edits.push(edit);
                }
                Some(_) if edit.apply(&scratch).is_ok_and(|it| !it.changed) => {
                    report.count(Sort::Entries, Fate::Unchanged);
                }
                Some(_) => report.leave_out(describe(entry.kind(), entry.name()), NOT_OURS),
            }
        }
        let current = BTreeSet::from_iter(wanted.iter().map(key_of).chain(refused.iter().cloned()));
        let gone = held
            .iter()
            .rev()
            .filter(|it| claims.contains_key(&key_of(it)) && !current.contains(&key_of(it)));
        edits.extend(gone.map(Edit::remove));
        edits
    }

    /// `indexes` has each stored entry's `ModifyIndex`. Gives the keys of those that were refused.
    async fn write_entries(
        &mut self,
        edits: &[Edit],
        indexes: &mut BTreeMap<String, u64>,
        report: &mut Report,
    ) -> Result<Vec<String>> {
        let mut refused = Vec::new();
        if edits.is_empty() {
            return Ok(refused);
        }
        self.ledger.contents.entries.extend(edits.iter().map(|it| (it.key(), INTENDED)));
        self.ledger.save()?;
        let (claims, watchpost) = (&mut self.ledger.contents.entries, &self.watchpost);
        for edit in edits {
            let (key, kind, name) = (edit.key(), edit.entry.kind(), edit.entry.name());
            let (path, cas) =
                (format!("config/{kind}/{}", escape(name)), indexes.get(&key).map_or(0, |it| *it));
            let reply = match edit.removes {
                true => {
                    watchpost.send(Method::DELETE, &format!("{path}?cas={cas}"), Vec::new()).await?
                }
                false => {
                    watchpost
                        .send(
                            Method::PUT,
                            &format!("config?cas={cas}"),
                            serde_json::to_vec(&edit.entry)?,
                        )
                        .await?
                }
            };
            let cause = reply.is_refusal().then(|| reply.cause.clone());
            let has_won = cause.is_none() && reply.json::<bool>()?;
            if has_won && !edit.removes {
                let stored: ConfigEntry = watchpost.read(&path).await?;
                claims.insert(key.clone(), stored.create_index());
                indexes.insert(key, stored.modify_index());
            } else if has_won {
                indexes.remove(&key);
            } else {
                // If somebody else has just created it, it is theirs.
                claims.retain(|it, _| *it != key || cas != 0);
                ensure!(
                    cause.is_some(),
                    "{} changed in Watchpost meanwhile: try again",
                    describe(kind, name)
                );
                report.leave_out(describe(kind, name), cause.unwrap_or_default());
                refused.push(key);
            }
        }
        claims.retain(|key, _| indexes.contains_key(key));
        Ok(refused)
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

fn key_of(entry: &ConfigEntry) -> String {
    key(entry.kind(), entry.name())
}

fn decides_every_call(entry: &ConfigEntry) -> bool {
    matches!(entry, ConfigEntry::ServiceIntentions(it)
        if it.name == "*" && it.sources.iter().any(|it| it.name == "*" && it.peer.is_empty()))
}
