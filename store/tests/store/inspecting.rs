//! Seeing who waits on a store, and what it holds.

use watchpost_store::{InspectError, Store, WatchSet};

use crate::support::*;
use crate::task::Task;

fn waiting(store: &Store) -> Vec<String> {
    let describe = |it: watchpost_store::Waiter| {
        format!("{}: {} {:?} {}", it.name.unwrap_or_default(), it.table, it.index, it.reads)
    };
    store.waiters().into_iter().map(describe).collect()
}

#[test]
fn waiters_are_listed_by_set_and_index_without_their_keys() {
    let (store, named) = (store_of([("secret", 1)]), WatchSet::named("router"));
    let snapshot = store.read();
    let view = snapshot.watching(&named);
    let _ = (
        view.get(&ITEMS, "secret"),
        view.prefix(&ITEMS, "sec").count(),
        view.list(&BY_VALUE, 1).count(),
    );
    let (unnamed, _unarmed) =
        (watching(&store, |it| it.len(&NUMBERS)), watching(&store, |it| it.len(&ITEMS)));
    let _armed = (named.selectable(), unnamed.selectable());

    let all = ["router: items None 2", "router: items Some(\"value\") 1", ": numbers None 1"];
    assert_eq!(waiting(&store), all);
    let logged = format!("{:?} {store:?} {named:?} {snapshot:?}", store.waiters());
    assert!(logged.contains("router") && !logged.contains("sec"), "{logged}");
    assert_eq!(store.waiters_with_keys()[0].keys, [r#""secret\x00""#, r#""sec".."sed""#]);

    put(&store, &ITEMS, [("other", 1)]);
    assert_eq!(waiting(&store), all[2..]);
}

#[test]
fn a_large_set_is_listed_whole_and_only_while_it_is_awaited() {
    let store = store_of([]);
    let watch = watching(&store, |view| (0..20_000).for_each(|key| _ = view.get(&NUMBERS, key)));
    let armed = watch.selectable();
    assert_eq!(waiting(&store), [": numbers None 20000"]);
    drop(armed);
    assert!(store.waiters().is_empty());
}

#[test]
fn receivers_are_listed_under_their_names() {
    let store = store_of([("a", 1)]);
    let mut live = store.live(|view| value(view, "a")).named("live");
    let mut follower = store.follow(&NUMBERS).named("follower");
    let queue = store.work_queue(&ITEMS).named("queue");
    assert!(live.recv().is_ok() && follower.recv().is_ok());
    assert_eq!(format!("{live:?}"), r#"Live { name: Some("live"), .. }"#);
    let job = queue.recv().unwrap();
    job.view().get(&NUMBERS, 1);
    job.done();

    let _tasks = (
        Task::waiting(live.recv_async()),
        Task::waiting(follower.recv_async()),
        Task::waiting(queue.recv_async()),
    );
    let mut listed = waiting(&store);
    listed.sort();
    let expected = ["follower: numbers", "live: items", "queue: items", "queue: numbers"];
    assert_eq!(listed, expected.map(|it| format!("{it} None 1")));
}

#[test]
fn wakeups_are_counted_under_the_table_that_was_read_and_outlast_a_replace() {
    let store = store_of([]);
    let by_index = watching(&store, |view| view.list(&BY_VALUE, 1).count());
    let by_key = watching(&store, |view| value(view, "a"));
    let other = watching(&store, |view| view.len(&NUMBERS));
    let _armed = [&by_index, &by_key, &other].map(WatchSet::selectable);
    let wakeups = || Vec::from_iter(store.stats().tables.iter().map(|table| table.wakeups));
    put(&store, &ITEMS, [("a", 1)]);
    assert_eq!(wakeups(), [2, 0]);
    store.replace().commit();
    assert_eq!((wakeups(), store.stats().wakeups), (vec![2, 1], 3));
}

#[test]
fn only_a_table_that_opts_in_shows_its_rows() {
    let store = Store::builder().table(&ITEMS).table(&NUMBERS).inspectable(&ITEMS).build().unwrap();
    let snapshot = put(&store, &ITEMS, [("b", 2), ("a", 1)]);
    let rows = Vec::from_iter(snapshot.inspect("items").unwrap());
    assert_eq!(format!("{rows:?}"), r#"[("a", 1), ("b", 2)]"#);
    assert!(matches!(
        snapshot.inspect("numbers"),
        Err(InspectError::Hidden { table: "numbers", .. })
    ));
    assert!(matches!(snapshot.inspect("item"), Err(InspectError::UnknownTable)));
}
