//! Revisions survive a load, and never stand for two writes.

use watchpost_store::{Fired, WatchSet};

use crate::support::*;

#[test]
fn a_stale_swap_stays_refused_and_a_current_one_is_accepted() {
    let saved = new_store();
    let stale = put(&saved, &TASKS, task(1, "ida"));
    let current = put(&saved, &TASKS, task(1, "omar"));
    let store = reloaded(&bytes_of(&saved));
    assert!(!accepts(&store, 1, stale) && accepts(&store, 1, current));
}

#[test]
fn the_revision_of_a_deleted_row_is_not_used_again() {
    // Above what the clock gives, so only the file can have told the store.
    let store = reloaded(&file_of("#store\n{\"Revision\":4000000000000000000,\"Ready\":[]}\n"));
    let deleted = put(&store, &TASKS, task(1, "ida"));
    assert!(u64::from(deleted) > 4_000_000_000_000_000_000);
    let mut txn = store.write();
    txn.delete(&TASKS, 1).unwrap();
    txn.commit();
    assert!(put(&reloaded(&bytes_of(&store)), &TASKS, task(1, "omar")) > deleted);
}

#[test]
fn revisions_given_out_after_the_save_are_not_used_again() {
    let first = sample();
    let bytes = bytes_of(&first);
    let lost = Vec::from_iter((0..50).map(|n| put(&first, &TASKS, task(1, &n.to_string()))));
    let revision = put(&reloaded(&bytes), &TASKS, task(1, "after the crash"));
    assert!(lost.iter().all(|lost| *lost < revision));
}

#[test]
fn going_back_keeps_unchanged_revisions_and_revives_no_stale_one() {
    let store = new_store();
    let [kept, stale] = [1, 2].map(|id| put(&store, &TASKS, task(id, "ida")));
    let bytes = bytes_of(&store);
    let undone = put(&store, &TASKS, task(2, "omar"));

    assert_eq!(load(&store, &bytes).view().get(&TASKS, 2), Some(&task(2, "ida")));
    assert!(accepts(&store, 1, kept));
    assert!(!accepts(&store, 2, stale) && !accepts(&store, 2, undone));
}

#[test]
fn another_stores_row_does_not_take_a_revision_that_this_one_has_used() {
    let (here, there) = (new_store(), new_store());
    let seen = put(&here, &TASKS, task(1, "ida"));
    assert_eq!(put(&there, &TASKS, task(1, "omar")), seen);
    put(&there, &OWNERS, "omar".into());
    let ahead = put(&there, &TASKS, task(2, "omar"));

    load(&here, &bytes_of(&there));
    assert!(!accepts(&here, 1, seen) && accepts(&here, 2, ahead));
}

#[test]
fn a_refused_file_does_not_cost_the_next_one_its_revisions() {
    let (saved, store) = (sample(), new_store());
    let row = "[90,{\"id\":1,\"owner\":\"ida\"}]\n";
    store.load_from(&file_of(&format!("#\"tasks\"\n{row}{row}"))[..]).unwrap_err();
    load(&store, &bytes_of(&saved));
    assert_eq!(stamped(&store, &OWNERS), stamped(&saved, &OWNERS));
}

#[test]
fn awaiting_more_sources_does_not_cost_a_new_store_the_saved_revisions() {
    let saved = sample();
    let more = ["a", "b", "c", "d"].into_iter().fold(schema(), |it, name| it.awaits(&OWNERS, name));
    let store = built(more);
    load(&store, &bytes_of(&saved));
    assert_eq!(stamped(&store, &OWNERS), stamped(&saved, &OWNERS));
}

#[test]
fn a_late_check_after_a_load_fires_for_a_change_and_for_nothing_else() {
    let ahead = file_of("#\"tasks\"\n[4000000000000000000,{\"id\":1,\"owner\":\"ida\"}]\n");
    for bytes in [ahead, bytes_of(&sample())] {
        let store = sample();
        let (loaded, [changed, untouched]) =
            (load(&store, &bytes), [(); 2].map(|()| WatchSet::new()));
        loaded.watching(&untouched).get(&TASKS, 1);
        loaded.watching(&changed).list(&BY_OWNER, "eve").count();
        put(&store, &TASKS, task(3, "eve"));
        // More than the store remembers, so that the sets compare revisions.
        (10..600).for_each(|id| _ = put(&store, &TASKS, task(id, "filler")));
        assert!(matches!(changed.fired(), Some(Fired::Changed(_))));
        assert_eq!(untouched.fired(), None);
    }
}
