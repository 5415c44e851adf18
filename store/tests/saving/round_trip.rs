//! Random writes, saves and loads among a few stores.

use std::collections::{BTreeMap, HashSet};

use watchpost_store::{Revision, Store};

use crate::support::*;

/// A store, and each task's revisions that have been seen in it and then gone stale.
struct Observed {
    store: Store,
    current: BTreeMap<(u32, Revision), Task>,
    stale: HashSet<(u32, Revision)>,
}

impl Observed {
    fn new() -> Self {
        Self { store: new_store(), current: BTreeMap::new(), stale: HashSet::new() }
    }

    fn check(&mut self) {
        let rows = stamped(&self.store, &TASKS).into_iter();
        let now = BTreeMap::from_iter(rows.map(|(task, revision)| ((task.id, revision), task)));
        for (write, task) in &now {
            assert!(!self.stale.contains(write), "{write:?} came back");
            assert_eq!(self.current.get(write).unwrap_or(task), task, "{write:?} has two rows");
        }
        self.stale.extend(self.current.keys().filter(|write| !now.contains_key(write)));
        for ((owner, count), _) in stamped(&self.store, &LOAD) {
            assert_eq!(count, now.values().filter(|task| task.owner == owner).count());
        }
        assert_eq!(stamped(&self.store, &LOAD).len(), stamped(&self.store, &OWNERS).len());
        self.current = now;
    }
}

fn write(store: &Store, random: &mut fastrand::Rng) {
    let mut txn = store.write();
    for _ in 0..random.u8(1..4) {
        let (id, owner) = (random.u32(..5), ["ida", "o\"mar\n", ""][random.usize(..3)]);
        let ticket = random.bool().then(|| random.u32(..4));
        // A clash of tickets is refused, and the transaction goes on.
        match random.u8(..6) {
            0 => _ = txn.delete(&TASKS, id),
            1 => _ = txn.put(&OWNERS, owner.into()),
            _ => _ = txn.put(&TASKS, Task { ticket, ..task(id, owner) }),
        }
    }
    if random.u8(..5) > 0 {
        txn.commit();
    }
}

#[test]
fn contents_round_trip_and_no_revision_repeats() {
    for seed in 0..60 {
        let (mut random, mut files) = (fastrand::Rng::with_seed(seed), Vec::new());
        let mut stores = [Observed::new(), Observed::new()];
        for _ in 0..60 {
            let observed = &mut stores[random.usize(..2)];
            let step = random.u8(..8);
            match (step, random.choice(0..files.len())) {
                (0, _) => files.push((bytes_of(&observed.store), stamped(&observed.store, &TASKS))),
                (1, Some(file)) => {
                    let (bytes, rows) = &files[file];
                    let loaded = load(&observed.store, bytes);
                    assert!(
                        loaded.view().all(&TASKS).eq(rows.iter().map(|it| &it.0)),
                        "seed {seed}"
                    );
                }
                (2, _) => {
                    observed.store = reloaded(&bytes_of(&observed.store));
                    let rows = observed.current.iter().map(|(at, task)| (task.clone(), at.1));
                    assert_eq!(
                        stamped(&observed.store, &TASKS),
                        Vec::from_iter(rows),
                        "seed {seed}"
                    );
                }
                _ => write(&observed.store, &mut random),
            }
            observed.check();
        }
    }
}

#[test]
fn a_store_of_many_frames_round_trips() {
    let saved = new_store();
    let mut txn = saved.write();
    txn.sync(&TASKS, (0..5000).map(|id| task(id, &(id % 7).to_string()))).unwrap();
    txn.commit();
    let store = reloaded(&bytes_of(&saved));
    assert!(stamped(&store, &TASKS) == stamped(&saved, &TASKS));
    assert_eq!(store.read().view().list(&BY_OWNER, "3").count(), 714);
}
