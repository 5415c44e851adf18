//! No text makes parsing or matching panic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use watchpost::ServiceHealth;
use watchpost::filter::{Filter, FilterErrorKind};

use crate::{check_as_subset, keeps, row};

const TOKENS: &str = r#"( ) not and or in is empty contains matches == != . [ ] " ` \ - 0 80 1.5 é
    x "\x4" "\u00e9" `a+` Service Service.Port Service.Tags Service.Meta Node.ID Checks.Status"#;
const TESTS: [&str; 5] =
    ["Service.Port == 80", "Checks is empty", "x in Service.Tags", "Node.ID matches `^$`", "not"];
const REGEX: &str = r"\ \x \p \Q \E \d \b [ ] [: :] alpha ^ - { } , ( ) (? i * | 0 1 8 L a é";

fn soup(tokens: &'static str) -> impl Strategy<Value = String> {
    let token = select(tokens.split_whitespace().collect::<Vec<_>>());
    let spaced = (token, select(&["", "", " "][..])).prop_map(|(token, gap)| [token, gap].concat());
    vec(spaced, 0..8).prop_map(|tokens| tokens.concat())
}

fn texts() -> impl Strategy<Value = String> {
    let term = prop_oneof![4 => select(&TESTS[..]).prop_map(String::from), 1 => soup(TOKENS)];
    let joint = select(&[" and ", " or ", " or not "][..]);
    prop_oneof![
        any::<String>(),
        soup(TOKENS),
        (vec(term, 1..5), joint).prop_map(|(terms, joint)| terms.join(joint)),
        soup(REGEX).prop_map(|pattern| format!("Node.Node matches `{pattern}`")),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_refused_at_a_place_or_has_a_negation(text in texts()) {
        match Filter::<ServiceHealth>::parse(&text) {
            Ok(filter) if text.is_empty() => prop_assert!(filter.matches(&row())),
            Ok(filter) => {
                let negation = format!("not ({text})");
                prop_assert_ne!(filter.matches(&row()), keeps(&negation, &row()));
            }
            Err(error) => {
                prop_assert!(text.is_char_boundary(error.position()));
                let syntax = error.kind() == FilterErrorKind::Syntax;
                prop_assert_eq!(check_as_subset(&text).is_err(), syntax);
            }
        }
    }
}
