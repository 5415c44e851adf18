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
        intend(held, edits, others, &mut self.ledger.contents.entries);
        self.ledger.save()?;
        let claims = &mut self.ledger.contents.entries;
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
                claims.forget_intended();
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
        claims.forget_intended();
        Ok(refused)
    }
}

fn intend(held: &[ConfigEntry], edits: &[Edit], others: &BTreeSet<String>, claims: &mut Claims) {
    let scratch = load(held);
    for entry in edits.iter().filter_map(|edit| edit.stored_in(&scratch)) {
        claims.intend(&key_of(&entry), &contents(&entry));
        for (key, source) in intentions(&entry).filter(|(key, _)| !others.contains(key)) {
            claims.intend(&key, source);
        }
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
