//! Commands and own writes commit or abort together.

use std::sync::Arc;

use watchpost::store::{Cursor, Store, Table, WriteError};
use watchpost::tables::{CHECKS, INSTANCES, NODES, Place};
use watchpost::{Check, CheckStatus, Node, WatchSet};

use crate::support::*;

#[test]
fn nothing_shows_before_the_commit_or_after_an_abort() {
    let (catalog, watch) = (new_catalog(), WatchSet::new());
    let before = catalog.read();
    before.watching(&watch).health("web");
    before.watching(&watch).tables().get(&RACKS, "ash");
    for commits in [false, true] {
        let mut txn = catalog.write();
        txn.apply(on("ash", "web")).unwrap();
        txn.put(&RACKS, rack("ash", 7)).unwrap();
        assert_eq!(summary(txn.view(), "ash"), Some((1, Some(7))));
        assert!(bytes_of(&catalog.read()) == bytes_of(&before) && watch.fired().is_none());
        if commits {
            txn.commit();
        }
    }
    assert!(watch.fired().is_some());
    assert_eq!(summary(catalog.read().view(), "ash"), Some((1, Some(7))));
    assert_eq!(catalog.stats().commits, 1);
}

#[test]
fn a_refused_command_leaves_nothing_and_the_transaction_goes_on() {
    let catalog = new_catalog();
    let mut txn = catalog.write();
    txn.apply(on("ash", "web")).unwrap();
    txn.put(&RACKS, rack("ash", 7)).unwrap();
    // The node and the instance are written before the check is found to have no service.
    let orphan = Check::new("alive", CheckStatus::Passing).for_service("absent");
    txn.apply(on("birch", "db").with_check(orphan)).unwrap_err();
    assert_eq!(txn.apply(on("ash", "api")).unwrap().index, 3);

    let snapshot = txn.commit();
    assert_eq!(snapshot.view().service_names().value, ["api", "web"]);
    assert_eq!(summary(snapshot.view(), "ash"), Some((2, Some(7))));
    assert_eq!(summary(snapshot.view(), "birch"), None);
}

#[test]
fn only_commands_write_the_catalogs_tables() {
    let catalog = new_catalog();
    catalog.apply(on("ash", "web")).unwrap();
    let before = bytes_of(&catalog.read());
    let mut txn = catalog.write();
    for command_came_first in [false, true] {
        if command_came_first {
            assert!(!txn.apply(on("ash", "web")).unwrap().changed);
        }
        let errors = [
            txn.put(&NODES, Arc::new(Node::new("birch", ""))).unwrap_err(),
            txn.delete(&NODES, (Place::default(), "ash")).unwrap_err(),
            txn.delete_all(&INSTANCES, |view| view.all(&INSTANCES)).unwrap_err(),
            txn.sync(&CHECKS, []).unwrap_err(),
        ];
        assert!(errors.iter().all(|it| matches!(it, WriteError::Reserved { .. })), "{errors:?}");
    }
    assert!(bytes_of(&txn.commit()) == before);
}

#[test]
fn own_writes_take_an_index_only_if_no_command_did_and_they_change_something() {
    let catalog = new_catalog();
    let indexes = || {
        let now = catalog.read();
        [now.last_index(), now.view().index_of(&RACKS), now.view().index_of(&SUMMARIES)]
    };
    put_rack(&catalog, "ash", 1);
    assert_eq!(indexes(), [2, 2, 1]);

    let mut txn = catalog.write();
    txn.put(&RACKS, rack("ash", 2)).unwrap();
    txn.put(&RACKS, rack("ash", 1)).unwrap();
    txn.commit();
    assert_eq!(indexes(), [2, 2, 1]);

    catalog.apply(on("ash", "web")).unwrap();
    assert_eq!(indexes(), [3, 2, 3]);

    let mut txn = catalog.write();
    txn.put(&RACKS, rack("birch", 2)).unwrap();
    txn.apply(watchpost::Command::set_system_metadata("moved", "yes")).unwrap();
    assert_eq!(txn.commit().view().index_of(&NODES), 4);
    assert_eq!(indexes(), [4, 4, 3]);
}

#[test]
fn places_sort_by_their_names_and_hold_only_their_own_rows() {
    type Row = ([&'static str; 3], &'static str);
    static ROWS: Table<Row, (Place<'static>, String)> =
        Table::new("rows", |([peer, partition, namespace], name)| {
            (Place::new(peer, partition, namespace), name)
        });
    let places = [["", "", ""], ["", "", "a"], ["", "a", ""], ["a", "", ""]];
    // The second could be taken for the parts of another place.
    let rows_in = |place| ["", "\x17\0\x17\0\x17a", "a"].map(|name| (place, name));
    let store = Store::builder().table(&ROWS).build().unwrap();
    let mut txn = store.write();
    places.into_iter().rev().flat_map(rows_in).for_each(|row| txn.insert(&ROWS, row).unwrap());

    assert!(txn.view().all(&ROWS).copied().eq(places.into_iter().flat_map(rows_in)));
    for names @ [peer, partition, namespace] in places {
        let found = txn.view().under(&ROWS, (Place::new(peer, partition, namespace),));
        assert!(found.eq(&rows_in(names)));
    }
}

#[test]
fn a_cursors_version_goes_with_the_encoding_of_a_place() {
    let node = Arc::new(Node::new("a", "10.0.0.1"));
    for (peer, key) in [("", "006100"), ("p", "17700017001700006100")] {
        let text = Cursor::new(&NODES, (Place::new(peer, "", ""), "a"), &node).to_string();
        // The checksum lies between them.
        assert_eq!((&text[..2], &text[10..]), ("c2", key));
    }
}
