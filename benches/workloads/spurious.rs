//! `spurious`: wake-ups caused by commits that change no watcher's result.
//!
//! Watchers are polled after each commit, and read again when they have fired. An absent key is a
//! row's id plus "a"; an inserted one is a row's id plus "b".

use watchpost_benches::{Fixture, Random, Row, SERVICES, put};
use watchpost_store::{Selectable, Store, View, WatchSet};

use crate::measure::Meter;

const WATCHERS: usize = 10_000;
const COMMITS: usize = 1000;
const LIMIT: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Absent,
    Present,
    Range,
}

const KINDS: [(Kind, &str); 3] =
    [(Kind::Absent, "absent"), (Kind::Present, "present"), (Kind::Range, "range")];

struct Watcher {
    kind: Kind,
    /// The number of the row that the key comes from.
    row: usize,
    key: (String, String),
    /// Ready once the watcher's set has fired, and keeps it armed until then.
    armed: Option<Selectable<'static>>,
    result: Option<u64>,
    wakes: usize,
}

impl Watcher {
    fn new(fixture: &Fixture, kind: Kind, row: usize) -> Self {
        let Row { node, id, .. } = fixture.rows[row].clone();
        let key = (node, if kind == Kind::Absent { id + "a" } else { id });
        let mut watcher = Self { kind, row, key, armed: None, result: None, wakes: 0 };
        watcher.result = watcher.query(fixture.store.read().view());
        watcher.arm(&fixture.store);
        watcher
    }

    fn query(&self, view: View<'_, '_>) -> Option<u64> {
        let (key, port) = ((&*self.key.0, &*self.key.1), |row: &Row| u64::from(row.port));
        match self.kind {
            Kind::Range => Some(view.range(&SERVICES, key..).take(LIMIT).map(port).sum()),
            Kind::Absent | Kind::Present => view.get(&SERVICES, key).map(port),
        }
    }

    fn arm(&mut self, store: &Store) {
        // Leaked, since the watcher could not both own the set and borrow it.
        let watch = Box::leak(Box::new(WatchSet::new()));
        self.check(store.read().watching(watch));
        self.armed = Some(watch.selectable());
    }

    fn has_fired(&self) -> bool {
        self.armed.as_ref().is_some_and(|armed| !armed.is_empty())
    }

    fn poll(&mut self, store: &Store) {
        if self.has_fired() {
            self.wakes += 1;
            self.arm(store);
        }
    }

    fn check(&self, view: View<'_, '_>) {
        assert!(self.query(view) == self.result, "a watcher's result changed");
    }
}

pub fn spurious(meter: Meter, fixture: &mut Fixture) {
    let (mut random, mut in_result) = (Random::new(), vec![false; meter.rows]);
    let mut watchers = Vec::with_capacity(WATCHERS);
    for n in 0..WATCHERS {
        let (kind, i) = (KINDS[n % 3].0, random.below(meter.rows - LIMIT));
        match kind {
            Kind::Absent => {}
            Kind::Present => in_result[i] = true,
            Kind::Range => in_result[i..i + LIMIT].fill(true),
        }
        watchers.push(Watcher::new(fixture, kind, i));
    }

    for n in 0..COMMITS {
        let mut i = random.below(meter.rows);
        while in_result[i] {
            i = random.below(meter.rows);
        }
        if n % 2 == 0 {
            let mut row = fixture.rows[i].clone();
            row.id.push('b');
            put(&fixture.store, [row]);
        } else {
            fixture.change(i);
        }
        watchers.iter_mut().for_each(|watcher| watcher.poll(&fixture.store));
    }
    check_silence_was_right(fixture, &watchers);

    let woken = watchers.iter().filter(|watcher| watcher.wakes > 0);
    meter.report("spurious", woken.clone().count() as f64, "watchers");
    for (kind, name) in KINDS {
        let woken = woken.clone().filter(|watcher| watcher.kind == kind);
        meter.report(&format!("spurious_{name}"), woken.clone().count() as f64, "watchers");
        let wakes: usize = woken.map(|watcher| watcher.wakes).sum();
        meter.report(&format!("spurious_{name}_wakes"), wakes as f64, "wakes");
    }
}

/// A set that never fires would score 0 too, so every result must still hold, and every watcher
/// must fire once its result does change.
fn check_silence_was_right(fixture: &mut Fixture, watchers: &[Watcher]) {
    watchers.iter().for_each(|watcher| watcher.check(fixture.store.read().view()));
    let change = |watcher: &Watcher| match watcher.kind {
        Kind::Absent => Row { id: watcher.key.1.clone(), ..fixture.rows[watcher.row].clone() },
        Kind::Present | Kind::Range => fixture.changed(watcher.row),
    };
    let rows: Vec<_> = watchers.iter().map(change).collect();
    put(&fixture.store, rows);
    assert!(watchers.iter().all(Watcher::has_fired), "a watcher missed a change");
}
