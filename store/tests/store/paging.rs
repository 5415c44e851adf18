//! Going on from a cursor, and counting.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use watchpost_store::{Cursor, CursorError, Index, Store, Table};

use crate::support::*;

fn crowd() -> Store {
    store_of([("a", 1), ("b", 1), ("c", 1), ("d", 1), ("e", 2)])
}

#[test]
fn a_page_goes_on_inside_a_key_although_its_last_row_is_gone() {
    let (store, cursor) = (crowd(), Cursor::new(&BY_VALUE, 1, &("b", 1)));
    delete(&store, &ITEMS, "b");
    let snapshot = store.read();
    assert_eq!(names(snapshot.view().list(&BY_VALUE, 1).after(&cursor)), ["c", "d"]);
    assert_eq!(names(snapshot.view().all(&BY_VALUE).before(&cursor)), ["a"]);
    assert_eq!(names(snapshot.view().list(&BY_VALUE, 2).after(&cursor)), ["e"]);
}

#[test]
fn a_page_watches_its_own_rows_and_no_others() {
    let cursor = Cursor::new(&BY_VALUE, 1, &("a", 1));
    for (written, fires) in [("a", false), ("A", false), ("aa", true), ("c", true), ("cc", false)] {
        for is_armed in [false, true] {
            let (store, watch) = (crowd(), watchpost_store::WatchSet::new());
            let _armed = is_armed.then(|| watch.selectable());
            let snapshot = store.read();
            let page = snapshot.watching(&watch).list(&BY_VALUE, 1).after(&cursor).take(2);
            assert!(page.map(|item| item.0).eq(["b", "c"]));
            let is_there = value(snapshot.view(), written).is_some();
            put(&store, &ITEMS, [(written, if is_there { 9 } else { 1 })]);
            assert_eq!(watch.fired().is_some(), fires, "{written}, armed: {is_armed}");
        }
    }
}

#[test]
fn rows_that_were_yielded_do_not_come_again() {
    let (snapshot, start) = (crowd().read(), Cursor::new(&ITEMS, "", &("", 0)));
    let mut rows = snapshot.view().all(&ITEMS);
    assert!(rows.cursor().is_none() && rows.next().is_some() && rows.next_back().is_some());
    assert_eq!(names(rows.after(&start)), ["b", "c", "d"]);
}

#[test]
fn a_cursors_text_is_stable_and_anything_else_is_refused() {
    const TEXT: &str = "c2049fe15580000000000000016200";
    let cursor = Cursor::new(&BY_VALUE, 1, &("b", 1));
    assert_eq!(
        (cursor.to_string(), format!("{cursor:?}")),
        (TEXT.into(), "Cursor(items.value)".into())
    );
    assert_eq!(Cursor::parse(&BY_VALUE, &format!(" {TEXT}\r\n")), Ok(cursor.clone()));
    assert_eq!(Cursor::parse(&ITEMS, TEXT), Err(CursorError::Mismatched));
    assert_eq!(Cursor::parse(&BY_VALUE, &TEXT[..TEXT.len() - 2]), Err(CursorError::Mismatched));
    for text in ["", "c2", "c2zz", "é", &TEXT.replacen("c2", "c1", 1)] {
        assert_eq!(Cursor::parse(&BY_VALUE, text), Err(CursorError::Malformed), "{text}");
    }
    let message = panic_message(|| crowd().read().view().all(&ITEMS).after(&cursor).count());
    assert_eq!(message, "a cursor of `items.value` was given to a query of `items`");
}

#[test]
fn a_length_counts_an_index_and_watches_it() {
    let store = crowd();
    let watch =
        watching(&store, |view| assert_eq!((view.len(&ITEMS), view.len(&BY_VALUE)), (5, 5)));
    put(&store, &NUMBERS, [1]);
    assert!(watch.fired().is_none());
    let mut txn = store.write();
    txn.put(&ITEMS, ("f", 0)).unwrap();
    assert_eq!(txn.view().len(&BY_VALUE), 6);
    txn.commit();
    assert!(watch.fired().is_some());
}

type Tagged = (String, Vec<u8>);
static TAGGED: Table<Tagged, String> = Table::new("tagged", |row| &row.0);
static BY_TAG: Index<Tagged, u8> =
    Index::multi(&TAGGED, "tag", |row, keys| row.1.iter().for_each(|tag| keys.add(*tag)));

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn pages_add_up_to_the_whole_in_either_direction(
        rows in prop::collection::vec(("[ab]{0,3}[0-9a-f]{30}", prop::collection::vec(0..4_u8, 0..3)), 0..200),
        size in 1..30_usize,
        lowest in 0..3_u8,
    ) {
        let store = Store::builder().table(&TAGGED).index(&BY_TAG).build().unwrap();
        let snapshot = put(&store, &TAGGED, rows);
        let query = || snapshot.view().range(&BY_TAG, lowest..);
        for is_forwards in [true, false] {
            let (mut seen, mut cursor) = (Vec::new(), None);
            loop {
                let mut rows = if is_forwards { query().after(&cursor) } else { query().before(&cursor) };
                seen.extend((0..size).map_while(|_| if is_forwards { rows.next() } else { rows.next_back() }));
                let Some(last) = rows.cursor() else { break };
                cursor = Some(Cursor::parse(&BY_TAG, &last.to_string()).unwrap());
            }
            if !is_forwards {
                seen.reverse();
            }
            prop_assert_eq!(seen.len(), query().count());
            prop_assert!(query().eq(seen));
        }
    }
}
