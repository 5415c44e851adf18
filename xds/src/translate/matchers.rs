//! Tests of text, for routes and for intentions.

use envoy_types::pb::envoy::config::route::v3::HeaderMatcher;
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::matcher::v3::{RegexMatcher, StringMatcher};
use watchpost::config::HeaderMatch;

/// It must match the whole text.
pub(super) fn regex(regex: &str) -> RegexMatcher {
    RegexMatcher { regex: regex.to_owned(), ..Default::default() }
}

pub(super) fn by_regex(pattern: &str) -> StringMatcher {
    by(MatchPattern::SafeRegex(regex(pattern)))
}

pub(super) fn in_any_case(text: &str) -> StringMatcher {
    StringMatcher { ignore_case: true, ..by(MatchPattern::Exact(text.to_owned())) }
}

/// By the first of the four that is not empty.
pub(super) fn first_of(
    exact: &str,
    prefix: &str,
    suffix: &str,
    regex: &str,
) -> Option<StringMatcher> {
    match (exact, prefix, suffix, regex) {
        ("", "", "", "") => None,
        ("", "", "", _) => Some(by_regex(regex)),
        ("", "", _, _) => Some(by(MatchPattern::Suffix(suffix.to_owned()))),
        ("", _, _, _) => Some(by(MatchPattern::Prefix(prefix.to_owned()))),
        _ => Some(by(MatchPattern::Exact(exact.to_owned()))),
    }
}

pub(super) fn headers(headers: &[HeaderMatch], methods: &[String]) -> Vec<HeaderMatcher> {
    let of_headers = headers.iter().map(|it| {
        let value = first_of(&it.exact, &it.prefix, &it.suffix, &it.regex);
        HeaderMatcher { invert_match: it.invert, ..header(&it.name, value) }
    });
    let methods = Vec::from_iter(methods.iter().map(|it| regex_syntax::escape(it))).join("|");
    let of_methods = (!methods.is_empty()).then(|| header(":method", Some(by_regex(&methods))));
    of_headers.chain(of_methods).collect()
}

/// Without a `value`, the header need only be there.
pub(super) fn header(name: &str, value: Option<StringMatcher>) -> HeaderMatcher {
    let test =
        value.map_or(HeaderMatchSpecifier::PresentMatch(true), HeaderMatchSpecifier::StringMatch);
    // Envoy has moved it by the time that anything is matched, so a rule on `host` would never apply.
    let name = if name.eq_ignore_ascii_case("host") { ":authority" } else { name };
    HeaderMatcher {
        name: name.to_owned(),
        header_match_specifier: Some(test),
        ..Default::default()
    }
}

fn by(pattern: MatchPattern) -> StringMatcher {
    StringMatcher { ignore_case: false, match_pattern: Some(pattern) }
}
