//! Plays a run's steps on the store and the model, and compares them after each.

use std::cell::OnceCell;

use watchpost_store::{Feed, Snapshot, Store, WatchSet};

use crate::followers::{Follower, check_feed};
use crate::model::{History, Tables, Version, assert_same};
use crate::query::{Form, Query};
use crate::reached::{Class, Reached};
use crate::schema::{Source, new_store};
use crate::steps::{SETS, Step};
use crate::watcher::Watcher;
use crate::writes::Draft;

/// Only the newest few live queries are kept.
const FOLLOWERS: usize = 3;
/// More rows than two levels of sixteen-entry nodes can hold.
const DEEP: usize = 17 * 16;

pub fn play(steps: &[Step], reached: &Reached) {
    let store = new_store();
    // Iterators and waiters borrow sets and snapshots across steps, so those live out here.
    let sets = Vec::from_iter((0..SETS * (steps.len() + 1)).map(|_| WatchSet::new()));
    let snapshots = vec![OnceCell::new(); steps.len() + 1];
    let mut machine = Machine::new(&store, &sets, &snapshots, reached);
    for (number, step) in steps.iter().enumerate() {
        machine.step(step);
        machine.compare(number);
    }
    machine.finish();
    drop(sets);
    let stats = store.stats();
    assert_eq!((stats.armed_sets, stats.armed_spans, stats.registered_spans), (0, 0, 0));
}

struct Machine<'a> {
    store: &'a Store,
    history: History,
    /// By version.
    snapshots: &'a [OnceCell<Snapshot>],
    highest_revision: u64,
    watchers: [Watcher<'a>; SETS],
    spare_sets: std::slice::Iter<'a, WatchSet>,
    /// Fired sets that are large enough to stay registered until they are dropped.
    lingering: usize,
    feed: Feed,
    followers: Vec<Follower>,
    reached: &'a Reached,
}

impl<'a> Machine<'a> {
    fn new(
        store: &'a Store,
        sets: &'a [WatchSet],
        snapshots: &'a [OnceCell<Snapshot>],
        reached: &'a Reached,
    ) -> Self {
        let (empty, feed) = store.feed(usize::MAX);
        snapshots[0].get_or_init(|| empty);
        Self {
            store,
            history: History(vec![Version::default()]),
            snapshots,
            highest_revision: 0,
            watchers: std::array::from_fn(|set| Watcher::new(&sets[set], reached)),
            spare_sets: sets[SETS..].iter(),
            lingering: 0,
            feed,
            followers: Vec::new(),
            reached,
        }
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Write { ops, replace, abort } => self.write(*replace, *abort, |draft, _| {
                ops.iter().for_each(|(table, op)| draft.apply(*table, op));
            }),
            Step::Revert => self.write(false, false, |draft, last| {
                for change in last.changes.iter().rev() {
                    let filed = change.after.iter().chain(&change.before).next();
                    let row = &filed.expect("a change has a side").row;
                    draft.restore(change.table, row, change.before.as_deref());
                }
            }),
            Step::Read { set, age, ask, take, hold } => {
                let (version, snapshot) = self.snapshot(*age);
                let query = ask.query(&self.history.0[version].tables);
                self.watchers[*set].read(&self.history, (version, snapshot), &query, take, *hold);
            }
            Step::DropIterator { set } => self.watchers[*set].drop_iterator(),
            Step::Arm { set, as_channel } => self.watchers[*set].arm(&self.history, *as_channel),
            Step::Disarm { set } => self.watchers[*set].disarm(),
            Step::Check { set } => self.watchers[*set].check(&self.history),
            Step::Live { ask, take, period } => {
                let query = ask.query(&self.history.newest().tables);
                self.followers.insert(0, Follower::new(self.store, query, take.clone(), *period));
                self.followers.truncate(FOLLOWERS);
            }
            Step::Audit { source, age } => self.audit(*source, *age),
        }
    }

    fn write(&mut self, replace: bool, abort: bool, edit: impl FnOnce(&mut Draft<'_>, &Version)) {
        let (last, empty) = (self.history.newest(), Tables::default());
        let (txn, base) = if replace {
            (self.store.replace(), &empty)
        } else {
            (self.store.write(), &last.tables)
        };
        let mut draft = Draft::new(txn, base, &mut self.highest_revision, self.reached);
        edit(&mut draft, last);
        let committed = (!abort).then(|| draft.commit());
        let Some((snapshot, tables, changes)) =
            committed.filter(|(.., changes)| replace || !changes.is_empty())
        else {
            return check_feed(&mut self.feed, None);
        };
        self.reached.note_if(Class::DeepTree, tables.of(Source::Items).len() > DEEP);
        self.history.0.push(Version { tables, changes, is_replacement: replace });
        self.snapshots[self.history.now()].get_or_init(|| snapshot);
        check_feed(&mut self.feed, Some(self.history.newest()));
    }

    fn snapshot(&self, age: usize) -> (usize, &'a Snapshot) {
        let version = self.history.now().saturating_sub(age);
        (version, self.snapshots[version].get().expect("every version is kept"))
    }

    fn audit(&self, source: Source, age: usize) {
        let (version, snapshot) = self.snapshot(age);
        let query = Query { source, form: Form::All };
        let mut rows = query.rows(snapshot.view()).stored();
        for (_, filed) in self.history.0[version].tables.answer(&query).entries {
            assert_same(rows.next(), Some(filed));
        }
        assert_same(rows.next(), None);
    }

    fn compare(&mut self, step_number: usize) {
        for watcher in &mut self.watchers {
            watcher.after_step(&self.history);
            if watcher.has_fired() {
                watcher.check(&self.history);
                self.lingering += usize::from(watcher.may_linger());
                let set = self.spare_sets.next().expect("there are sets enough for every step");
                *watcher = Watcher::new(set, self.reached);
            }
        }
        for follower in &mut self.followers {
            if step_number.is_multiple_of(follower.period) {
                follower.check(&self.history, self.reached);
            }
        }

        let stats = self.store.stats();
        let rows = Source::TABLES.map(|t| (t.names().0, self.history.newest().tables.of(t).len()));
        assert_eq!(Vec::from_iter(stats.tables.iter().map(|t| (t.name, t.rows))), rows);
        assert_eq!(stats.commits, self.history.now() as u64);
        let armed = self.watchers.iter().filter(|watcher| watcher.is_waiting_on_reads()).count();
        assert_eq!(stats.armed_sets, armed);
        assert_eq!(stats.armed_spans == 0, armed == 0, "{stats:?}");
        let may_linger = self.lingering > 0 || self.watchers.iter().any(Watcher::may_linger);
        assert!(armed > 0 || may_linger || stats.registered_spans == 0, "{stats:?}");
    }

    fn finish(mut self) {
        self.watchers.iter_mut().for_each(|watcher| watcher.check(&self.history));
        Source::ALL.into_iter().for_each(|source| self.audit(source, 0));
    }
}
