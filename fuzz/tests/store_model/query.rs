//! Queries as data: running one on the store, and taking its rows from the store and the model.

use std::collections::VecDeque;
use std::ops::Bound;

use watchpost_store::{Rows, View};

use crate::model::{Ends, Entry, Tables};
use crate::schema::*;

#[derive(Clone, Debug)]
pub enum Form<K> {
    Get(K),
    List(K),
    Under(K),
    Prefix(K),
    LongestPrefix(K),
    Range(Bound<K>, Bound<K>),
    All,
}

impl<K> Form<K> {
    pub fn map<L>(self, convert: impl Fn(K) -> L) -> Form<L> {
        match self {
            Self::Get(key) => Form::Get(convert(key)),
            Self::List(key) => Form::List(convert(key)),
            Self::Under(key) => Form::Under(convert(key)),
            Self::Prefix(key) => Form::Prefix(convert(key)),
            Self::LongestPrefix(key) => Form::LongestPrefix(convert(key)),
            Self::Range(from, to) => Form::Range(from.map(&convert), to.map(&convert)),
            Self::All => Form::All,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    pub source: Source,
    pub form: Form<Key>,
}

/// How a reader goes through a query's rows.
#[derive(Clone, Debug)]
pub enum Take {
    Forwards,
    Backwards,
    Count,
    First,
    Last,
    /// One row from the front for each `true`, and from the back for each `false`.
    Pull(Vec<bool>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Taken {
    Rows(Vec<Option<Row>>),
    Count(usize),
}

/// A query under way. It still holds its iterator after a `take` that only borrows it.
#[expect(clippy::large_enum_variant, reason = "few are alive at once")]
pub enum Cursor<'s, 'w> {
    Got(Option<&'s Row>),
    Rows(Option<Rows<'s, 'w, Row>>),
}

impl Query {
    pub fn open<'s, 'w>(&self, view: View<'s, 'w>) -> Cursor<'s, 'w> {
        let Form::Get(key) = &self.form else {
            return Cursor::Rows(Some(self.rows(view)));
        };
        Cursor::Got(match self.source {
            Source::Items => view.get(&ITEMS, key[0].text()),
            Source::Alias => view.get(&ALIAS, key[0].text()),
            Source::Code => view.get(&CODE, key[0].number()),
            Source::Pairs => view.get(&PAIRS, (key[0].text(), key[1].text())),
            Source::IdLabel => view.get(&ID_LABEL, (key[0].text(), key[1].text())),
            other => unreachable!("{other:?} is not unique"),
        })
    }

    pub fn rows<'s, 'w>(&self, view: View<'s, 'w>) -> Rows<'s, 'w, Row> {
        // Each source has its own key type, so the arms are stamped out for each.
        macro_rules! run {
            ($source:ident, |$key:ident| $whole:expr $(, $form:pat $(if $guard:expr)? => $rows:expr)*) => {
                match &self.form {
                    Form::Get($key) | Form::List($key) => view.list(&$source, $whole),
                    Form::Range(from, to) => {
                        let bounds = (from.as_ref().map(|$key| $whole), to.as_ref().map(|$key| $whole));
                        view.range(&$source, bounds)
                    }
                    Form::All => view.all(&$source),
                    $($form $(if $guard)? => $rows,)*
                    #[allow(unreachable_patterns)]
                    _ => unreachable!("{self:?} does not suit its source"),
                }
            };
        }
        macro_rules! text {
            ($source:ident) => {
                run!($source, |key| key[0].text(),
                    Form::Prefix(key) => view.prefix(&$source, key[0].text()),
                    Form::LongestPrefix(key) => view.longest_prefix(&$source, key[0].text()))
            };
        }
        macro_rules! pair {
            ($source:ident, $first:ident) => {
                run!($source, |key| (key[0].$first(), key[1].text()),
                    Form::Under(key) if key.len() == 1 => view.under(&$source, (key[0].$first(),)),
                    Form::Under(key) => view.under(&$source, (key[0].$first(), key[1].text())),
                    Form::Prefix(key) => view.prefix(&$source, (key[0].$first(), key[1].text())),
                    Form::LongestPrefix(key) =>
                        view.longest_prefix(&$source, (key[0].$first(), key[1].text())))
            };
        }
        match (self.source, &self.form) {
            (Source::Pairs, Form::Prefix(key)) if key.len() == 1 => {
                view.prefix(&PAIRS, (key[0].text(),))
            }
            (Source::Items, _) => text!(ITEMS),
            (Source::Rank, _) => run!(RANK, |key| key[0].number()),
            (Source::Label, _) => text!(LABEL),
            (Source::Alias, _) => text!(ALIAS),
            (Source::Note, _) => text!(NOTE),
            (Source::Tag, _) => text!(TAG),
            (Source::Code, _) => run!(CODE, |key| key[0].number()),
            (Source::Pairs, _) => pair!(PAIRS, text),
            (Source::RankLabel, _) => pair!(RANK_LABEL, number),
            (Source::IdLabel, _) => pair!(ID_LABEL, text),
        }
    }

    /// What `take` should give, and how far it got unless it saw the end.
    pub fn expect(&self, entries: Vec<Entry<'_>>, take: &Take) -> (Taken, Option<Ends>) {
        let pulls = match take {
            _ if matches!(self.form, Form::Get(_)) => {
                return (Taken::Rows(vec![entries.first().map(|(_, f)| f.row.clone())]), None);
            }
            Take::Count => return (Taken::Count(entries.len()), None),
            Take::Forwards => vec![true; entries.len() + 1],
            Take::Backwards => vec![false; entries.len() + 1],
            Take::First => vec![true],
            Take::Last => vec![false],
            Take::Pull(pulls) => pulls.clone(),
        };
        let saw_the_end = pulls.len() > entries.len();
        let (mut rest, mut front, mut back) = (VecDeque::from(entries), None, None);
        let pull = |from_front| {
            let (_, filed) = if from_front {
                *front.insert(rest.pop_front()?)
            } else {
                *back.insert(rest.pop_back()?)
            };
            Some(filed.row.clone())
        };
        let rows = pulls.into_iter().map(pull).collect();
        let place = |(key, filed): Entry<'_>| (key.clone(), filed.primary_key.clone());
        let ends = Ends { front: front.map(place), back: back.map(place) };
        (Taken::Rows(rows), (!saw_the_end).then_some(ends))
    }

    pub fn check(&self, view: View<'_, '_>, tables: &Tables, take: &Take) {
        let (expected, _) = self.expect(tables.answer(self).entries, take);
        assert_eq!(self.open(view).take(take), expected, "{self:?} {take:?}");
    }
}

impl Cursor<'_, '_> {
    pub fn take(&mut self, take: &Take) -> Taken {
        let held = match self {
            Self::Got(row) => return Taken::Rows(vec![row.cloned()]),
            Self::Rows(held) => held,
        };
        let mut rows = held.take().expect("a cursor is taken from once");
        let found = match take {
            Take::Count => return Taken::Count(rows.count()),
            Take::First => return Taken::Rows(vec![rows.first().cloned()]),
            Take::Last => return Taken::Rows(vec![rows.last().cloned()]),
            Take::Forwards => Vec::from_iter(rows.by_ref().map(Some).chain([None])),
            Take::Backwards => Vec::from_iter(rows.by_ref().rev().map(Some).chain([None])),
            Take::Pull(pulls) => {
                let pull = |&front: &bool| if front { rows.next() } else { rows.next_back() };
                pulls.iter().map(pull).collect()
            }
        };
        *held = Some(rows);
        Taken::Rows(found.into_iter().map(Option::<&Row>::cloned).collect())
    }

    pub fn is_alive(&self) -> bool {
        matches!(self, Self::Rows(Some(_)))
    }
}
