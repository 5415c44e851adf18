//! What a run is made of. Each step is for one of a store and its forks.

use proptest::collection::vec;
use proptest::prelude::*;

use super::schema::{POISON, Row};

#[derive(Clone, Debug)]
pub enum Step {
    Write {
        ops: Vec<Op>,
        replace: bool,
        abort: bool,
    },
    /// From the newest snapshot, or from that of the oldest commit in a feed.
    Fork {
        from_feed: bool,
    },
    Diff {
        other: usize,
        ages: [usize; 2],
    },
    Follow {
        table: usize,
    },
    Plan {
        node: u8,
        task: u8,
        sums: bool,
    },
    TakeJob,
    EndJob {
        nth: usize,
        fails: bool,
    },
    Tick,
}

/// Each table is a place in `TABLES`.
#[derive(Clone, Debug)]
pub enum Op {
    Put(usize, Row),
    Delete(usize, u8),
    Sync(usize, Vec<Row>),
    SyncNode(u8, Vec<Row>),
    /// Each node takes the next one's unique serial.
    Rotate,
    /// Deletes the nodes, and puts them back in another order, and so in other slots.
    Relist,
    /// More tasks than a leaf of slots holds.
    Flood,
    MarkReady(usize),
    ReadDerived,
}

fn row(table: usize) -> BoxedStrategy<Row> {
    let value = prop_oneof![60 => 0..10_u32, 1 => Just(POISON)];
    (0..[7, 12][table] as u8, 0..7_u8, value)
        .prop_map(|(id, link, value)| Row { id, link, value })
        .boxed()
}

fn op() -> impl Strategy<Value = Op> {
    let put = |table| row(table).prop_map(move |row| Op::Put(table, row));
    let sync = |table| vec(row(table), 0..5).prop_map(move |rows| Op::Sync(table, rows));
    prop_oneof![
        16 => put(0),
        24 => put(1),
        12 => (0..2_usize, 0..9_u8).prop_map(|(table, id)| Op::Delete(table, id)),
        1 => sync(0),
        2 => sync(1),
        4 => (0..7_u8, vec(row(1), 0..3)).prop_map(|(node, rows)| Op::SyncNode(node, rows)),
        2 => Just(Op::Rotate),
        2 => Just(Op::Relist),
        1 => Just(Op::Flood),
        6 => (0..3_usize).prop_map(Op::MarkReady),
        4 => Just(Op::ReadDerived),
    ]
}

pub fn run() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let chance = prop::bool::weighted;
    let step = prop_oneof![
        40 => (vec(op(), 0..5), chance(0.02), chance(0.08))
            .prop_map(|(ops, replace, abort)| Step::Write { ops, replace, abort }),
        1 => chance(0.6).prop_map(|from_feed| Step::Fork { from_feed }),
        4 => (0..3_usize, [0..20_usize, 0..20]).prop_map(|(other, ages)| Step::Diff { other, ages }),
        8 => (0..5_usize).prop_map(|table| Step::Follow { table }),
        6 => (0..7_u8, 0..12_u8, any::<bool>()).prop_map(|(node, task, sums)| Step::Plan { node, task, sums }),
        20 => Just(Step::TakeJob),
        16 => (0..3_usize, chance(0.25)).prop_map(|(nth, fails)| Step::EndJob { nth, fails }),
        4 => Just(Step::Tick),
    ];
    vec((prop_oneof![3 => Just(0), 1 => 1..3_usize], step), 1..160)
}
