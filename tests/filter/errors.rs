//! What is refused, where, and with what message.

use watchpost::ServiceHealth;
use watchpost::filter::FilterErrorKind::{
    InvalidRegex, InvalidValue, Limit, Syntax, UnknownSelector, WrongOperator,
};
use watchpost::filter::{Filter, FilterError};

use crate::{check_as_subset, keeps, row};

#[track_caller]
fn refusal(text: &str) -> FilterError {
    Filter::<ServiceHealth>::parse(text).expect_err(text)
}

#[test]
fn errors_have_a_kind_and_a_position() {
    // `@` marks the position.
    for (marked, kind) in [
        (" @", Syntax),
        ("Service.Port ==@", Syntax),
        ("Service.Port @> 1", Syntax),
        ("Service.Port == @080", Syntax),
        ("Service.Port == @1e3", Syntax),
        ("Service.Service == web@-api", Syntax),
        ("Service.Meta.a@-b == x", Syntax),
        ("Service.Tags[@0] == x", Syntax),
        ("Node.Node == @'x'", Syntax),
        ("Node.Node == @`x", Syntax),
        (r#"Node.Node == "é@\d""#, Syntax),
        (r#"Node.Node == "a@\"b""#, Syntax),
        (r#"Node.Node == "@\xff""#, Syntax),
        ("`x` @== Node.Node", Syntax),
        ("not@(Checks is empty)", Syntax),
        ("(Checks is empty@", Syntax),
        ("(Checks is empty)@or Checks is empty", Syntax),
        ("Checks is empty or@(Checks is empty)", Syntax),
        ("Checks is empty @AND Checks is empty", Syntax),
        ("@Nonsense == 1", UnknownSelector),
        ("Service.Port == 80 or Service.@Nope == 1", UnknownSelector),
        ("Service.@port == 1", UnknownSelector),
        ("Service.Meta.a.@b == 1", UnknownSelector),
        ("Service.@ModifyIndex == 1", UnknownSelector),
        ("Service.Proxy.@Config is empty", UnknownSelector),
        ("Service.Tags @== primary", WrongOperator),
        ("Service.Service @is empty", WrongOperator),
        ("Service.Meta @matches x", WrongOperator),
        ("Service @is empty", WrongOperator),
        ("x @in Checks", WrongOperator),
        ("8 @in Service.Port", WrongOperator),
        ("Service.Port == @abc", InvalidValue),
        ("Service.Port == @80.0", InvalidValue),
        ("Service.Port == @`8__0`", InvalidValue),
        ("Service.Connect.Native == @yes", InvalidValue),
        ("Service.Service matches @\"(\"", InvalidRegex),
        (r"Node.Node matches @`(a)\1`", InvalidRegex),
        ("Node.Node matches @`(?x)a`", InvalidRegex),
        ("Nope.x matches @'('", Syntax),
    ] {
        let text = marked.replace('@', "");
        let error = refusal(&text);
        assert_eq!((error.kind(), Some(error.position())), (kind, marked.find('@')), "{marked}");
        assert_eq!(check_as_subset(&text).err(), (kind == Syntax).then_some(error));
    }
}

#[test]
fn the_syntax_check_reads_neither_selectors_nor_regexes() {
    assert_eq!(check_as_subset("Nope.x matches \"(\""), Ok(()));
    assert_eq!(check_as_subset(""), Ok(()));
}

#[test]
fn messages_list_the_choices_and_quote_safely() {
    assert_eq!(
        refusal("Service.Weights.Nope == 1").to_string(),
        "Failed to create boolean expression evaluator: at byte 16: \
         unknown selector \"Service.Weights.Nope\": expected one of Passing, Warning"
    );
    let long = "é\n".repeat(300);
    for shape in ["@", "Node[`@`] == 1", "Service.Port == `@`", "Node.Node matches `(@`"] {
        let message = refusal(&shape.replace('@', &long)).to_string();
        assert!(message.len() < 400 && !message.contains('\n'), "{message}");
    }
}

#[test]
fn length_and_depth_are_limited() {
    let padded = |length: usize| format!("{:length$}", "Checks is not empty");
    assert!(keeps(&padded(16_384), &row()));
    assert_eq!(refusal(&padded(16_385)).kind(), Limit);

    let nested = |n| format!("{}Service.Port == 80{}", "not (".repeat(n), ")".repeat(n));
    assert!(keeps(&nested(32), &row()));
    assert_eq!(refusal(&nested(33)).kind(), Limit);
    assert_eq!(check_as_subset(&"(".repeat(16_000)).unwrap_err().position(), 32);
}

#[test]
fn long_chains_fit_a_small_stack() {
    let run = || {
        for link in ["not not ", "Service.Port==80 and ", "Service.Port==1 or "] {
            assert!(keeps(&(link.repeat(16_000 / link.len()) + "Service.Port==80"), &row()));
        }
    };
    std::thread::Builder::new().stack_size(128 * 1024).spawn(run).unwrap().join().unwrap();
}

#[test]
fn regexes_are_limited_in_number_and_size() {
    let times = |n, pattern: &str| vec![format!("Node.Node matches `{pattern}`"); n].join(" or ");
    assert!(keeps(&times(16, "n"), &row()));
    assert!(!keeps(&times(1, &"n".repeat(1024)), &row()));
    assert!(keeps(&times(8, r"(?i)\pL"), &row()));
    for text in [
        times(17, "n"),
        times(1, &"n".repeat(1025)),
        times(1, "((a{1000}){1000}){1000}"),
        times(9, r"(?i)\pL"),
        times(1, &r"(?i)[a\S]".repeat(9)),
    ] {
        assert_eq!(refusal(&text).kind(), Limit, "{text}");
    }
}
