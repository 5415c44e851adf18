//! What a feed holds for a reader that is far behind, and who frees it.

use std::sync::Arc;
use std::time::Duration;

use watchpost_store::{Commit, FeedError, Snapshot, Store, Table, UniqueIndex};

use crate::support::*;

type Seat = (u32, u32);

static SEATS: Table<Seat, u32> = Table::new("seats", |seat| seat.0);
static BY_HOLDER: UniqueIndex<Seat, u32> = UniqueIndex::new(&SEATS, "holder", |seat| seat.1);

#[test]
fn every_commit_of_a_backlog_has_its_own_snapshot_in_whatever_order_it_is_asked_for() {
    let store = Store::builder().table(&SEATS).index(&BY_HOLDER).build().unwrap();
    let (_, mut feed) = store.feed(100_000);
    let contents = |snapshot: &Snapshot| {
        let rows =
            snapshot.view().all(&BY_HOLDER).stored().chain(snapshot.view().all(&SEATS).stored());
        Vec::from_iter(rows.map(|row| (**row, row.revision())))
    };
    let (mut expected, mut commits) = (Vec::new(), Vec::<Commit>::new());
    for round in 0..200 {
        // Rows come and go, and trade their unique keys.
        let mut txn = store.write();
        txn.sync(&SEATS, (round % 7..10 + round % 5).map(|n| (n, (n + round) % 20))).unwrap();
        expected.push(contents(&txn.commit()));
        if round % 60 == 50 {
            commits.extend((0..20).map(|_| feed.recv().unwrap()));
        }
    }
    drop(store);
    commits.extend(std::iter::from_fn(|| feed.recv().ok()));
    assert_eq!(commits.len(), 200);
    for at in (0..100).chain((100..200).map(|at| 100 + at * 37 % 100)) {
        assert_eq!(contents(commits[at].snapshot()), expected[at], "commit {at}");
    }
}

/// Every row shares one counter, which tells how many are alive.
static COUNTED: Table<(u32, Arc<()>), u32> = Table::new("counted", |row| row.0);

#[test]
fn no_commit_frees_more_than_a_little_of_a_lost_backlog() {
    for (rows_in_commit, is_replaced) in [(1, false), (1, true), (500, false)] {
        let store = Store::builder().table(&COUNTED).table(&NUMBERS).build().unwrap();
        let (counter, feeds) = (Arc::new(()), [(); 2].map(|()| store.feed(2000).1));
        for _ in 0..1000 / rows_in_commit {
            put(&store, &COUNTED, (0..rows_in_commit).map(|n| (n, Arc::clone(&counter))));
            let mut txn = store.write();
            txn.sync(&COUNTED, []).unwrap();
            txn.commit();
        }
        if is_replaced {
            store.replace().commit();
        }
        let mut alive = 1000;
        for number in 0..200 {
            put(&store, &NUMBERS, [number]);
            let before = std::mem::replace(&mut alive, Arc::strong_count(&counter) - 1);
            assert!(before - alive <= 128, "{before} to {alive}");
        }
        assert_eq!(alive, 0, "later commits free it all in the end");
        let ending = if is_replaced { FeedError::Replaced } else { FeedError::Lagged };
        assert_eq!(feeds.map(|mut it| it.recv_timeout(Duration::ZERO).err()), [Some(ending); 2]);
    }
}
