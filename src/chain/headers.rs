//! Merging the header modifiers of nested splits.

use std::collections::{BTreeMap, HashSet};

use crate::model::config::{HeaderModifiers, Split};

/// The inner split with the outer's modifiers merged in. On a clash the split that a message
/// passes last wins: the inner for a request, the outer for a response.
pub(super) fn nest(outer: &Split, inner: &Split) -> Split {
    Split {
        request_headers: merge(outer.request_headers.as_ref(), inner.request_headers.as_ref()),
        response_headers: merge(inner.response_headers.as_ref(), outer.response_headers.as_ref()),
        ..inner.clone()
    }
}

/// Roughly the memory that a split's modifiers take.
pub(super) fn size(split: &Split) -> usize {
    let modifiers = split.request_headers.iter().chain(&split.response_headers);
    let texts = modifiers.flat_map(|it| {
        let pairs = it.add.iter().chain(&it.set);
        pairs.flat_map(|(name, value)| [name, value]).chain(&it.remove)
    });
    texts.map(|text| size_of::<String>() + text.len()).sum()
}

fn merge(
    first: Option<&HeaderModifiers>,
    last: Option<&HeaderModifiers>,
) -> Option<HeaderModifiers> {
    let (Some(first), Some(last)) = (first, last) else { return first.or(last).cloned() };
    let mut seen = HashSet::new();
    let removed = first.remove.iter().chain(&last.remove);
    Some(HeaderModifiers {
        add: overlay(&first.add, &last.add),
        set: overlay(&first.set, &last.set),
        remove: removed.filter(|name| seen.insert(name.to_ascii_lowercase())).cloned().collect(),
    })
}

/// HTTP ignores the case of header names, so a clash does too.
fn overlay(
    first: &BTreeMap<String, String>,
    last: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let taken: HashSet<_> = last.keys().map(|name| name.to_ascii_lowercase()).collect();
    let kept = first.iter().filter(|(name, _)| !taken.contains(&name.to_ascii_lowercase()));
    let mut merged = last.clone();
    merged.extend(kept.map(|(name, value)| (name.clone(), value.clone())));
    merged
}
