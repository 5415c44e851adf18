//! Bounds what a list of intentions repeats: a destination's name and meta, in each of its sources.

use watchpost_store::View;

use super::write::IntentionOp;
use crate::catalog::config::ENTRIES;
use crate::catalog::limits::{at_most, short, size_of_texts};
use crate::catalog::{HOME, Verdict};
use crate::filter::ENVOY;
use crate::model::config::{ConfigEntry, Entry, ServiceIntentions};
use crate::model::{clip, same_name};

const MOST_REPEATED: usize = 16 << 20;

pub(crate) fn check_entry(view: View<'_, '_>, entry: &ConfigEntry) -> Verdict {
    let Some(entry) = ServiceIntentions::of(entry) else { return Ok(()) };
    let before = stored(view, &entry.name).map_or(0, |old| repeated(old, 0));
    if repeated(entry, 0) <= before { Ok(()) } else { check(entry, 0) }
}

pub(crate) fn check_edit(view: View<'_, '_>, operation: &IntentionOp) -> Verdict {
    let (IntentionOp::Create(new) | IntentionOp::Update(new) | IntentionOp::Set(new)) = operation
    else {
        return Ok(());
    };
    ENVOY.permissions(&new.destination_name, &new.permissions)?;
    let Some(entry) = stored(view, &new.destination_name) else {
        return short(&[("DestinationName", &new.destination_name)]);
    };
    let mut sources = entry.sources.iter();
    let is_known = sources
        .any(|it| same_name(&it.name, &new.source_name) && same_name(&it.peer, &new.source_peer));
    if is_known { Ok(()) } else { check(entry, 1) }
}

fn stored<'s>(view: View<'s, '_>, destination: &str) -> Option<&'s ServiceIntentions> {
    let entry = view.get(&ENTRIES, (HOME, ServiceIntentions::KIND.as_str(), destination))?;
    ServiceIntentions::of(entry).map(|entry| &**entry)
}

fn repeated(entry: &ServiceIntentions, more_sources: usize) -> usize {
    let meta = entry.meta.iter().flat_map(|(key, value)| [key, value]);
    size_of_texts(meta.chain([&entry.name])).saturating_mul(entry.sources.len() + more_sources)
}

fn check(entry: &ServiceIntentions, more_sources: usize) -> Verdict {
    at_most(repeated(entry, more_sources), MOST_REPEATED, || {
        let name = clip(&entry.name);
        format!(
            "bytes that answers would repeat for the intentions of {name:?} (its name and Meta, for each source)"
        )
    })
}
