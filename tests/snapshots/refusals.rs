//! Bad input is refused by name.

use std::error::Error;
use std::io::{self, Read};

use watchpost::{Catalog, Registration, SnapshotError};

use crate::saving::bytes_of;
use crate::support::{HEADER, checksummed, encode, host, refusal, sample};

#[test]
fn every_truncation_is_refused() {
    let bytes = bytes_of(&sample());
    assert!(matches!(refusal(&[]), SnapshotError::Empty));
    for cut in 1..bytes.len() {
        let error = refusal(&bytes[..cut]);
        let is_named =
            matches!(error, SnapshotError::Truncated { length, .. } if length == cut as u64);
        assert!(is_named, "cut at {cut}: {error}");
    }
}

#[test]
fn every_flipped_byte_is_damage() {
    let catalog = Catalog::new();
    catalog.apply(Registration::new(host())).unwrap();
    let bytes = bytes_of(&catalog);
    for at in 0..bytes.len() {
        for mask in [1, 2, 4, 8, 16, 32, 64, 128, 255] {
            let mut bytes = bytes.clone();
            bytes[at] ^= mask;
            let error = refusal(&bytes);
            assert!(matches!(error, SnapshotError::Damaged { .. }), "{mask} at {at}: {error}");
        }
    }
}

#[test]
fn a_lost_frame_is_damage() {
    let frame: [&[u8]; 2] = [&[7, 0, 0, 0], b"#nodes\n"];
    let mut bytes = checksummed(&[HEADER, frame[0], frame[1], frame[0], frame[1], &[0; 4]]);
    Catalog::read_from(&bytes[..]).unwrap();
    bytes.drain(16..35);
    assert!(matches!(refusal(&bytes), SnapshotError::Damaged { offset: 20, .. }));
}

#[test]
fn a_newer_version_is_named_beside_ours() {
    let error = refusal(&checksummed(&[b"WPSNAP\r\n\x02\0\0\0"]));
    assert!(matches!(error, SnapshotError::NewerVersion { found: 2, supported: 1, .. }));
    assert!(error.to_string().contains("version 2, newer than version 1"), "{error}");
}

#[test]
fn other_files_are_not_snapshots() {
    for text in ["x", "WPSNAX", r#"{"Node": "host-1", "Address": "10.0.0.1"}"#] {
        assert!(matches!(refusal(text.as_bytes()), SnapshotError::NotASnapshot), "{text}");
    }
    let gzip = refusal(b"\x1f\x8b\x08\0\0\0\0\0\0\xff");
    assert!(matches!(gzip, SnapshotError::Gzip) && gzip.to_string().contains("Consul"));
}

#[test]
fn trailing_data_is_refused() {
    let mut bytes = bytes_of(&sample());
    let end = bytes.len() as u64;
    bytes.push(0);
    assert!(matches!(refusal(&bytes), SnapshotError::TrailingData { offset, .. } if offset == end));
}

#[test]
fn an_unknown_table_is_named() {
    let error = refusal(&encode("#sessions\n{}\n"));
    assert!(matches!(error, SnapshotError::UnknownTable(name) if name == "sessions"));
}

#[test]
fn duplicate_and_clashing_rows_are_refused() {
    let node = |name| format!("{{\"Node\":\"{name}\",\"ID\":\"{}\"}}\n", host().id.unwrap());
    for (second, key) in [("A", "primary key"), ("b", "unique index `id`")] {
        let error = refusal(&encode(&format!("#nodes\n{}{}", node("a"), node(second))));
        assert!(matches!(error, SnapshotError::ClashingRow { table: "nodes", row: 2, .. }));
        assert!(error.to_string().contains(key), "{error}");
    }
}

#[test]
fn good_checksums_do_not_excuse_bad_contents() {
    let cases = [
        (encode("{}\n"), "before any table"),
        (encode("#nodes\n{}"), "unfinished"),
        (encode("#nodes\n{\"Node\":5}\n"), "row 1 of table `nodes`: Node"),
        (checksummed(&[HEADER, &[255; 4]]), "4294967295 bytes"),
        (checksummed(&[b"WPSNAP\r\n\0\0\0\0"]), "version 0"),
    ];
    for (bytes, expected) in cases {
        let error = refusal(&bytes);
        assert!(matches!(&error, SnapshotError::Malformed(it) if it.contains(expected)), "{error}");
    }
}

#[test]
fn a_failing_reader_or_writer_gives_its_cause_once() {
    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the line dropped"))
        }
    }

    let bytes = bytes_of(&sample());
    let error: Box<dyn Error + Send + Sync> =
        Catalog::read_from(bytes[..100].chain(Broken)).unwrap_err().into();
    assert!(error.to_string().ends_with("the line dropped") && error.source().is_none());

    let mut too_small = vec![0; bytes.len() - 1];
    let error = sample().read().write_to(&mut too_small[..]).unwrap_err();
    assert!(matches!(error, SnapshotError::Io(it) if it.kind() == io::ErrorKind::WriteZero));
}
