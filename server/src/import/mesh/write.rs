//! Writes entries one by one, each by check-and-set, and claims them as it goes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use axum::http::Method;
use watchpost::config::ConfigEntry;

use super::order::{Edit, describe, key_of, load};
use super::plan::{contents, intentions};
use crate::import::claims::Claims;
use crate::import::endpoint::{Endpoint, Reply, escape};
use crate::import::report::Report;
use crate::import::state::Import;

impl Import {
    /// `others` are the keys of intentions that are not the import's. Gives the keys of the entries
    /// that were refused.
    pub(super) async fn write_entries(
        &mut self,
        held: &[ConfigEntry],
        edits: &[Edit],
        others: &BTreeSet<String>,
        report: &mut Report,
    ) -> Result<Vec<String>> {
        let mut refused = Vec::new();
        if edits.is_empty() {
            return Ok(refused);
        }
        // The ledger stays as for a crash, unless every write that is sent gets its answer.
        let mut claims = self.ledger.contents.entries.clone();
        intend(held, edits, others, &mut self.ledger.contents.entries);
        self.ledger.save()?;
        let mut stored =
            BTreeMap::from_iter(held.iter().map(|it| (key_of(it), (it, it.modify_index()))));
        for edit in edits {
            let (key, what) = (edit.key(), describe(edit.entry.kind(), edit.entry.name()));
            let reply = send(&self.watchpost, edit, stored.get(&key).map_or(0, |it| it.1)).await?;
            if reply.is_refusal() {
                report.leave_out(what, reply.cause);
                refused.push(key);
                continue;
            }
            let index = reply.index;
            if !reply.json::<bool>()? {
                self.ledger.contents.entries = claims;
                bail!("{what} changed in Watchpost meanwhile: try again");
            }
            let created = claims.create_index(&key).unwrap_or(index);
            if let Some((old, _)) = stored.remove(&key) {
                intentions(old).for_each(|(key, _)| claims.release(&key));
                claims.release(&key);
            }
            if !edit.removes {
                let ours = intentions(&edit.entry).map(|it| it.0).filter(|it| !others.contains(it));
                ours.chain([key.clone()]).for_each(|key| claims.claim(key, created));
                stored.insert(key, (&edit.entry, index));
            }
        }
        self.ledger.contents.entries = claims;
        self.ledger.save()?;
        Ok(refused)
    }
}

/// Makes `claims` right however many of the edits are made.
fn intend(held: &[ConfigEntry], edits: &[Edit], others: &BTreeSet<String>, claims: &mut Claims) {
    let (scratch, mut coming) = (load(held), BTreeSet::new());
    for entry in edits.iter().filter_map(|edit| edit.stored_in(&scratch)) {
        claims.intend(&key_of(&entry), &contents(&entry));
        for (key, source) in intentions(&entry).filter(|(key, _)| !others.contains(key)) {
            claims.intend(&key, source);
            coming.insert(key);
        }
    }
    // An intention has no index of its own, so its claim would also hold for a later one of its name.
    let edited = BTreeSet::from_iter(edits.iter().map(Edit::key));
    let present = held.iter().filter(|it| edited.contains(&key_of(it))).flat_map(intentions);
    for (key, source) in present.filter(|(key, _)| !coming.contains(key) && !others.contains(key)) {
        claims.release(&key);
        claims.intend(&key, source);
    }
}

async fn send(watchpost: &Endpoint, edit: &Edit, cas: u64) -> Result<Reply> {
    let Edit { entry, removes } = edit;
    if *removes {
        let path = format!("config/{}/{}?cas={cas}", entry.kind(), escape(entry.name()));
        watchpost.send(Method::DELETE, &path, Vec::new()).await
    } else {
        watchpost.send(Method::PUT, &format!("config?cas={cas}"), serde_json::to_vec(entry)?).await
    }
}
