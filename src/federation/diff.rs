//! What it takes to make local rows equal the wanted ones, in commands of a bounded size.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::catalog::{Command, EntryEdit};
use crate::model::config::{ConfigEntry, Intention};
use crate::model::folded;

pub(super) const BATCH_BYTES: usize = 256 << 10;

/// Only an item that is over the limit by itself makes a batch that is.
pub(super) fn batches<T>(items: Vec<T>, size: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    let (mut batches, mut used) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let size = size(&item);
        used += size;
        match batches.last_mut() {
            Some(batch) if used <= BATCH_BYTES => batch.push(item),
            _ => {
                batches.push(vec![item]);
                used = size;
            }
        }
    }
    batches
}

/// Deletes come first. Contents are compared, and indexes are not.
pub(super) fn entry_edits(local: Vec<ConfigEntry>, wanted: Vec<ConfigEntry>) -> Vec<EntryEdit> {
    let key = |entry: &ConfigEntry| (entry.kind(), folded(entry.name()));
    let mut unmatched = BTreeMap::new();
    unmatched.extend(local.into_iter().map(|entry| (key(&entry), entry)));
    let puts = wanted.into_iter().filter_map(|mut entry| {
        let Some(stored) = unmatched.remove(&key(&entry)) else { return Some(entry) };
        entry.set_indexes((stored.create_index(), stored.modify_index()));
        (entry != stored).then_some(entry)
    });
    let puts = Vec::from_iter(puts.map(EntryEdit::Put));
    let deletes =
        unmatched.into_values().map(|it| EntryEdit::Delete(it.kind(), it.name().to_owned()));
    deletes.chain(puts).collect()
}

pub(super) fn edit_size(edit: &EntryEdit) -> usize {
    serde_json::to_vec(edit).map_or(BATCH_BYTES, |json| json.len())
}

pub(super) fn legacy_commands(local: &[Intention], wanted: &[Intention]) -> Vec<Command> {
    let stored: HashMap<_, _> = local.iter().map(|row| (folded(&row.id), row)).collect();
    let ids: HashSet<_> = wanted.iter().map(|row| folded(&row.id)).collect();
    let holders: HashMap<_, _> =
        wanted.iter().map(|row| (row.folded_names(), folded(&row.id))).collect();
    // A row that is to give its names to another goes first, as their batches may differ.
    let must_go = |row: &&Intention| {
        let id = folded(&row.id);
        !ids.contains(&id) || holders.get(&row.folded_names()).is_some_and(|holder| *holder != id)
    };
    let differs = |row: &&Intention| {
        stored.get(&folded(&row.id)).is_none_or(|&old| {
            let Intention { create_index, modify_index, created_at, .. } = *old;
            let created_at = created_at.or(row.created_at);
            *old != Intention { create_index, modify_index, created_at, ..Intention::clone(row) }
        })
    };
    let deletes = local.iter().filter(must_go).map(|row| (true, row));
    let changes = deletes.chain(wanted.iter().filter(differs).map(|row| (false, row)));
    let commands =
        batches(changes.collect(), |(_, row)| row.estimate_size()).into_iter().map(|batch| {
            let (delete, put): (Vec<_>, Vec<_>) =
                batch.into_iter().partition(|(deletes, _)| *deletes);
            Command::LegacyIntentions {
                delete: delete.into_iter().map(|(_, row)| row.id.clone()).collect(),
                put: put.into_iter().map(|(_, row)| row.clone()).collect(),
            }
        });
    commands.collect()
}
