//! Snapshots carry own tables, and never drop them.

use watchpost::store::{Revision, Store, Table};
use watchpost::tables::NODES;
use watchpost::{Catalog, SnapshotError};

use crate::support::*;

const FIXTURE: &[u8] = include_bytes!("own-tables-v1.snap");

fn accepts(catalog: &Catalog, revision: Revision) -> bool {
    catalog.write().compare_and_swap(&RACKS, revision, rack("ash", 99)).is_ok()
}

fn sample() -> Catalog {
    let catalog = new_catalog();
    catalog.apply(on("ash", "web")).expect("it is valid");
    put_rack(&catalog, "ash", 7);
    catalog
}

#[test]
fn rows_revisions_and_indexes_survive_a_file_and_a_restore() {
    let folder = tempfile::tempdir().unwrap();
    let (path, saved) = (folder.path().join("catalog.snap"), sample());
    let [stale, current] = [1, 2].map(|slot| put_rack(&saved, "ash", slot));
    saved.read().save(&path).unwrap();

    let (opened, restored) = (builder().open(&path).unwrap(), new_catalog());
    restored.restore(&opened.read());
    for catalog in [opened, restored] {
        assert!(!accepts(&catalog, stale) && accepts(&catalog, current));
        let now = catalog.read();
        assert_eq!(summary(now.view(), "ash"), Some((1, Some(2))));
        assert_eq!(
            [now.last_index(), now.view().index_of(&RACKS), now.view().index_of(&SUMMARIES)],
            [5; 3]
        );
        assert!(put_rack(&catalog, "ash", 3) > current);
    }
}

#[test]
fn going_back_revives_no_stale_revision() {
    let catalog = sample();
    let (stale, earlier) = (put_rack(&catalog, "ash", 1), catalog.read());
    let undone = put_rack(&catalog, "ash", 2);
    catalog.restore(&earlier);
    assert_eq!(summary(catalog.read().view(), "ash"), Some((1, Some(1))));
    assert!(!accepts(&catalog, stale) && !accepts(&catalog, undone));
}

#[test]
fn a_catalog_without_the_table_refuses_by_name_and_changes_nothing() {
    let (own, plain) = (sample().read(), Catalog::new());
    plain.apply(on("birch", "db")).unwrap();
    let before = bytes_of(&plain.read());
    for error in
        [Catalog::read_from(&bytes_of(&own)[..]).unwrap_err(), plain.try_restore(&own).unwrap_err()]
    {
        assert!(matches!(&error, SnapshotError::UnknownTable(it) if it == "racks"), "{error}");
    }
    assert!(bytes_of(&plain.read()) == before);
}

#[test]
#[should_panic(expected = "unknown table \"racks\"")]
fn restore_does_not_drop_a_table() {
    Catalog::new().restore(&sample().read());
}

#[test]
fn rows_that_break_a_new_unique_index_are_refused_and_change_nothing() {
    let loose = with(Store::builder().saved_table(&RACKS));
    ["ash", "birch"].into_iter().for_each(|node| _ = put_rack(&loose, node, 1));
    let strict = sample();
    let before = bytes_of(&strict.read());
    let opening = builder().read_from(&bytes_of(&loose.read())[..]).unwrap_err();
    for error in [opening, strict.try_restore(&loose.read()).unwrap_err()] {
        assert!(
            matches!(error, SnapshotError::ClashingRow { table: "racks", row: 2, .. }),
            "{error}"
        );
    }
    assert!(bytes_of(&strict.read()) == before);
}

#[test]
fn a_plain_snapshot_gives_empty_saved_tables_and_full_derived_ones() {
    let plain = Catalog::new();
    plain.apply(on("ash", "web")).unwrap();
    let restored = sample();
    restored.restore(&plain.read());
    for catalog in [builder().read_from(&bytes_of(&plain.read())[..]).unwrap(), restored] {
        let now = catalog.read();
        assert_eq!(summary(now.view(), "ash"), Some((1, None)));
        assert_eq!([now.last_index(), now.view().index_of(&SUMMARIES)], [2, 2]);
    }
}

#[test]
fn a_transient_table_comes_back_empty_under_a_higher_index() {
    let catalog = with(tables().transient_table(&NOTES));
    let mut txn = catalog.write();
    txn.put(&NOTES, "remember".into()).unwrap();
    let saved = txn.commit();
    let builder = Catalog::builder().tables(tables().transient_table(&NOTES));
    let opened = builder.read_from(&bytes_of(&saved)[..]).unwrap().read();
    assert_eq!(opened.view().tables().all(&NOTES).count(), 0);
    assert!(opened.view().index_of(&NOTES) > saved.view().index_of(&NOTES));
}

#[test]
fn a_row_that_would_load_as_another_stops_the_save() {
    static SCORES: Table<(u8, Option<f64>), u8> = Table::new("scores", |score| score.0);
    let catalog = with(Store::builder().saved_table(&SCORES));
    let mut txn = catalog.write();
    txn.put(&SCORES, (1, Some(f64::NAN))).unwrap();
    let error = txn.commit().write_to(Vec::new()).unwrap_err();
    assert!(
        matches!(error, SnapshotError::UnsaveableRow { table: "scores", row: 1, .. }),
        "{error}"
    );
}

#[test]
fn the_stores_own_save_does_not_leave_out_the_catalogs_records() {
    let (_, snapshot) = sample().follow(&NODES).recv_with_snapshot().unwrap();
    assert!(snapshot.write_to(Vec::new()).unwrap_err().to_string().contains("`nodes`"));
}

#[test]
fn the_fixture_stays_readable() {
    let now = builder().read_from(FIXTURE).unwrap().read();
    assert_eq!(summary(now.view(), "ash"), Some((1, Some(7))));
    assert_eq!(u64::from(now.view().tables().stored(&RACKS, "ash").unwrap().revision()), 14);
    assert_eq!(now.view().index_of(&RACKS), 3);
}

#[test]
fn a_plain_catalog_writes_the_bytes_that_it_always_has() {
    let bytes = include_bytes!("../data/snapshot-v1-shared-tags.snap");
    assert!(bytes_of(&Catalog::read_from(&bytes[..]).unwrap().read()) == bytes);
}
