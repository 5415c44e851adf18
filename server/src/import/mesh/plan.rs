//! Which entries to write and to remove, without touching what is somebody else's.
//!
//! Intentions are written one by one, so in an entry that the import brought each has its own owner.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use watchpost::Catalog;
use watchpost::config::{ConfigEntry, IntentionSource};
use watchpost::unstable::folded;

use super::order::{Edit, describe, key_of, load};
use super::read::Mesh;
use crate::import::claims::Claims;
use crate::import::endpoint::escape;
use crate::import::report::{Fate, NOT_OURS, Report, Sort};

const GOES: &str = "Consul lacks it, so adopting its entry removes it";
const IS_ADDED: &str = "Consul lacks it, and it stays because somebody else added it";
const IS_SHARED: &str =
    "Consul no longer has it, but it stays for the intentions that others added";

#[derive(Default)]
pub struct Plan {
    /// One for each entry that is the import's, or would be.
    pub edits: Vec<Edit>,
    /// The keys of the intentions in those that are not.
    pub others: BTreeSet<String>,
}

/// It leaves in `claims` only those that still hold, and those that are adopted.
pub fn plan(mesh: &mut Mesh, held: &[ConfigEntry], claims: &mut Claims, adopts: bool) -> Plan {
    let Mesh { entries: wanted, refused, report, .. } = mesh;
    *claims = held.iter().flat_map(|entry| confirmed(entry, claims)).collect();
    let by_key = BTreeMap::from_iter(held.iter().map(|it| (key_of(it), it)));
    let (mut plan, scratch) = (Plan::default(), LazyCell::new(|| load(held)));
    for entry in &*wanted {
        let key = key_of(entry);
        let Some(&stored) = by_key.get(&key) else {
            plan.edits.push(Edit::set(entry));
            continue;
        };
        if adopts {
            adopt(entry, stored, claims, report);
        }
        if claims.create_index(&key).is_some() {
            let others = plan.others_in(stored, claims);
            let entry = match others.is_empty() {
                true => entry.clone(),
                false => merged(entry, others, &scratch, report),
            };
            plan.edits.push(Edit::set(&entry));
        } else if Edit::set(entry).apply(&scratch).is_ok_and(|it| !it.changed) {
            report.count(Sort::Entries, Fate::Unchanged);
        } else {
            report.leave_out(describe(entry.kind(), entry.name()), NOT_OURS);
        }
    }
    let current = BTreeSet::from_iter(wanted.iter().map(key_of).chain(refused.iter().cloned()));
    let is_gone = |key: String| claims.create_index(&key).is_some() && !current.contains(&key);
    for entry in held.iter().rev().filter(|it| is_gone(key_of(it))) {
        let others = plan.others_in(entry, claims);
        if others.is_empty() {
            plan.edits.push(Edit::remove(entry));
        } else {
            report.note(describe(entry.kind(), entry.name()), IS_SHARED);
            plan.edits.push(Edit::set(&with_intentions(entry, others.into_values())));
        }
    }
    plan
}

type Intentions<'e> = BTreeMap<String, &'e IntentionSource>;

impl Plan {
    fn others_in<'e>(&mut self, stored: &'e ConfigEntry, claims: &Claims) -> Intentions<'e> {
        let unclaimed = intentions(stored).filter(|(key, _)| claims.create_index(key).is_none());
        let others = Intentions::from_iter(unclaimed);
        self.others.extend(others.keys().cloned());
        others
    }
}

/// The claims that hold for a stored entry and its intentions.
fn confirmed(entry: &ConfigEntry, claims: &Claims) -> Vec<(String, u64)> {
    let (key, created) = (key_of(entry), entry.create_index());
    let ours = intentions(entry).filter(|(key, source)| claims.holds(key, created, || source));
    let ours = Vec::from_iter(ours.map(|it| it.0));
    // Without its intentions, an entry of them is little more than a name.
    let is_all_others = ours.is_empty() && intentions(entry).next().is_some();
    let holds = claims.create_index(&key) == Some(created)
        || !is_all_others && claims.holds(&key, created, || contents(entry));
    ours.into_iter().chain([key]).filter(|_| holds).map(|key| (key, created)).collect()
}

/// Somebody else's entry is replaced whole. In the import's own, only what both sides have is.
fn adopt(wanted: &ConfigEntry, stored: &ConfigEntry, claims: &mut Claims, report: &mut Report) {
    let (key, in_consul) = (key_of(stored), Intentions::from_iter(intentions(wanted)));
    let is_own = claims.create_index(&key).is_some();
    for (key, source) in
        intentions(stored).filter(|(key, _)| !is_own || in_consul.contains_key(key))
    {
        if !in_consul.contains_key(&key) {
            report.note(describe_intention(stored, source), GOES);
        }
        claims.claim(key, stored.create_index());
    }
    claims.claim(key, stored.create_index());
}

fn describe_intention(entry: &ConfigEntry, source: &IntentionSource) -> String {
    format!("the intention from {:?} to {:?}", source.name, entry.name())
}

fn merged(
    wanted: &ConfigEntry,
    others: Intentions<'_>,
    scratch: &Catalog,
    report: &mut Report,
) -> ConfigEntry {
    let normal = Edit::set(wanted).stored_in(scratch);
    let in_consul = Intentions::from_iter(intentions(normal.as_ref().unwrap_or(wanted)));
    for (key, theirs) in &others {
        let what = describe_intention(wanted, theirs);
        match in_consul.get(key) {
            None => report.note(what, IS_ADDED),
            Some(source) if source != theirs => report.leave_out(what, NOT_OURS),
            Some(_) => {}
        }
    }
    let ours = intentions(wanted).filter(|(key, _)| !others.contains_key(key));
    with_intentions(wanted, ours.map(|it| it.1).chain(others.values().copied()))
}

fn with_intentions<'s>(
    entry: &ConfigEntry,
    sources: impl Iterator<Item = &'s IntentionSource>,
) -> ConfigEntry {
    let mut entry = entry.clone();
    if let ConfigEntry::ServiceIntentions(it) = &mut entry {
        Arc::make_mut(it).sources = sources.cloned().collect();
    }
    entry
}

/// Each after the key of its claim. An entry of another kind has none.
pub fn intentions(entry: &ConfigEntry) -> impl Iterator<Item = (String, &IntentionSource)> {
    let sources = match entry {
        ConfigEntry::ServiceIntentions(it) => &it.sources[..],
        _ => &[],
    };
    sources.iter().map(|source| {
        let names = [entry.name(), &source.peer, &source.name];
        let [to, peer, from] = names.map(|name| escape(&folded(name)).to_string());
        (format!("intention/{to}/{peer}/{from}"), source)
    })
}

/// A stored entry without its indexes, and without its intentions, which are claimed one by one.
pub fn contents(entry: &ConfigEntry) -> Value {
    let mut json = json!(entry);
    for field in ["CreateIndex", "ModifyIndex", "Sources"] {
        json[field] = Value::Null;
    }
    json
}
