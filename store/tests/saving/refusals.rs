//! Bad input is refused by name, and changes nothing.

use watchpost_store::{SaveErrorKind as Kind, Store, WatchSet};

use crate::support::*;

#[test]
fn every_truncation_is_refused() {
    let bytes = bytes_of(&sample());
    assert!(matches!(refusal(&[]).kind(), Kind::Empty));
    for cut in 1..bytes.len() {
        let error = refusal(&bytes[..cut]);
        assert!(matches!(error.kind(), Kind::Truncated { length, .. } if *length == cut as u64));
    }
}

#[test]
fn every_flipped_byte_is_damage() {
    let bytes = bytes_of(&sample());
    for at in 0..bytes.len() {
        let mut bytes = bytes.clone();
        bytes[at] ^= 1 << (at % 8);
        assert!(matches!(refusal(&bytes).kind(), Kind::Damaged { .. }), "at {at}");
    }
}

#[test]
fn a_bad_file_is_named_and_changes_nothing() {
    let task = |id, ticket| format!("[5,{{\"id\":{id},\"owner\":\"a\",\"ticket\":{ticket}}}]\n");
    let tasks = |second: String| file_of(&format!("#\"tasks\"\n{}{second}", task(1, 7)));
    let cases = [
        (checksummed(&[b"WPSTOR\r\n\x02\0\0\0"]), "version 2, newer than version 1"),
        (checksummed(&[b"WPSNAP\r\n\x01\0\0\0"]), "not a saved store"),
        (b"\x1f\x8b\x08\0".to_vec(), "gzip"),
        ([bytes_of(&sample()), vec![b'\n']].concat(), "trailing data"),
        (file_of("#\"owners\"\n[1,\"eve\"]\n#\"notes\"\n[2,3]\n"), "table \"notes\""),
        (file_of("#\"load\"\n[1,[\"eve\",1]]\n"), "table \"load\""),
        (file_of("#\"cache\"\n[1,\"eve\"]\n"), "table \"cache\""),
        (tasks(task(1, 8)), "row 2 of table `tasks` clashes"),
        (tasks(task(2, 7)), "unique index `ticket`"),
        (
            tasks("[6,{\"id\":2}]\n".into()),
            "row 2 of table `tasks` cannot be read: missing field `owner`",
        ),
        (file_of("#\"owners\"\n[18446744073709551615,\"eve\"]\n"), "no store reaches revision"),
        (file_of("[1,\"eve\"]\n"), "before any table"),
    ];
    let (store, watch) = (sample(), WatchSet::new());
    let before = bytes_of(&store);
    store.read().watching(&watch).all(&TASKS).count();
    for (bytes, expected) in cases {
        let error = store.load_from(&bytes[..]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert!(bytes_of(&store) == before && watch.fired().is_none(), "{expected}");
    }
}

#[test]
fn an_index_added_later_refuses_the_rows_that_break_it() {
    let old = built(Store::builder().saved_table(&TASKS));
    (1..3).for_each(|id| _ = put(&old, &TASKS, Task { ticket: Some(7), ..task(id, "ida") }));
    let error = refusal(&bytes_of(&old));
    assert!(matches!(error.kind(), Kind::ClashingRow { table: "tasks", row: 2, .. }), "{error}");
}

#[test]
fn an_error_does_not_quote_a_rows_text() {
    let error = refusal(&file_of("#\"tasks\"\n[1,{\"id\":\"hun\\\"ter2\"}]\n"));
    let shown = format!("{error} {error:?}");
    assert!(shown.contains("a string, expected u32") && !shown.contains("ter2"), "{shown}");
}

#[test]
fn an_error_does_not_quote_a_rows_numbers() {
    for (row, expected) in [
        (r#"{"id":1,"owner":4111}"#, "invalid type: integer, expected a string"),
        (r#"{"id":-4111}"#, "invalid value: integer, expected u32"),
        (r#"{"id":4111.5}"#, "invalid type: floating point, expected u32"),
    ] {
        let error = refusal(&file_of(&format!("#\"tasks\"\n[1,{row}]\n")));
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(expected) && !shown.contains("4111"), "{shown}");
    }
}
