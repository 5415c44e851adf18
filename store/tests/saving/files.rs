//! Saving to a path, loading from one, and the fixture of the format.

use std::fs;

use watchpost_store::{SaveErrorKind, Store, Table};

use crate::support::*;

const FIXTURE: &[u8] = include_bytes!("../data/store-v1.snap");

const FIXTURE_LINES: &str = r#"#"tasks"
[10,{"id":1,"owner":"ida","ticket":7}]
[13,{"id":2,"owner":"omar","ticket":null}]
#"owners"
[6,"ida"]
#store
{"Revision":17,"Ready":[["tasks","tracker"]]}
"#;

#[test]
fn the_fixture_stays_readable() {
    let store = reloaded(FIXTURE);
    let first = Task { ticket: Some(7), ..task(1, "ida") };
    assert_eq!(stamped(&store, &TASKS), [(first, 10.into()), (task(2, "omar"), 13.into())]);
    assert_eq!(stamped(&store, &OWNERS), [("ida".into(), 6.into())]);
    assert!(store.read().view().is_ready(&TASKS));
}

#[test]
fn the_format_is_the_documented_one() {
    assert_eq!(file_of(FIXTURE_LINES), FIXTURE);
    let again = bytes_of(&reloaded(FIXTURE));
    let text = std::str::from_utf8(&again[24..again.len() - 12]).unwrap();
    let (_, revision) = text.split_once("\"Revision\":").unwrap();
    let (revision, _) = revision.split_once(',').unwrap();
    assert_eq!(again, file_of(&FIXTURE_LINES.replace("17", revision)));
}

#[cfg(unix)]
#[test]
fn a_save_through_a_symbolic_link_replaces_its_target() {
    let folder = tempfile::tempdir().unwrap();
    let (target, link) = (folder.path().join("target"), folder.path().join("link"));
    fs::write(&target, "stale").unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();

    reloaded(FIXTURE).read().save(&link).unwrap();
    assert!(link.is_symlink());
    assert_eq!(stamped(&reloaded(&fs::read(&target).unwrap()), &OWNERS).len(), 1);
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() {
    static SCORES: Table<(u8, f32), u8> = Table::new("scores", |score| score.0);
    let folder = tempfile::tempdir().unwrap();
    let (path, store) =
        (folder.path().join("scores"), built(Store::builder().saved_table(&SCORES)));
    put(&store, &SCORES, (1, 0.5));
    store.read().save(&path).unwrap();

    put(&store, &SCORES, (2, f32::NAN));
    let error = store.read().save(&path).unwrap_err();
    assert!(matches!(error.kind(), SaveErrorKind::UnsaveableRow { row: 2, .. }));
    assert_eq!((error.path(), fs::read_dir(&folder).unwrap().count()), (Some(&*path), 1));
    assert_eq!(store.load(&path).unwrap().view().all(&SCORES).count(), 1);
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let (path, store) = (folder.path().join("tasks.store"), new_store());
    let missing = store.load(&path).unwrap_err();
    assert!(
        matches!(missing.kind(), SaveErrorKind::Io(it) if it.kind() == std::io::ErrorKind::NotFound)
    );

    let mut damaged = FIXTURE.to_vec();
    damaged[40] ^= 1;
    let newer = checksummed(&[b"WPSTOR\r\n\x02\0\0\0"]);
    for (bytes, cause) in [
        (&[][..], "empty"),
        (&FIXTURE[..50], "truncated"),
        (&damaged, "damaged"),
        (&newer, "newer"),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = store.load(&path).unwrap_err().to_string();
        assert!(error.contains("tasks.store: ") && error.contains(cause), "{error}");
    }
}
