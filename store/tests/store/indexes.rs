//! Keys, indexes and queries.

use watchpost_store::{Index, Store, Table, UniqueIndex, WriteError};

use crate::support::*;

type User = (u32, &'static str, u8);
static USERS: Table<User, u32> = Table::new("users", |user| user.0);
static BY_AGE: Index<User, u8> = Index::new(&USERS, "age", |user| user.2);
static BY_NICK: Index<User, String> = Index::new(&USERS, "nick", |user| user.1);
static BY_HANDLE: UniqueIndex<User, String> =
    UniqueIndex::new(&USERS, "handle", |user: &User| user.1);

fn users(rows: impl IntoIterator<Item = User>) -> Store {
    let builder = Store::builder().table(&USERS).index(&BY_AGE).index(&BY_NICK).index(&BY_HANDLE);
    let store = builder.build().expect("the schema is valid");
    put(&store, &USERS, rows);
    store
}

#[test]
fn a_unique_index_refuses_a_second_claim_and_changes_nothing() {
    let store = users([(1, "wren", 30)]);
    let mut txn = store.write();
    let error = txn.put(&USERS, (2, "wren", 40)).unwrap_err();
    assert!(matches!(error, WriteError::NotUnique { table: "users", index: "handle", .. }));
    assert!(error.to_string().contains("`handle`"));
    txn.put(&USERS, (1, "wren", 31)).unwrap();

    let snapshot = txn.commit();
    let view = snapshot.view();
    for rows in [view.all(&USERS), view.all(&BY_AGE), view.all(&BY_NICK), view.all(&BY_HANDLE)] {
        assert_eq!(Vec::from_iter(rows), [&(1, "wren", 31)]);
    }
}

#[test]
fn a_unique_key_can_pass_to_another_row_within_a_transaction() {
    let store = users([(1, "wren", 0), (2, "lark", 0)]);
    let snapshot = put(&store, &USERS, [(1, "", 0), (2, "wren", 0), (1, "lark", 0)]);
    assert!(snapshot.view().all(&BY_HANDLE).eq(&[(1, "lark", 0), (2, "wren", 0)]));
}

#[test]
fn integers_scan_in_numeric_order_both_ways() {
    let weights = [300, -2, 64, 0, 63, i64::MIN, i64::MAX];
    let snapshot = store_of(["a", "b", "c", "d", "e", "f", "g"].into_iter().zip(weights)).read();
    let scan = || snapshot.view().all(&BY_VALUE).map(|(_, weight)| *weight);
    let sorted = [i64::MIN, -2, 0, 63, 64, 300, i64::MAX];
    assert!(scan().eq(sorted));
    assert!(scan().rev().eq(sorted.into_iter().rev()));
}

#[test]
fn a_bound_takes_or_leaves_all_the_rows_with_its_key() {
    let snapshot = store_of([("p", 7), ("q", 7), ("r", 5)]).read();
    let view = snapshot.view();
    assert!(view.range(&BY_VALUE, ..=7).rev().map(|item| item.0).eq(["q", "p", "r"]));
    assert_eq!(names(view.range(&BY_VALUE, ..7)), ["r"]);
    assert_eq!(names(view.range(&BY_VALUE, 7..)), ["p", "q"]);
    assert_eq!(names(view.range(&ITEMS, ..="q")), ["p", "q"]);
}

#[test]
fn a_seek_is_not_upset_by_empty_or_nested_keys() {
    let snapshot = store_of([("", 0), ("k", 0), ("kk", 0), ("m", 0)]).read();
    assert_eq!(names(snapshot.view().range(&ITEMS, "kk"..)), ["kk", "m"]);
    assert_eq!(names(snapshot.view().range(&ITEMS, "ka"..)), ["kk", "m"]);
    assert_eq!(names(snapshot.view().range(&ITEMS, ""..)), ["", "k", "kk", "m"]);
}

#[test]
fn an_exact_lookup_is_not_a_prefix_search() {
    let snapshot = users([(1, "tap", 0), (2, "tap_host", 0)]).read();
    let view = snapshot.view();
    assert!(view.list(&BY_HANDLE, "tap").eq(&[(1, "tap", 0)]));
    assert!(view.list(&BY_NICK, "tap").eq(&[(1, "tap", 0)]));
    assert_eq!(view.get(&BY_HANDLE, "ta"), None);
}

#[test]
fn a_nul_inside_a_key_part_is_not_a_separator() {
    static PAIRS: Table<(&str, &str), (String, String)> = Table::new("pairs", |pair| *pair);
    let store = Store::builder().table(&PAIRS).build().unwrap();
    let snapshot = put(&store, &PAIRS, [("a\0b", "c"), ("a", "b\0c"), ("a", "b")]);
    assert!(snapshot.view().all(&PAIRS).eq(&[("a", "b"), ("a", "b\0c"), ("a\0b", "c")]));
    assert!(snapshot.view().under(&PAIRS, ("a",)).eq(&[("a", "b"), ("a", "b\0c")]));
}

#[test]
fn a_row_with_many_compound_keys_is_found_by_each_and_deleted_once() {
    type Host = (&'static str, [&'static str; 2], [u16; 2]);
    static HOSTS: Table<Host, String> = Table::new("hosts", |host| host.0);
    static BY_ROUTE: Index<Host, (String, String, u16)> =
        Index::multi(&HOSTS, "route", |(zone, tags, ports), keys| {
            for tag in tags {
                ports.iter().for_each(|&port| keys.add((zone, tag, port)));
            }
        });
    let store = Store::builder().table(&HOSTS).index(&BY_ROUTE).build().unwrap();
    let host = ("east", ["red", "blue"], [80, 81]);
    let snapshot = put(&store, &HOSTS, [host]);
    for tag in ["red", "blue"] {
        // Once for each port, as `Index::multi` says.
        assert!(snapshot.view().under(&BY_ROUTE, ("east", tag)).eq(&[host, host]));
    }

    let mut txn = store.write();
    assert_eq!(txn.delete_all(&HOSTS, |view| view.under(&BY_ROUTE, ("east",))), Ok(1));
    assert_eq!(txn.view().all(&BY_ROUTE).count(), 0);
}
