//! Reading a saved list of intentions.

use watchpost::federation::read_legacy_intentions;
use watchpost::file::FileErrorKind;

use crate::support::{allow, deny};

const A: &str = r#"{"ID": "a", "SourceName": "web", "DestinationName": "db", "Action": "deny"}"#;
const B: &str = r#"{"ID": "b", "SourceName": "api", "DestinationName": "db", "Action": "allow"}"#;

#[test]
fn arrays_and_lines_are_read_however_they_were_saved() {
    let other_case = r#"{"id": "a", "sourcename": "web", "destinationName": "db", "ACTION": "deny",
        "sourcens": "", "meta": null, "DefaultPort": 0}"#;
    for text in [
        format!("[{A},{B}]"),
        format!("{A}\n{B}"),
        format!("\u{feff}[\r\n{A},\r\n\r\n{B}\r\n]\r\n"),
        format!("\u{feff}\n\n{A}\r\n  \r\n{B}\n\n"),
        format!("[{other_case}, {B}]"),
    ] {
        let rows = read_legacy_intentions(text.as_bytes()).unwrap();
        assert_eq!(rows, [deny("a", "web", "db"), allow("b", "api", "db")], "{text}");
    }
}

#[test]
fn a_file_may_hold_no_intentions() {
    for text in ["[]", "[ ]\n", "null", "\u{feff}null\r\n"] {
        assert_eq!(read_legacy_intentions(text.as_bytes()).unwrap(), [], "{text:?}");
    }
}

#[test]
fn a_blank_file_is_not_taken_for_no_intentions() {
    for text in ["", "\r\n", " \t\n\n", "\u{feff}", "\u{feff}\n"] {
        let error = read_legacy_intentions(text.as_bytes()).unwrap_err();
        assert!(matches!(error.kind(), FileErrorKind::Empty), "{text:?}: {error}");
    }
}

#[test]
fn utf16_is_recognised() {
    for text in [format!("\u{feff}[{A}]"), format!("[{A}]"), A.to_owned()] {
        for encode in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes = Vec::from_iter(text.encode_utf16().flat_map(encode));
            let error = read_legacy_intentions(bytes.as_slice()).unwrap_err();
            assert!(matches!(error.kind(), FileErrorKind::Utf16), "{error}");
        }
    }
}

#[test]
fn a_bad_row_is_named_by_line_position_and_id() {
    for (row, named, cause) in [
        (B.replace("allow", "maybe"), r#" (ID "b")"#, "maybe"),
        (B.replace("api", "api*"), r#" (ID "b")"#, "SourceName"),
        (B.replace(r#""db""#, "7"), r#" (ID "b")"#, "DestinationName"),
        (B.replace("api", "WEB"), r#" (ID "b")"#, "intention 1 has the same source and dest"),
        (B.replace(r#""b""#, r#""A""#), r#" (ID "A")"#, "intention 1 has the same ID"),
        (B.replace(r#""b""#, r#""""#), "", "ID is required"),
        ("null".to_owned(), "", "ID is required"),
        ("7".to_owned(), "", "integer"),
    ] {
        let error = read_legacy_intentions(format!("[\n{A},\n\n{row}\n]").as_bytes()).unwrap_err();
        let error = error.to_string();
        assert!(error.starts_with(&format!("line 4: intention 2{named}: ")), "{error}");
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn what_is_not_a_whole_list_is_refused() {
    let deep = "[".repeat(100_000);
    for text in [&format!("[{A},"), &format!("[null, {A}]"), "[null]", "Permission denied", &deep] {
        assert_eq!(read_legacy_intentions(text.as_bytes()).unwrap_err().line(), 1);
    }
}
