//! What valid filters mean.

use std::sync::Arc;

use watchpost::filter::Filter;
use watchpost::{Check, CheckStatus, Node, Service, ServiceHealth, ServiceNode};

use crate::{keeps, row};

#[track_caller]
fn check(kept: &[&str], dropped: &[&str]) {
    for text in kept {
        assert!(keeps(text, &row()), "{text}");
    }
    for text in dropped {
        assert!(!keeps(text, &row()), "{text}");
    }
}

#[test]
fn a_filter_is_shareable_and_an_empty_one_keeps_everything() {
    fn shared<T: Clone + Send + Sync + 'static>(value: &T) -> T {
        value.clone()
    }
    let filter = shared(&Filter::<Arc<Service>>::parse("Port == 80").unwrap());
    assert!(filter.matches(&row().service));
    assert_eq!(format!("{filter:?}"), r#"Filter("Port == 80")"#);
    check(&[""], &[]);
}

#[test]
fn values_are_read_as_the_type_of_the_field() {
    for port in ["80", "`80`", "\"80\"", "\"0x50\"", "`0120`", "`0b101_0000`", "`+80`"] {
        check(&[&format!("Service.Port == {port}")], &[&format!("Service.Port != {port}")]);
    }
    check(
        &[
            "Service.Meta.version == 1",
            r#"Service.Meta["a-b"] == x"#,
            r#"Service[ `Service` ] == "\x77\145\u0062-api""#,
            "Service.Connect.Native == F",
        ],
        &["Service.Meta.version == 1.0", "Service.Port == -80", "Service.Port == 65616"],
    );
}

#[test]
fn in_finds_substrings_whole_elements_and_keys() {
    check(
        &["api in Service.Service", "version in Service.Meta", "Service.Tags contains primary"],
        &["prim in Service.Tags", "x in Service.Meta", "primary not in Service.Tags"],
    );
}

#[test]
fn a_missing_key_or_object_is_empty_and_equals_nothing() {
    check(
        &[
            "Service.Meta.no != x",
            "x not in Service.Meta.no",
            "Service.Meta.no not matches x",
            "Service.TaggedAddresses.wan.Port != 0",
            "Service.Connect.PeerMeta.SNI is empty",
        ],
        &[
            "Service.Meta.no == ``",
            "`` in Service.Meta.no",
            "Service.Meta.no matches \"x\"",
            "Service.Connect.PeerMeta.Protocol == ``",
            "Service.Connect.PeerMeta.SNI is not empty",
        ],
    );
}

#[test]
fn a_test_under_a_list_holds_if_any_element_passes() {
    check(
        &["Checks.Status != passing", "Checks.Status == passing and Checks.Status == critical"],
        &["not Checks.Status == passing", "Checks is empty"],
    );
    let mut unchecked = row();
    unchecked.checks.clear();
    assert!(!keeps("Checks.Status != passing", &unchecked));
    assert!(keeps("Checks is empty", &unchecked));
}

#[test]
fn or_binds_loosest_and_no_word_is_reserved() {
    check(
        &[
            "Service.Port==80 or Service.Port==1 and Service.Port==2",
            "not Service.Port==80 or Service.Port==80",
            "\tnot not ( Service.Port==80 )\n",
            "not not in Service.Tags",
            "Node.Node != and and or not in Service.Tags",
        ],
        &["(Service.Port==80 or Service.Port==1) and Service.Port==2", "not in Service.Tags"],
    );
}

#[test]
fn regexes_are_unanchored_and_read_as_go_reads_them() {
    for (pattern, yes, no) in [
        ("b-a", "web-api", "ba"),
        (r"^\d$", "7", "\u{663}"),
        (r"^[\w-]+$", "a-_1", "é"),
        (r"^[^\W]\S$", "a\x0b", "a "),
        (r"a\b", "aé", "ab"),
        (r"a\B", "ab", "aé"),
        (r"^\Qa.b\E+$", "a.bb", "axb"),
        (r"^\<{a}x{2}$", "<{a}xx", "<axx"),
        (r"^[]a&&b[]+$", "]&[", "c"),
        (r"^[[:digit:]a-c]\101\x42$", "bAB", "dAB"),
        (r"^\p{^Greek}\pL$", "aα", "αα"),
        (r"(?i)^é.{1,64}$", "Éx", "Ex"),
    ] {
        let text = format!("Node matches `{pattern}`");
        assert!(keeps(&text, &Node::new(yes, "")), "{pattern} on {yes}");
        assert!(!keeps(&text, &Node::new(no, "")), "{pattern} on {no}");
    }
}

#[test]
fn filters_keep_the_rows_that_consul_keeps() {
    let node = |name, rack| Node::new(name, "127.0.0.1").with_meta("rack", rack);
    let web = |port| Service::new("web").with_port(port);
    let checked = |status| vec![Arc::new(Check::new("c", status))];
    let rows = [
        ServiceHealth::new(
            node("n1", "a").with_meta("os", "linux"),
            web(80).with_tags(["v1", "primary"]).with_meta("env", "prod"),
            checked(CheckStatus::Passing),
        ),
        ServiceHealth::new(
            node("n2", "b").with_meta("os", "linux"),
            web(81).with_tags(["v1"]).with_meta("env", "dev"),
            checked(CheckStatus::Critical),
        ),
        ServiceHealth::new(node("n3", "a"), web(82), vec![]),
    ];
    let expect = |keep: fn(&str, &ServiceHealth) -> bool, table: &[(&str, &str)]| {
        for (text, nodes) in table {
            let kept = rows.iter().filter(|row| keep(text, row)).map(|row| row.node.name.as_str());
            assert_eq!(kept.collect::<Vec<_>>().join(" "), *nodes, "{text}");
        }
    };
    expect(
        |text, row| keeps(text, &row.node),
        &[
            ("Meta.rack == a", "n1 n3"),
            ("Meta.rack != \"a\"", "n2"),
            ("Meta.os != linux", "n3"),
            ("os in Meta", "n1 n2"),
            ("Meta[\"os\"] == `linux`", "n1 n2"),
            ("Node matches \"n[12]$\"", "n1 n2"),
            ("Node not matches \"n[12]$\"", "n3"),
        ],
    );
    expect(
        |text, row| keeps(text, &ServiceNode::new(row.node.clone(), row.service.clone())),
        &[
            ("primary in ServiceTags", "n1"),
            ("ServiceTags not contains \"v1\"", "n3"),
            ("ServiceTags is empty", "n3"),
            ("ServicePort == 81", "n2"),
            ("ServiceMeta.env == prod", "n1"),
        ],
    );
    expect(|text, row| keeps(text, &row.service), &[("Tags is not empty", "n1 n2")]);
    expect(|text, row| row.checks.iter().any(|c| keeps(text, c)), &[("Status != passing", "n2")]);
    expect(
        keeps,
        &[
            ("Node.Meta.rack == a and v1 in Service.Tags", "n1"),
            ("Service.Port == 82 or Service.Port == 80 and Node.Meta.rack == b", "n3"),
            ("not (Service.Port == 80 or Service.Port == 82)", "n2"),
            ("Checks.Status == critical", "n2"),
        ],
    );
}
