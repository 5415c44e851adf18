//! Reading files of registrations.

use std::io::{self, Read};

use serde_json::Value;
use watchpost::file::{FileErrorKind, read_registrations};
use watchpost::{Registration, ServiceHealth, TxnOp};

const BODIES: &str = include_str!("data/shop.jsonl");
const HEALTH: &str = include_str!("data/shop-health.json");
const A: &str = r#"{"Node": "a", "Address": "10.0.0.1"}"#;

fn read(text: &str) -> Vec<Registration> {
    let records = read_registrations(text.as_bytes());
    records.map(|record| record.expect("a good record").registration).collect()
}

/// Each item as its line and its node's name, or as its error's message.
fn outline(file: impl AsRef<[u8]>) -> Vec<String> {
    let items = read_registrations(file.as_ref()).map(|item| match item {
        Ok(record) => format!("{} {}", record.line, record.registration.node.name),
        Err(error) => error.to_string(),
    });
    items.collect()
}

#[test]
fn json_lines_give_one_record_a_line() {
    let records: Vec<_> = read_registrations(BODIES.as_bytes()).map(Result::unwrap).collect();
    assert_eq!(records.len(), BODIES.lines().count());
    for ((record, text), line) in records.iter().zip(BODIES.lines()).zip(1..) {
        assert_eq!(record.line, line);
        assert_eq!(record.registration, serde_json::from_str(text).unwrap());
    }
}

#[test]
fn health_rows_and_register_bodies_are_told_apart_in_one_file() {
    let rows: Vec<ServiceHealth> = serde_json::from_str(HEALTH).unwrap();
    let mut expected: Vec<Registration> = rows.into_iter().map(Into::into).collect();
    assert_eq!(expected[0].node.meta["zone"], "a");
    expected.extend(read(BODIES));
    assert_eq!(read(&format!("{HEALTH}{BODIES}")), expected);
    assert_eq!(outline(HEALTH)[0], "2 host-00");
}

#[test]
fn layout_makes_no_difference() {
    let values: Vec<Value> = BODIES.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    for variant in [
        format!("\u{feff}{BODIES}"),
        BODIES.replace('\n', "\r\n"),
        BODIES.replace('\n', "\n \t\n\n"),
        BODIES.replace('\n', "\n\u{feff}"),
        BODIES.replace('\n', ""),
        values.iter().map(|value| format!("{value:#}\n")).collect(),
        format!("{}", Value::from(values.clone())),
        format!("\u{feff}{:#}", Value::from(values)),
    ] {
        assert_eq!(read(&variant), read(BODIES));
    }
}

#[test]
fn an_empty_file_has_no_records() {
    for empty in ["", "\r\n\n", "\u{feff}", "[]", "[\n]\n"] {
        assert_eq!(read(empty), []);
    }
}

#[test]
fn reading_goes_on_after_a_bad_record() {
    let bad = "{\"Node\": \"b\",\n\"Service\": {\"Port\": \"x\"}\n}";
    let not_object =
        "line 5: not a register body or a /v1/health/service row: it is not a JSON object";
    assert_eq!(
        outline(format!("[\n{bad},\n-1.5,null,[{A}],\n{A}]")),
        [
            "line 2: Service: Port: invalid type: string \"x\", expected a port: a whole number \
             from 0 to 65535 (at line 3)",
            not_object,
            not_object,
            not_object,
            "6 a",
        ]
    );
}

#[test]
fn a_port_out_of_range_is_told_what_a_port_may_be() {
    let with_port = |port| outline(format!(r#"{{"Node": "a", "Service": {{"Port": {port}}}}}"#));
    for port in [65_536, -1] {
        let rule = "expected a port: a whole number from 0 to 65535";
        let error = format!("line 1: Service: Port: invalid value: integer `{port}`, {rule}");
        assert_eq!(with_port(port), [error]);
    }
    assert_eq!([with_port(0), with_port(65_535)], [["1 a"], ["1 a"]]);
}

#[test]
fn checks_inside_a_service_are_refused_and_not_dropped() {
    let with_field = |field| format!(r#"{{"Node": "a", "Service": {{{field}, "Port": 80}}}}"#);
    for field in [r#""Check": {"TTL": "10s"}"#, r#""checks": [{"Status": "critical"}]"#] {
        let error = "line 1: Service: checks cannot be inside Service: give them \
                     beside it, each with a ServiceID";
        assert_eq!(outline(format!("{}\n{A}", with_field(field))), [error, "2 a"]);

        let operation = format!(r#"{{"Service": {}}}"#, with_field(field));
        let refusal = serde_json::from_str::<TxnOp>(&operation).unwrap_err().to_string();
        assert!(refusal.contains("checks cannot be inside Service"), "{refusal}");
    }
    for unset in [r#""Check": null"#, r#""Check": {"HTTP": ""}"#, r#""Checks": []"#] {
        assert_eq!(read(&with_field(unset)), read(&with_field(r#""Other": 1"#)));
        assert_eq!(outline(with_field(unset)), ["1 a"]);
    }
}

#[test]
fn reading_ends_at_broken_json() {
    for (file, error) in [
        (format!("{A}\n{{\"Node\": \"b\"\n{A}"), "expected `,` or `}` (at line 3)"),
        (format!("{A}\n{{\"Node\": \n"), "EOF while parsing a value"),
        (format!("{A}\nNode,Address\n{A}"), "expected value"),
        (format!("{A}\n,{A}"), "a comma between records, but no array"),
        (format!("{A}\n# staging\n{A}"), "remove the comment or code fence"),
        (format!("[{A}\n{A}]"), "expected `,` or `]` after a record"),
        (format!("[{A},\n]"), "trailing comma"),
        (format!("[{A},\n"), "the file ends before the array's closing `]`"),
    ] {
        assert_eq!(
            outline(file),
            [
                "1 a".into(),
                format!("line 2: invalid JSON: {error}; the rest of the file was not read")
            ]
        );
    }
}

#[test]
fn other_kinds_of_json_are_named_and_not_read_as_bare_nodes() {
    for (json, words) in [
        (r#"{"Node": "a", "ServiceID": "w", "ServiceName": "w"}"#, "flat /v1/catalog/service"),
        (r#"{"Node": "a", "CheckID": "c", "Status": "", "ServiceName": ""}"#, "bare check"),
        (r#"{"Node": "a", "ServiceID": "w"}"#, "deregister body"),
        (r#"{"Node": "a", "Address": "b", "Meta": {}}"#, "NodeMeta"),
        (r#"{"Node": "a", "Name": "w", "Port": 80}"#, "no Service object"),
        (r#"{"Node": {"Node": "a"}, "Services": {}}"#, "/v1/catalog/node"),
        (r#"{"Node": {"Verb": "set", "Node": {}}}"#, "has no Service"),
        (r#"{"service": {"name": "web", "port": 80}}"#, "agent's service definition"),
        (r#"{"Name": "web", "Port": 80}"#, "agent's service definition"),
        (r#"{"Kind": "service-defaults", "Name": "web"}"#, "config entry"),
        (r#"{"web": ["v1"]}"#, "it has no Node"),
    ] {
        let items = outline(format!("{json}\n{A}"));
        assert!(
            items[0].starts_with("line 1: not a register") && items[0].contains(words),
            "{items:?}"
        );
        assert_eq!(items[1..], ["2 a"]);
    }
}

#[test]
fn other_encodings_are_refused_by_name() {
    for text in [A.to_owned(), format!("[{A}]"), format!("\u{feff}{A}")] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let file: Vec<u8> = text.encode_utf16().flat_map(order).collect();
            assert_eq!(outline(file), ["line 1: the file looks like UTF-16: save it as UTF-8"]);
        }
    }
    assert_eq!(
        outline([b"{\"Node\": \"caf\xe9\"}\n", A.as_bytes()].concat()),
        ["line 1: the record is not valid UTF-8: save the file as UTF-8", "2 a"]
    );
}

#[test]
fn a_record_may_take_one_mebibyte_and_no_more() {
    let of_size = |size: usize| format!("{{\"Node\": \"a\"{}}}", " ".repeat(size - 13));
    assert_eq!(outline(of_size(1 << 20)), ["1 a"]);
    assert_eq!(
        outline(of_size((1 << 20) + 1)),
        ["line 1: the record is larger than the limit of 1 MiB; the rest of the file was not read"]
    );
    let mut endless = read_registrations(io::repeat(b'['));
    assert!(matches!(endless.next().unwrap().unwrap_err().kind(), FileErrorKind::TooLarge));
    assert!(endless.next().is_none());
}

#[test]
fn a_long_value_is_cut_short_in_the_message() {
    let items = outline(format!(r#"{{"Node": "a", "Checks": "{}"}}"#, "é".repeat(5000)));
    assert!(items[0].starts_with("line 1: Checks: ") && items[0].ends_with("a sequence"));
    assert!(items[0].chars().count() < 400);
}

#[test]
fn an_array_is_read_as_it_arrives_and_a_failed_read_ends_it() {
    struct Failing;

    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::TimedOut.into())
        }
    }

    let start = format!("[{A},\n{{\"No");
    let mut records = read_registrations(start.as_bytes().chain(Failing));
    assert_eq!(records.next().unwrap().unwrap().line, 1);
    let error = records.next().unwrap().unwrap_err();
    assert_eq!(error.line(), 2);
    assert!(matches!(error.kind(), FileErrorKind::Io(e) if e.kind() == io::ErrorKind::TimedOut));
    assert!(records.next().is_none());
}
