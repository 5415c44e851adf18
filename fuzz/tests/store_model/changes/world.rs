//! One store, with its readers and the model's history of it.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use watchpost_fuzz::Reached;
use watchpost_store::{Feed, Follower, Snapshot, Store, WatchSet};

use super::plans::Plan;
use super::queue::Workers;
use super::schema::*;
use super::steps::{Op, Step};
use super::writes::apply;

pub struct World<'a> {
    store: Store,
    history: Vec<(Snapshot, Model)>,
    /// With the version that it has given last.
    feed: (Feed, usize),
    /// Each with the version that it last reached.
    followers: [(Follower<Row>, Option<usize>); 5],
    workers: Workers,
    plan: Option<Plan>,
    /// Whether the store knows what its derived rows read, and so may rerun no others.
    knows_reads: bool,
    reached: &'a Reached,
}

impl<'a> World<'a> {
    pub fn new(store: Store, model: Model, reached: &'a Reached) -> Self {
        let ((snapshot, feed), workers) = (store.feed(usize::MAX), Workers::new(&store, &model));
        let (history, followers) =
            (vec![(snapshot, model)], TABLES.map(|it| (store.follow(it), None)));
        Self {
            store,
            history,
            feed: (feed, 0),
            followers,
            workers,
            plan: None,
            knows_reads: true,
            reached,
        }
    }

    fn model(&self) -> &Model {
        &self.aged(0).1
    }

    fn aged(&self, age: usize) -> &(Snapshot, Model) {
        &self.history[(self.history.len() - 1).saturating_sub(age)]
    }

    pub fn fork(&mut self, from_feed: bool) -> Self {
        let (feed, given) = &mut self.feed;
        let commit =
            from_feed.then(|| feed.recv_timeout(Duration::ZERO).expect("it is open")).flatten();
        let Some(commit) = commit else {
            self.reached.note("forked");
            let fork = Self::new(self.store.read().fork(), self.model().clone(), self.reached);
            return Self { knows_reads: self.knows_reads, ..fork };
        };
        *given += 1;
        let [before, after] = [*given - 1, *given].map(|at| self.history[at].1.clone());
        assert_eq!(plain(commit.changes(&BRANCH)), diff(&before.tables()[4], &after.tables()[4]));
        self.reached.note_if("forked from a rebuilt snapshot", self.history.len() - *given > 17);
        Self { knows_reads: false, ..Self::new(commit.snapshot().fork(), after, self.reached) }
    }

    pub fn check_diff(&self, other: &Self, ages: [usize; 2]) {
        let ((older, was), (newer, is)) = (other.aged(ages[0]), self.aged(ages[1]));
        for ((table, was), is) in TABLES.into_iter().zip(was.tables()).zip(is.tables()) {
            assert_eq!(plain(&newer.changes_since(older, table)), diff(&was, &is), "{table:?}");
        }
    }

    pub fn step(&mut self, step: &Step) {
        let (model, reached) = (self.model().clone(), self.reached);
        match *step {
            Step::Write { ref ops, replace, abort } => self.write(ops, replace, abort),
            Step::Follow { table } => self.follow(table),
            Step::Plan { node, task, sums } => {
                self.plan = Some(Plan::new(&self.store.read(), &model, node, task, sums));
            }
            Step::TakeJob => self.workers.take(&model, reached),
            Step::EndJob { nth, fails } => self.workers.end(nth, fails, &model, reached),
            Step::Tick => self.workers.tick(&model, reached),
            Step::Fork { .. } | Step::Diff { .. } => unreachable!("these take two worlds"),
        }
    }

    fn write(&mut self, ops: &[Op], replace: bool, abort: bool) {
        let (before, reached) = (self.model().clone(), self.reached);
        let mut model = if replace { Model::default() } else { before.clone() };
        let watches = self.watch_derived_rows();
        RUNS.take();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut txn = if replace { self.store.replace() } else { self.store.write() };
            ops.iter().for_each(|op| apply(op, &mut txn, &mut model, &before, reached));
            (!abort).then(|| txn.commit())
        }));
        let committed = outcome.unwrap_or_else(|panic| {
            assert!(panic.downcast_ref() == Some(&"poison") && model.is_poisoned());
            reached.note("panicked");
            None
        });
        reached.note_if("aborted", abort && model != before);
        let Some(snapshot) = committed.filter(|_| replace || model != before) else {
            return assert!(watches.iter().all(|(.., watch)| watch.fired().is_none()));
        };
        assert!(!model.is_poisoned(), "a function's panic was lost");

        let (was, is) = (before.tables(), model.tables());
        let (was_ready, is_ready) = (before.readiness(), model.readiness());
        for (table, id, watch) in watches {
            let differs = match id {
                Some(id) => was[table].get(&id) != is[table].get(&id),
                None => was_ready[table] != is_ready[table],
            };
            assert_eq!(watch.fired().is_some(), replace || differs, "{:?} {id:?}", TABLES[table]);
        }
        reached.note_if("became ready", is_ready[4] && !was_ready[4]);
        reached.note_if("unready through a read", is_ready[0] && !is_ready[4]);
        let has_read = ops.iter().any(|op| matches!(op, Op::ReadDerived));
        if std::mem::replace(&mut self.knows_reads, true) && !replace && !has_read {
            self.check_runs(&before, &model);
        }

        self.workers.committed(&before, &model, replace, reached);
        self.plan = self.plan.take().and_then(|it| it.check(&self.store, &model, replace, reached));
        self.history.push((snapshot, model));
        if replace {
            reached.note("replaced");
            self.feed.0.restart().expect("the store is open");
            self.feed.1 = self.history.len() - 1;
        }
    }

    /// A set for each derived row that there may be, and one for each derived table's readiness.
    fn watch_derived_rows(&self) -> Vec<(usize, Option<u8>, WatchSet)> {
        let snapshot = self.store.read();
        let reads =
            (2..5).flat_map(|table| (0..7).map(Some).chain([None]).map(move |id| (table, id)));
        let watch = |(table, id): (usize, Option<u8>)| {
            let watch = WatchSet::new();
            match id {
                Some(id) => _ = snapshot.watching(&watch).get(TABLES[table], id),
                None => _ = snapshot.watching(&watch).is_ready(TABLES[table]),
            }
            (table, id, watch)
        };
        reads.map(watch).collect()
    }

    /// A function runs once for each row that changed or whose reads did, and for no other.
    fn check_runs(&self, before: &Model, after: &Model) {
        let is_due = |id: &u8| {
            before.written[0].get(id) != after.written[0].get(id)
                || before.tasks_on(*id) != after.tasks_on(*id)
        };
        let due = BTreeSet::from_iter(after.written[0].keys().copied().filter(is_due));
        let mut runs = RUNS.take();
        runs.sort_unstable();
        assert_eq!(runs, Vec::from_iter(due.iter().copied()));
        self.reached.note_if("derived row spared", due.len() < after.written[0].len());
        let is_equal = before.tables()[2] == after.tables()[2];
        self.reached.note_if("derived row rerun to an equal result", is_equal && !due.is_empty());
    }

    fn follow(&mut self, table: usize) {
        let rows = |at: usize| self.history[at].1.tables()[table].clone();
        let (now, (follower, reached)) = (self.history.len() - 1, &mut self.followers[table]);
        let expected = diff(&reached.map(rows).unwrap_or_default(), &rows(now));
        let is_news = reached.is_none() || !expected.is_empty();
        let was_written = (reached.unwrap_or(now)..now).any(|at| rows(at) != rows(now));
        self.reached.note_if("follower skipped a round trip", was_written && !is_news);
        let given = follower.recv_timeout(Duration::ZERO).expect("the store is open");
        assert_eq!(given.as_deref().map(plain), is_news.then_some(expected));
        *reached = Some(now);
    }

    pub fn check(&mut self) {
        let (snapshot, model) = (self.store.read(), self.model());
        let (view, tables) = (snapshot.view(), model.tables());
        for (table, rows) in TABLES.into_iter().zip(&tables) {
            assert_eq!(Vec::from_iter(view.all(table)), Vec::from_iter(rows.values()), "{table:?}");
            assert!(rows.iter().all(|(id, row)| view.get(table, *id) == Some(row)));
        }
        assert!(view.all(&BY_LOAD).is_sorted_by_key(|row| (row.value, row.id)));
        assert_eq!(
            [view.all(&BY_SERIAL).count(), view.all(&BY_LOAD).count()],
            [0, 2].map(|at| tables[at].len())
        );
        assert_eq!(TABLES.map(|table| view.is_ready(table)), model.readiness());
    }
}
