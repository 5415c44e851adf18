//! Nodes, their tasks, and three derived tables, each beside its meaning in the model.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use watchpost_store::{Index, Store, Table, UniqueIndex, View};

/// A node's `link` is its parent if that is lower, and its `value` is unique. A task's `link` is its node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub id: u8,
    pub link: u8,
    pub value: u32,
}

pub static NODES: Table<Row, u8> = Table::new("nodes", |row| row.id);
pub static BY_SERIAL: UniqueIndex<Row, u32> = UniqueIndex::new(&NODES, "serial", |row| row.value);
pub static TASKS: Table<Row, u8> = Table::new("tasks", |row| row.id);
pub static BY_NODE: Index<Row, u8> = Index::new(&TASKS, "node", |row| row.link);
pub static BY_SIZE: Index<Row, u32> = Index::new(&TASKS, "size", |row| row.value);
/// The sum of a node's tasks. An idle node with an odd serial has none.
pub static USED: Table<Row, u8> = Table::new("used", |row| row.id);
pub static BY_LOAD: Index<Row, u32> = Index::new(&USED, "load", |row| row.value);
/// From `USED`: the smallest task that is no smaller, and how many nodes are about as loaded.
pub static RIVAL: Table<Row, u8> = Table::new("rival", |row| row.id);
/// What a node and its ancestors use. It reads itself, and a table that is declared after it.
pub static BRANCH: Table<Row, u8> = Table::new("branch", |row| row.id);

/// The two that are written come first.
pub static TABLES: [&Table<Row, u8>; 5] = [&NODES, &TASKS, &USED, &RIVAL, &BRANCH];
pub const SOURCES: [(usize, &str); 3] = [(0, "cloud"), (1, "queue"), (1, "cron")];
/// A task of this size makes `USED`'s function panic.
pub const POISON: u32 = 13;

thread_local! {
    /// The nodes for which `USED`'s function has run.
    pub static RUNS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub fn new_store() -> Store {
    let builder = TABLES.iter().fold(Store::builder(), |builder, table| builder.table(*table));
    let builder = SOURCES.iter().fold(builder, |it, (table, name)| it.awaits(TABLES[*table], name));
    let builder = builder.index(&BY_SERIAL).index(&BY_NODE).index(&BY_SIZE).index(&BY_LOAD);
    let builder = builder.derive(&RIVAL, &USED, rival).derive(&BRANCH, &NODES, branch);
    builder.derive(&USED, &NODES, used).build().expect("the schema is valid")
}

fn used(view: View<'_, '_>, node: &Row) -> Option<Row> {
    RUNS.with_borrow_mut(|runs| runs.push(node.id));
    let sizes = Vec::from_iter(view.list(&BY_NODE, node.id).map(|task| task.value));
    if sizes.contains(&POISON) {
        std::panic::resume_unwind(Box::new("poison"));
    }
    let value = sizes.iter().sum();
    (value > 0 || node.value.is_multiple_of(2)).then_some(Row { id: node.id, link: 0, value })
}

fn rival(view: View<'_, '_>, used: &Row) -> Option<Row> {
    let link = view.range(&BY_SIZE, used.value..).first()?.id;
    let value = view.range(&BY_LOAD, used.value / 2..used.value + 3).count() as u32;
    Some(Row { id: used.id, link, value })
}

fn branch(view: View<'_, '_>, node: &Row) -> Option<Row> {
    let above = (node.link < node.id).then(|| view.get(&BRANCH, node.link)).flatten();
    let value = above.into_iter().chain(view.get(&USED, node.id)).map(|row| row.value).sum();
    Some(Row { id: node.id, link: 0, value })
}

pub type Rows = BTreeMap<u8, Row>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub written: [Rows; 2],
    /// By place in `SOURCES`.
    pub loaded: BTreeSet<usize>,
}

impl Model {
    pub fn tasks_on(&self, node: u8) -> Vec<Row> {
        self.written[1].values().filter(|task| task.link == node).copied().collect()
    }

    pub fn is_poisoned(&self) -> bool {
        let [nodes, tasks] = &self.written;
        tasks.values().any(|task| task.value == POISON && nodes.contains_key(&task.link))
    }

    /// In the order of `TABLES`.
    pub fn tables(&self) -> [Rows; 5] {
        let [nodes, tasks] = self.written.clone();
        let (mut used, mut rivals, mut branches) = (Rows::new(), Rows::new(), Rows::new());
        for &Row { id, link, value: serial } in nodes.values() {
            let value = self.tasks_on(id).iter().map(|task| task.value).sum();
            if value > 0 || serial.is_multiple_of(2) {
                used.insert(id, Row { id, link: 0, value });
            }
            let above = branches.get(&link).map_or(0, |parent| parent.value);
            branches.insert(id, Row { id, link: 0, value: value + above });
        }
        for &Row { id, value: load, .. } in used.values() {
            let larger = tasks.values().filter(|task| task.value >= load);
            let value = used.values().filter(|it| (load / 2..load + 3).contains(&it.value)).count();
            if let Some(task) = larger.min_by_key(|task| task.value) {
                rivals.insert(id, Row { id, link: task.id, value: value as u32 });
            }
        }
        [nodes, tasks, used, rivals, branches]
    }

    /// In the order of `TABLES`.
    pub fn readiness(&self) -> [bool; 5] {
        let nodes = self.loaded.contains(&0);
        let tasks = self.loaded.contains(&1) && self.loaded.contains(&2);
        // With no nodes, no derived row has read the tasks.
        let derived = nodes && (tasks || self.written[0].is_empty());
        [nodes, tasks, derived, derived, derived]
    }
}

pub type Diff = Vec<(Option<Row>, Option<Row>)>;

pub fn diff(older: &Rows, newer: &Rows) -> Diff {
    let ids = BTreeSet::from_iter(older.keys().chain(newer.keys()));
    let sides = ids.into_iter().map(|id| (older.get(id).copied(), newer.get(id).copied()));
    sides.filter(|(before, after)| before != after).collect()
}

pub fn plain(changes: &[watchpost_store::Change<Row>]) -> Diff {
    changes.iter().map(|it| (it.before().map(|it| **it), it.after().map(|it| **it))).collect()
}
