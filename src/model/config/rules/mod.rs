//! How each kind of entry is normalised, and the rules that it then meets on its own.

mod defaults;
mod ingress;
mod intentions;
mod mesh;
mod resolver;
mod routing;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::time::Duration;

use super::{ConfigKind, EntryFault, InvalidEntry};
use crate::model::{
    MAX_META_KEY, MAX_META_PAIRS, MAX_META_VALUE, WILDCARD, clip, folded, is_host_name, is_label,
};

pub(super) trait Rules {
    fn name(&self) -> &str;

    /// Doing this twice is the same as doing it once.
    fn normalize(&mut self) {}

    /// All the rules but those of `Meta`, which every kind shares.
    fn check(&self) -> Verdict;
}

pub(super) type Verdict = Result<(), Fault>;

/// A broken rule. The field's path grows as the fault is handed outwards.
pub(super) struct Fault {
    pub(super) field: String,
    pub(super) cause: EntryFault,
}

impl Fault {
    pub(super) fn of(self, kind: ConfigKind, name: &str) -> InvalidEntry {
        InvalidEntry { kind, name: clip(name), field: self.field, cause: self.cause }
    }

    pub(super) fn within(self, outer: impl Display) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        Self { field: format!("{outer}{dot}{}", self.field), ..self }
    }
}

/// The field to blame when it is the block or the list item as a whole.
pub(super) const ITSELF: &str = "";

pub(super) fn fail(field: &str, cause: EntryFault) -> Verdict {
    Err(Fault { field: field.to_owned(), cause })
}

fn ensure(holds: bool, field: &str, cause: EntryFault) -> Verdict {
    if holds { Ok(()) } else { fail(field, cause) }
}

pub(super) fn expect(holds: bool, field: &str, expected: &'static str, found: &str) -> Verdict {
    if holds { Ok(()) } else { fail(field, EntryFault::Invalid { expected, found: clip(found) }) }
}

fn required(field: &str, text: &str) -> Verdict {
    ensure(!text.is_empty(), field, EntryFault::Required)
}

fn not_empty<T>(field: &str, items: &[T]) -> Verdict {
    ensure(!items.is_empty(), field, EntryFault::Required)
}

fn exact_name(field: &str, name: &str) -> Verdict {
    required(field, name)?;
    ensure(name != WILDCARD, field, EntryFault::Wildcard)
}

pub(super) fn at_most(field: &str, count: usize, limit: usize, unit: &'static str) -> Verdict {
    ensure(count <= limit, field, EntryFault::OverLimit { limit, unit })
}

/// Go's clients hold a duration as 63 bits of nanoseconds, which is a little over this.
fn duration(field: &str, duration: Duration) -> Verdict {
    const YEARS: u64 = 292;
    let limit = Duration::from_secs(YEARS * 365 * 24 * 60 * 60);
    ensure(duration <= limit, field, EntryFault::OverLimit { limit: YEARS as usize, unit: "years" })
}

/// Fails on the first of the fields that is set.
fn unset<const N: usize>(fields: [(&str, bool); N], cause: EntryFault) -> Verdict {
    fields.iter().find(|(_, is_set)| *is_set).map_or(Ok(()), |(field, _)| fail(field, cause))
}

/// Checks an optional block, if it is there.
pub(super) fn inside<T>(
    field: &str,
    block: &Option<T>,
    check: impl FnOnce(&T) -> Verdict,
) -> Verdict {
    block.as_ref().map_or(Ok(()), check).map_err(|fault| fault.within(field))
}

pub(super) fn each<T>(field: &str, items: &[T], mut check: impl FnMut(&T) -> Verdict) -> Verdict {
    items.iter().enumerate().try_for_each(|(position, item)| {
        check(item).map_err(|fault| fault.within(format_args!("{field}[{position}]")))
    })
}

pub(super) fn each_pair<T>(
    field: &str,
    pairs: &BTreeMap<String, T>,
    check: impl Fn(&str, &T) -> Verdict,
) -> Verdict {
    pairs.iter().try_for_each(|(key, value)| {
        check(key, value).map_err(|fault| fault.within(format_args!("{field}[{:?}]", clip(key))))
    })
}

/// Finds repeats among names, ignoring case.
#[derive(Default)]
pub(super) struct Seen(HashSet<[String; 2]>);

impl Seen {
    pub(super) fn once(&mut self, field: &str, name: &str) -> Verdict {
        self.once_with(field, name, "")
    }

    /// The same name may come again with another qualifier, such as a peer or a subset.
    fn once_with(&mut self, field: &str, name: &str, qualifier: &str) -> Verdict {
        let is_new = self.0.insert([name, qualifier].map(folded));
        if is_new { Ok(()) } else { fail(field, EntryFault::Duplicate(clip(name))) }
    }
}

pub(super) fn meta(field: &str, meta: &BTreeMap<String, String>) -> Verdict {
    at_most(field, meta.len(), MAX_META_PAIRS, "pairs")?;
    each_pair(field, meta, |key, value| {
        at_most(ITSELF, key.len(), MAX_META_KEY, "bytes in a key")?;
        at_most(ITSELF, value.len(), MAX_META_VALUE, "bytes in a value")
    })
}
