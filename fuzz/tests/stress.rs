//! Real threads on the real locks. Each test does a fixed amount of work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, bounded, never, select};
use futures_lite::future::block_on;
use watchpost_store::{Fired, Index, Store, Table, Txn, View, WatchSet};

/// Turns a lost wake-up, which would hang, into a failure.
fn within_a_generous_time(test: impl FnOnce() + Send + 'static) {
    let (running, finished) = bounded::<()>(0);
    let test = thread::spawn(move || {
        let _running = running;
        test();
    });
    let outcome = finished.recv_timeout(Duration::from_secs(120));
    assert_eq!(outcome, Err(RecvTimeoutError::Disconnected), "a thread was never woken");
    test.join().expect("the test panicked");
}

#[derive(Clone, PartialEq)]
struct Account {
    id: u32,
    balance: i64,
}

static CHECKING: Table<Account, u32> = Table::new("checking", |account| account.id);
static SAVINGS: Table<Account, u32> = Table::new("savings", |account| account.id);
static CHECKING_BALANCE: Index<Account, i64> = Index::new(&CHECKING, "balance", |a| a.balance);
static SAVINGS_BALANCE: Index<Account, i64> = Index::new(&SAVINGS, "balance", |a| a.balance);

const ACCOUNTS: u32 = 40;

fn transfer(txn: &mut Txn<'_>, number: u32) {
    let amount = i64::from(number % 17 + 1);
    txn.update(&CHECKING, number % ACCOUNTS, |from| from.balance -= amount).expect("it exists");
    txn.update(&SAVINGS, number * 7 % ACCOUNTS, |to| to.balance += amount).expect("it exists");
}

/// The money in savings, after asserting that all of it left checking, by every index.
fn saved(view: View<'_, '_>) -> i64 {
    let all = [
        view.all(&CHECKING),
        view.all(&CHECKING_BALANCE),
        view.all(&SAVINGS),
        view.all(&SAVINGS_BALANCE),
    ];
    let sums =
        all.map(|rows| rows.fold((0, 0), |(count, sum), row| (count + 1, sum + row.balance)));
    let saved = sums[2].1;
    assert_eq!(sums, [-saved, -saved, saved, saved].map(|sum| (ACCOUNTS, sum)));
    saved
}

#[test]
fn every_snapshot_feed_and_live_result_shows_whole_transfers() {
    const WRITERS: u32 = 3;
    const TRANSFERS: u32 = 1500;
    let is_aborted = |number: u32| number.is_multiple_of(5);
    let kept = move || (0..TRANSFERS).filter(move |&number| !is_aborted(number));
    let total: i64 = kept().map(|number| i64::from(number % 17 + 1)).sum();

    within_a_generous_time(move || {
        let builder = Store::builder().table(&CHECKING).table(&SAVINGS);
        let store = &builder.index(&CHECKING_BALANCE).index(&SAVINGS_BALANCE).build().unwrap();
        let mut txn = store.write();
        for id in 0..ACCOUNTS {
            txn.put(&CHECKING, Account { id, balance: 0 }).unwrap();
            txn.put(&SAVINGS, Account { id, balance: 0 }).unwrap();
        }
        txn.commit();
        let (start, mut feed) = store.feed(usize::MAX);
        let live = store.live(saved);

        thread::scope(|scope| {
            for writer in 0..WRITERS {
                scope.spawn(move || {
                    for number in (writer..TRANSFERS).step_by(WRITERS as usize) {
                        let mut txn = store.write();
                        transfer(&mut txn, number);
                        if !is_aborted(number) {
                            txn.commit();
                        }
                    }
                });
            }
            for mut live in [live.clone(), live] {
                scope.spawn(move || rises_to(total, || *live.recv().unwrap()));
                scope.spawn(move || {
                    let mut watch: Option<WatchSet> = None;
                    rises_to(total, || {
                        watch.as_ref().map(WatchSet::wait);
                        saved(store.read().watching(watch.insert(WatchSet::new())))
                    });
                });
            }
            let mut sum = 0;
            for _ in kept() {
                let commit = feed.recv().unwrap();
                let [change] = commit.changes(&SAVINGS) else { panic!("one account a transfer") };
                sum += change.after().unwrap().balance - change.before().unwrap().balance;
                assert_eq!(saved(commit.snapshot().view()), sum);
            }
        });
        assert_eq!((saved(start.view()), saved(store.read().view())), (0, total));
        assert_nothing_armed(store);
    });
}

/// Every wake-up must bring a later state than the last.
fn rises_to(total: i64, mut next: impl FnMut() -> i64) {
    let mut last = -1;
    while last < total {
        let now = next();
        assert!(now > last, "{now} came after {last}");
        last = now;
    }
}

fn assert_nothing_armed(store: &Store) {
    let stats = store.stats();
    assert_eq!((stats.armed_sets, stats.armed_spans, stats.registered_spans), (0, 0, 0));
}

/// Each player's latest turn.
static TURNS: Table<(usize, usize), usize> = Table::new("turns", |(player, _)| *player);

const WAYS_TO_WAIT: [fn(&WatchSet) -> Fired; 4] = [
    WatchSet::wait,
    |watch| block_on(watch.changed()),
    |watch| {
        let woken = watch.selectable();
        select! {
            recv(woken) -> _ => watch.fired().expect("the channel was ready"),
            recv(never::<()>()) -> _ => unreachable!(),
        }
    },
    |watch| loop {
        if let Some(fired) = watch.wait_timeout(Duration::from_micros(20)) {
            break fired;
        }
    },
];

fn put(store: &Store, rows: impl IntoIterator<Item = (usize, usize)>) {
    let mut txn = store.write();
    for row in rows {
        txn.put(&TURNS, row).expect("the table is registered");
    }
    txn.commit();
}

#[test]
fn a_baton_goes_round_every_kind_of_waiter_amid_unrelated_commits() {
    const LAPS: usize = 600;
    const PLAYERS: usize = WAYS_TO_WAIT.len();

    within_a_generous_time(|| {
        let store = Store::builder().table(&TURNS).build().unwrap();
        put(&store, (0..PLAYERS).map(|player| (player, 0)));
        let over = Arc::new(AtomicBool::new(false));
        // Commits this large push the baton's key out of the store's memory of recent ones.
        let noise = thread::spawn({
            let (store, over) = (store.clone(), Arc::clone(&over));
            move || {
                for round in (0..LAPS).take_while(|_| !over.load(Ordering::Relaxed)) {
                    put(&store, (100..230).map(|key| (key, round)));
                }
            }
        });
        put(&store, [(0, 1)]);

        thread::scope(|scope| {
            for (player, wait) in WAYS_TO_WAIT.into_iter().enumerate() {
                let store = &store;
                scope.spawn(move || {
                    for lap in 1..=LAPS {
                        let (watch, snapshot) = (WatchSet::new(), store.read());
                        let view = snapshot.watching(&watch);
                        let turn = match lap % 2 {
                            0 => view.get(&TURNS, player),
                            _ => view.range(&TURNS, player..).first(),
                        };
                        if turn != Some(&(player, lap)) {
                            assert!(matches!(wait(&watch), Fired::Changed(_)));
                            assert_eq!(
                                store.read().view().get(&TURNS, player),
                                Some(&(player, lap))
                            );
                        }
                        put(store, [((player + 1) % PLAYERS, lap + (player + 1) / PLAYERS)]);
                    }
                });
            }
        });
        over.store(true, Ordering::Relaxed);
        noise.join().unwrap();
        assert_nothing_armed(&store);
    });
}
