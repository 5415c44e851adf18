//! Saving to a path, and opening one.

use std::fs::{self, File};
use std::io::ErrorKind;

use watchpost::{Catalog, SnapshotError};

use crate::saving::bytes_of;
use crate::support::sample;

#[cfg(unix)]
#[test]
fn a_save_swaps_in_a_private_file() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("catalog.snap");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    let old = File::open(&path).unwrap();

    sample().read().save(&path).unwrap();
    assert_eq!(std::io::read_to_string(old).unwrap(), "old", "it was overwritten in place");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(bytes_of(&Catalog::open(&path).unwrap()), bytes_of(&sample()));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_failed_save_leaves_what_was_there_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    // A folder in the way fails the rename, when all has been written.
    let taken = folder.path().join("taken");
    fs::create_dir(&taken).unwrap();
    File::create(taken.join("old")).unwrap();

    let error = sample().read().save(&taken).unwrap_err();
    assert!(matches!(error, SnapshotError::File { path, .. } if path == taken));
    assert!(taken.join("old").exists());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_missing_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let error = Catalog::open(folder.path().join("absent.snap")).unwrap_err();
    assert!(error.to_string().contains("absent.snap"), "{error}");
    assert!(
        matches!(error, SnapshotError::File { cause, .. } if cause.kind() == ErrorKind::NotFound)
    );
}
