//! Whether RE2, which Envoy matches with, would compile a pattern.

use std::sync::LazyLock;

use regex::Regex;
use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{Ast, RepetitionKind, RepetitionRange};

use super::pattern::rewritten;

/// RE2's limit on a count, and on the product of nested ones.
const MOST_REPEATS: u64 = 1000;
/// Well inside the 8 MiB that RE2 gives a program.
const MOST_INSTRUCTIONS: u64 = 200_000;
/// About what the largest Unicode class compiles to.
const WIDE_CLASS: u64 = 1600;

/// Escapes and group names, with those that RE2 lacks as `other`. Envoy has it match bytes.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let category = "C[cfos]?|L[lmotu]?|M[cen]?|N[dlo]?|P[cdefios]?|S[ckmo]?|Z[lps]?|Any";
    let known = format!(r"\\[pP]([CLMNPSZ]|\{{\^?({category})\}})|\\x\{{0*[0-9A-Fa-f]{{1,2}}\}}");
    let other = r"\\[pP]|\\x\{|\\[4-7][0-7]{2}|\(\?P?<";
    let tokens = format!(r"(?s){known}|\(\?P?<[0-9A-Za-z_]+>|(?<other>{other})|\\.");
    Regex::new(&tokens).expect("the pattern is valid")
});

/// It only parses, so its cost follows the pattern's length.
pub(crate) fn is_re2(pattern: &str) -> bool {
    if !TOKENS.captures_iter(pattern).all(|it| it.name("other").is_none()) {
        return false;
    }
    let tree = rewritten(pattern).and_then(|text| Some((Parser::new().parse(&text).ok()?, text)));
    tree.and_then(|(tree, text)| size(&tree, &text, 1)).is_some_and(|it| it <= MOST_INSTRUCTIONS)
}

/// An upper estimate of the instructions, for a part that is repeated so many `times`.
fn size(tree: &Ast, text: &str, times: u64) -> Option<u64> {
    let sum = |parts: &[Ast]| parts.iter().map(|it| size(it, text, times)).sum();
    match tree {
        // RE2 refuses `a**`.
        Ast::Repetition(outer) if matches!(*outer.ast, Ast::Repetition(_)) => None,
        Ast::Repetition(repetition) => {
            use RepetitionRange::{AtLeast, Bounded, Exactly};
            let count = match repetition.op.kind {
                RepetitionKind::Range(Exactly(most) | AtLeast(most) | Bounded(_, most)) => most,
                _ => 1,
            };
            let times = Some(times * u64::from(count.max(1))).filter(|it| *it <= MOST_REPEATS)?;
            size(&repetition.ast, text, times)
        }
        Ast::Group(group) => size(&group.ast, text, times),
        Ast::Alternation(choices) => sum(&choices.asts),
        Ast::Concat(parts) => sum(&parts.asts),
        Ast::Literal(_) => Some(2 * times),
        atom => {
            let spelling = &text[atom.span().start.offset..atom.span().end.offset];
            let wide = spelling.matches(r"\p").chain(spelling.matches(r"\P")).count() as u64;
            Some(times * (10 + spelling.len() as u64 / 4 + wide * WIDE_CLASS))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_re2;

    #[test]
    fn only_what_re2_compiles_passes() {
        for good in [r"/v[0-9]+/.*", r"(?i)a{2,1000}?", r"\Qa(\E", r"\pL+{", r"(a{10}){100}"] {
            assert!(is_re2(good), "{good}");
        }
        let bad = ["(", "a**", "a++", "(?=a)", r"(a)\1", "a{1001}", "(a{11}){100}", r"\pL{1000}"];
        let unknown = [r"\p{Foo}", r"\pl", r"[\x{100}]", r"\400", "(?P<a.b>x)"];
        assert!(is_re2(r"(?P<a>\\p\x{ff}\p{^Lu})"));
        for bad in bad.into_iter().chain(unknown) {
            assert!(!is_re2(bad), "{bad}");
        }
    }
}
