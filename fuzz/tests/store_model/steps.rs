//! What a run is made of, and how runs are generated.

use std::ops::Bound;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::Tables;
use crate::query::{Form, Query, Take};
use crate::schema::{Key, Row, Source};

/// How many sets are in play at once.
pub const SETS: usize = 6;

#[derive(Clone, Debug)]
pub enum Step {
    Write {
        ops: Vec<(Source, Op)>,
        replace: bool,
        abort: bool,
    },
    /// Commits the opposite of the last commit.
    Revert,
    /// Reads the snapshot of `age` commits ago into a set. `hold` keeps the iterator alive.
    Read {
        set: usize,
        age: usize,
        ask: Ask,
        take: Take,
        hold: bool,
    },
    DropIterator {
        set: usize,
    },
    Arm {
        set: usize,
        as_channel: bool,
    },
    Disarm {
        set: usize,
    },
    Check {
        set: usize,
    },
    /// Starts a live query that is asked after every `period` steps.
    Live {
        ask: Ask,
        take: Take,
        period: usize,
    },
    /// Compares a whole index of the snapshot of `age` commits ago.
    Audit {
        source: Source,
        age: usize,
    },
}

#[derive(Clone, Debug)]
pub enum Op {
    Put(Aim),
    Insert(Aim),
    Update(Aim, Edit),
    Delete(Aim),
    DeleteAll(Ask),
    Swap {
        aim: Aim,
        edit: Edit,
        stale: bool,
    },
    DeleteAt {
        aim: Aim,
        stale: bool,
    },
    /// Edits a row, or without an edit deletes it, and then puts things back.
    ThereAndBack(Aim, Option<Edit>),
    /// Writes enough rows to deepen the trees and overrun the store's memory of recent keys.
    Fill {
        batch: usize,
        payload: u8,
    },
    Query(Ask, Take),
}

/// A row that exists, if `existing` is set and there is one, or else a made-up one.
#[derive(Clone, Debug)]
pub struct Aim {
    existing: Option<usize>,
    row: Row,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Nothing,
    Payload,
    /// Takes all but the primary key from this row.
    Fields(Row),
    Id(String),
}

/// A query whose keys are taken from rows when it runs.
#[derive(Clone, Debug)]
pub struct Ask {
    source: Source,
    form: Form<Aim>,
    first_part_only: bool,
}

impl Aim {
    pub fn row(&self, tables: &Tables, source: Source) -> Row {
        let existing = self.existing.and_then(|nth| tables.pick(source, nth));
        existing.map_or(&self.row, |filed| &filed.row).clone()
    }

    fn key(&self, tables: &Tables, source: Source) -> Key {
        let Row { id, label, rank, .. } = self.row.clone();
        let (alias, note) = (Some(id.clone()), Some(label));
        let in_every_index =
            Row { alias, note, tags: vec![id], codes: vec![rank], ..Row::default() };
        let mut keys = source.keys(&self.row(tables, source));
        keys.extend(source.keys(&in_every_index));
        keys.swap_remove(0)
    }
}

impl Edit {
    pub fn apply(&self, row: &mut Row) {
        match self {
            Self::Nothing => {}
            Self::Payload => row.payload ^= 1,
            Self::Fields(from) => {
                *row = Row { group: row.group.clone(), id: row.id.clone(), ..from.clone() };
            }
            Self::Id(id) => row.id.clone_from(id),
        }
    }
}

impl Ask {
    /// Swaps a form that the source lacks for its nearest one.
    pub fn query(&self, tables: &Tables) -> Query {
        let source = self.source;
        let form = match self.form.clone().map(|aim| aim.key(tables, source)) {
            Form::Get(key) if !source.is_unique() => Form::List(key),
            Form::Under(key) if !source.is_compound() => Form::List(key),
            Form::Prefix(key) | Form::LongestPrefix(key) if !source.ends_in_text() => {
                Form::Range(Bound::Included(key), Bound::Unbounded)
            }
            Form::Under(key) if self.first_part_only => Form::Under(key[..1].to_vec()),
            Form::Prefix(key) if self.first_part_only && source == Source::Pairs => {
                Form::Prefix(key[..1].to_vec())
            }
            form => form,
        };
        Query { source, form }
    }
}

/// The rows of a fill. One batch lies among the other keys, and two lie beyond them.
pub fn batch(batch: usize, payload: u8) -> impl Iterator<Item = Row> {
    (0..140).map(move |number: i16| {
        let id = format!("{}{number:03}", ["ab", "y", "z"][batch]);
        let code = 1000 * (batch as i16 + 1) + number;
        let label = id[..id.len() - 1].to_uppercase();
        Row {
            group: id[..2].to_owned(),
            rank: code / 8,
            alias: Some(id.clone()),
            note: Some(label.clone()),
            tags: vec![id.clone()],
            codes: vec![code],
            id,
            label,
            payload,
        }
    })
}

/// Few, so that they collide and nest. The stems straddle the lengths at which keys move to the
/// heap and at which prefixes are watched as a group.
fn text() -> BoxedStrategy<String> {
    let stem = select(&[0, 0, 0, 0, 0, 0, 0, 0, 36, 255, 257][..]);
    let tail = vec(select(&['a', 'a', 'a', 'b', 'b', 'A', '\0', '\x01', 'É', 'é'][..]), 0..3);
    (stem, tail).prop_map(|(stem, tail)| "a".repeat(stem) + &String::from_iter(tail)).boxed()
}

fn row() -> BoxedStrategy<Row> {
    let (text, number) = (text(), select(&[i16::MIN, -1, 0, 1, 255, 256, i16::MAX][..]));
    let keys = (text.clone(), text.clone(), number.clone(), text.clone());
    let optional = (option::weighted(0.4, text.clone()), option::of(text.clone()));
    let codes = prop_oneof![3 => Just(Vec::new()), 1 => vec(number, 1..3)];
    (keys, optional, vec(text, 0..3), codes)
        .prop_map(|((group, id, rank, label), (alias, note), tags, codes)| Row {
            group,
            id,
            rank,
            label,
            alias,
            note,
            tags,
            codes,
            payload: 0,
        })
        .boxed()
}

fn aim(existing: f64) -> BoxedStrategy<Aim> {
    // The first rows are favoured, so that reads and writes still meet in a large table.
    let nth = prop_oneof![0..4_usize, 0..1000_usize];
    (option::weighted(existing, nth), row())
        .prop_map(|(existing, row)| Aim { existing, row })
        .boxed()
}

fn ask() -> BoxedStrategy<Ask> {
    let aim = aim(0.5);
    let bound = prop_oneof![
        2 => aim.clone().prop_map(Bound::Included),
        2 => aim.clone().prop_map(Bound::Excluded),
        1 => Just(Bound::Unbounded),
    ];
    let form = prop_oneof![
        2 => aim.clone().prop_map(Form::Get),
        1 => aim.clone().prop_map(Form::List),
        2 => aim.clone().prop_map(Form::Under),
        2 => aim.clone().prop_map(Form::Prefix),
        3 => aim.prop_map(Form::LongestPrefix),
        4 => (bound.clone(), bound).prop_map(|(from, to)| Form::Range(from, to)),
        2 => Just(Form::All),
    ];
    (select(&Source::ALL[..]), form, prop::bool::weighted(0.7))
        .prop_map(|(source, form, first_part_only)| Ask { source, form, first_part_only })
        .boxed()
}

fn take() -> BoxedStrategy<Take> {
    prop_oneof![
        5 => select(vec![Take::Forwards, Take::Backwards, Take::Count, Take::First, Take::Last]),
        3 => vec(any::<bool>(), 0..5).prop_map(Take::Pull),
        1 => vec(any::<bool>(), 5..60).prop_map(Take::Pull),
    ]
    .boxed()
}

fn op() -> BoxedStrategy<(Source, Op)> {
    let (fresh, known) = (aim(0.15), aim(0.85));
    let edit = prop_oneof![
        1 => Just(Edit::Nothing),
        4 => Just(Edit::Payload),
        4 => row().prop_map(Edit::Fields),
        1 => text().prop_map(Edit::Id),
    ]
    .boxed();
    let stale = prop::bool::weighted(0.3);
    let op = prop_oneof![
        6 => fresh.clone().prop_map(Op::Put),
        2 => fresh.prop_map(Op::Insert),
        4 => (known.clone(), edit.clone()).prop_map(|(aim, edit)| Op::Update(aim, edit)),
        4 => known.clone().prop_map(Op::Delete),
        1 => ask().prop_map(Op::DeleteAll),
        1 => (known.clone(), edit.clone(), stale)
            .prop_map(|(aim, edit, stale)| Op::Swap { aim, edit, stale }),
        1 => (known, stale).prop_map(|(aim, stale)| Op::DeleteAt { aim, stale }),
        2 => (aim(0.7), option::of(edit)).prop_map(|(aim, edit)| Op::ThereAndBack(aim, edit)),
        1 => (0..3_usize, 0..4_u8).prop_map(|(batch, payload)| Op::Fill { batch, payload }),
        2 => (ask(), take()).prop_map(|(ask, take)| Op::Query(ask, take)),
    ];
    (select(&Source::TABLES[..]), op).boxed()
}

fn step() -> impl Strategy<Value = Step> {
    let chance = prop::bool::weighted;
    let age = || prop_oneof![3 => Just(0), 1 => 1..8_usize];
    // Half the sets are never armed or checked until they have gone stale for long.
    let busy_set = || prop_oneof![6 => 0..SETS / 2, 1 => 0..SETS];
    prop_oneof![
        12 => (vec(op(), 0..6), chance(0.02), chance(0.1))
            .prop_map(|(ops, replace, abort)| Step::Write { ops, replace, abort }),
        2 => Just(Step::Revert),
        12 => (0..SETS, age(), ask(), take(), chance(0.25))
            .prop_map(|(set, age, ask, take, hold)| Step::Read { set, age, ask, take, hold }),
        2 => (0..SETS).prop_map(|set| Step::DropIterator { set }),
        5 => (busy_set(), any::<bool>()).prop_map(|(set, as_channel)| Step::Arm { set, as_channel }),
        2 => busy_set().prop_map(|set| Step::Disarm { set }),
        3 => busy_set().prop_map(|set| Step::Check { set }),
        1 => (ask(), take(), 1..9_usize)
            .prop_map(|(ask, take, period)| Step::Live { ask, take, period }),
        1 => (select(&Source::ALL[..]), 0..20_usize)
            .prop_map(|(source, age)| Step::Audit { source, age }),
    ]
}

pub fn run() -> impl Strategy<Value = Vec<Step>> {
    let seed_rows = vec((select(&Source::TABLES[..]), aim(0.01).prop_map(Op::Put)), 0..40);
    (seed_rows, vec(step(), 1..120)).prop_map(|(ops, mut steps)| {
        steps.insert(0, Step::Write { ops, replace: false, abort: false });
        steps
    })
}
