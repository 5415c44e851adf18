//! What each kind of table holds after a load.

use watchpost_store::{FeedError, Fired, SaveErrorKind, Store, Table, WatchSet};

use crate::support::*;

static LATER: Table<u32, u32> = Table::new("later", |number| *number);

#[test]
fn a_table_that_would_be_left_out_stops_a_save_and_a_load() {
    let (store, mut bytes) = (built(schema().table(&LATER)), Vec::new());
    put(&store, &LATER, 1);
    let saving = store.read().write_to(&mut bytes).unwrap_err();
    for error in [saving, store.load_from(&bytes_of(&sample())[..]).unwrap_err()] {
        assert!(
            matches!(error.kind(), SaveErrorKind::Undeclared { table: "later", .. }),
            "{error}"
        );
    }
    assert!(bytes.is_empty());
    assert_eq!(stamped(&store, &LATER).len(), 1);
}

#[test]
fn derived_tables_are_rebuilt_with_new_revisions_and_stay_true() {
    let saved = sample();
    let store = reloaded(&bytes_of(&saved));
    let [(row, revision)] = &stamped(&store, &LOAD)[..] else { panic!("one owner") };
    assert_eq!(*row, ("ida".into(), 1));
    assert!(*revision > put(&saved, &TASKS, task(9, "omar")));

    put(&store, &TASKS, task(3, "ida"));
    assert_eq!(store.read().view().get(&LOAD, "ida").unwrap().1, 2);
}

#[test]
fn a_derived_table_is_not_saved_however_it_is_added() {
    static DOUBLED: Table<(u32, u32), u32> = Table::new("doubled", |pair| pair.0);
    let store_with = |factor| {
        let tables = Store::builder().saved_table(&LATER).saved_table(&DOUBLED);
        built(tables.derive(&DOUBLED, &LATER, move |_, n| Some((*n, n * factor))))
    };
    let old = store_with(2);
    put(&old, &LATER, 5);
    assert_eq!(load(&store_with(3), &bytes_of(&old)).view().get(&DOUBLED, 5), Some(&(5, 15)));
}

#[test]
fn readiness_is_as_it_was_saved_but_for_transient_tables_and_new_sources() {
    let (ready, unready) = (bytes_of(&sample()), bytes_of(&new_store()));
    let store = sample();

    let loaded = load(&store, &ready);
    assert!(loaded.view().is_ready(&TASKS) && loaded.view().is_ready(&LOAD));
    assert_eq!(
        (loaded.view().awaited(&CACHE), loaded.view().all(&CACHE).count()),
        (vec!["warm-up"], 0)
    );
    assert!(!load(&store, &unready).view().is_ready(&TASKS));

    let loaded = load(&built(schema().awaits(&TASKS, "archive")), &ready);
    assert_eq!(loaded.view().awaited(&TASKS), ["archive"]);
    assert!(!loaded.view().is_ready(&LOAD));
}

#[test]
fn a_table_added_later_loads_as_empty() {
    let store = built(schema().saved_table(&LATER));
    put(&store, &LATER, 1);
    let loaded = load(&store, &bytes_of(&sample()));
    assert_eq!((loaded.view().all(&LATER).count(), loaded.view().all(&TASKS).count()), (0, 2));
}

#[test]
fn any_text_can_name_a_table() {
    static STORE: Table<u32, u32> = Table::new("store", |number| *number);
    static ODD: Table<u32, u32> = Table::new("a\n#\"b\\", |number| *number);
    let new = || built(Store::builder().saved_table(&STORE).saved_table(&ODD));
    let (saved, store) = (new(), new());
    let revisions = [put(&saved, &STORE, 1), put(&saved, &ODD, 2)];
    load(&store, &bytes_of(&saved));
    assert_eq!(
        [stamped(&store, &STORE), stamped(&store, &ODD)],
        [[(1, revisions[0])], [(2, revisions[1])]]
    );
}

#[test]
fn every_kind_of_reader_hears_of_a_load() {
    let (store, watch) = (new_store(), WatchSet::new());
    let (before, mut feed) = store.feed(10);
    before.watching(&watch).get(&TASKS, 1);
    let (mut follower, mut live) = (store.follow(&TASKS), store.live(|it| it.all(&TASKS).count()));
    assert_eq!((follower.recv().unwrap().len(), *live.recv().unwrap()), (0, 0));

    load(&store, &bytes_of(&sample()));
    assert_eq!(watch.fired(), Some(Fired::Abandoned));
    assert_eq!(feed.recv().unwrap_err(), FeedError::Replaced);
    assert_eq!((follower.recv().unwrap().len(), *live.recv().unwrap()), (2, 2));
}
