//! The naive store: a map of rows for each table, and no indexes. Every query filters every row.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;
use std::rc::Rc;

use watchpost_store::{Revision, Stored};

use crate::query::{Form, Query};
use crate::schema::{Key, Row, Source};

/// One write of one row.
#[derive(Debug)]
pub struct Filed {
    pub row: Row,
    pub revision: Revision,
    pub primary_key: Key,
    /// By source, and empty for those of the other table.
    keys: [BTreeSet<Key>; Source::ALL.len()],
}

impl Filed {
    pub fn new(table: Source, row: Row, revision: Revision) -> Self {
        let keys = Source::ALL.map(|source| {
            let keys = if source.table() == table { source.keys(&row) } else { Vec::new() };
            keys.into_iter().map(|key| source.fold(key)).collect()
        });
        Self { primary_key: table.primary_key(&row), row, revision, keys }
    }

    pub fn keys(&self, source: Source) -> &BTreeSet<Key> {
        &self.keys[source as usize]
    }
}

#[track_caller]
pub fn assert_same(stored: Option<&Stored<Row>>, filed: Option<&Filed>) {
    let stored = stored.map(|stored| (&**stored, stored.revision()));
    assert_eq!(stored, filed.map(|filed| (&filed.row, filed.revision)));
}

#[derive(Clone, Default)]
pub struct Tables([BTreeMap<Key, Rc<Filed>>; 2]);

/// A row under one of its keys.
pub type Entry<'t> = (&'t Key, &'t Filed);

/// Where an entry sorts: by key, and then by primary key.
pub type Place = (Key, Key);

impl Tables {
    pub fn of(&self, source: Source) -> &BTreeMap<Key, Rc<Filed>> {
        &self.0[usize::from(source.table() == Source::Pairs)]
    }

    pub fn of_mut(&mut self, source: Source) -> &mut BTreeMap<Key, Rc<Filed>> {
        &mut self.0[usize::from(source.table() == Source::Pairs)]
    }

    /// Some row, so that a generated step can aim at one that exists.
    pub fn pick(&self, source: Source, nth: usize) -> Option<&Filed> {
        let rows = self.of(source);
        rows.values().nth(nth.checked_rem(rows.len())?).map(|row| &**row)
    }

    /// The covered entries, in order.
    pub fn entries(&self, cover: &Cover) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        for row in self.of(cover.source).values() {
            entries.extend(cover.keys_of(row).map(|key| (key, &**row)));
        }
        // The sort is stable, and the rows came in the order of their primary keys.
        entries.sort_by_key(|(key, _)| *key);
        entries
    }

    pub fn answer(&self, query: &Query) -> Answer<'_> {
        let all = Cover::new(query.source, query.form.clone().map(|key| query.source.fold(key)));
        let mut entries = self.entries(&all);
        let Form::LongestPrefix(text) = &all.form else {
            return Answer { entries, rows: Some(all), longer: None };
        };
        let matched = entries.last().map(|(key, _)| (*key).clone());
        entries.retain(|(key, _)| Some(*key) == matched.as_ref());
        let rows = matched.clone().map(|key| Cover::new(query.source, Form::List(key)));
        let longer = (matched.as_ref() != Some(text)).then_some(Cover { above: matched, ..all });
        Answer { entries, rows, longer }
    }
}

pub struct Answer<'t> {
    pub entries: Vec<Entry<'t>>,
    /// What the query's iterator spans.
    pub rows: Option<Cover>,
    /// The prefixes that a longest-prefix query found absent.
    pub longer: Option<Cover>,
}

/// The entries that a read depends on.
#[derive(Clone, Debug)]
pub struct Cover {
    pub source: Source,
    form: Form<Key>,
    above: Option<Key>,
    /// Set once an iterator is dropped unexhausted.
    pub ends: Option<Ends>,
}

/// The furthest entry that each end of an iterator gave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ends {
    pub front: Option<Place>,
    pub back: Option<Place>,
}

impl Cover {
    pub fn new(source: Source, form: Form<Key>) -> Self {
        Self { source, form, above: None, ends: None }
    }

    pub fn unnarrowed(&self) -> Self {
        Self { ends: None, ..self.clone() }
    }

    fn keys_of<'r>(&self, row: &'r Filed) -> impl Iterator<Item = &'r Key> {
        row.keys(self.source).iter().filter(|key| self.admits(key, &row.primary_key))
    }

    fn admits(&self, key: &Key, primary_key: &Key) -> bool {
        let matches = match &self.form {
            Form::Get(wanted) | Form::List(wanted) => key == wanted,
            Form::Under(parts) => key.starts_with(parts),
            Form::Prefix(prefix) => begins(prefix, key),
            Form::LongestPrefix(text) => begins(key, text),
            Form::Range(from, to) => (from.as_ref(), to.as_ref()).contains(key),
            Form::All => true,
        };
        let consumed = |Ends { front, back }: &Ends| {
            front.as_ref().is_some_and(|(at, row)| (key, primary_key) <= (at, row))
                || back.as_ref().is_some_and(|(at, row)| (key, primary_key) >= (at, row))
        };
        matches && self.above.as_ref() < Some(key) && self.ends.as_ref().is_none_or(consumed)
    }
}

fn begins(short: &Key, long: &Key) -> bool {
    let last = short.len() - 1;
    short[..last] == long[..last] && long[last].text().starts_with(short[last].text())
}

pub struct Change {
    pub table: Source,
    pub before: Option<Rc<Filed>>,
    pub after: Option<Rc<Filed>>,
}

#[derive(Default)]
pub struct Version {
    pub tables: Tables,
    /// The net changes that led here.
    pub changes: Vec<Change>,
    pub is_replacement: bool,
}

/// Every version so far. A version's number is its position.
pub struct History(pub Vec<Version>);

impl History {
    pub fn now(&self) -> usize {
        self.0.len() - 1
    }

    pub fn newest(&self) -> &Version {
        &self.0[self.now()]
    }

    pub fn is_replaced_since(&self, version: usize) -> bool {
        self.0[version + 1..].iter().any(|later| later.is_replacement)
    }

    /// Whether the covered rows, or their revisions, are not what they were at `version`.
    pub fn differs_since(&self, version: usize, cover: &Cover) -> bool {
        let stamps = |version: usize| {
            let entries = self.0[version].tables.entries(cover);
            entries.into_iter().map(|(key, row)| (key, row.revision))
        };
        !stamps(version).eq(stamps(self.now()))
    }

    /// Whether a commit after `version` wrote a covered row. If nothing differs all the same, then
    /// a row came and went.
    pub fn is_written_since(&self, version: usize, cover: &Cover) -> bool {
        let mut rows = self.changes_since(version).flat_map(|c| c.before.iter().chain(&c.after));
        rows.any(|row| cover.keys_of(row).next().is_some())
    }

    /// At least this many of the source's entries were written after `version`.
    pub fn entries_written_since(&self, version: usize, source: Source) -> usize {
        let count = |row: &Option<Rc<Filed>>| row.as_ref().map_or(0, |row| row.keys(source).len());
        self.changes_since(version).map(|c| count(&c.before).max(count(&c.after))).sum()
    }

    fn changes_since(&self, version: usize) -> impl Iterator<Item = &Change> {
        self.0[version + 1..].iter().flat_map(|later| &later.changes)
    }
}
