//! The paths of permissions, in every spelling that an application may read as the same.

use envoy_types::pb::envoy::r#type::matcher::v3::StringMatcher;
use percent_encoding::percent_decode_str;
use watchpost::config::{HttpPermission, Intention};

use super::matchers;

/// A longer one could make a pattern that RE2 refuses.
const LONGEST_SPELLED_OUT: usize = 4096;
/// Some frameworks drop this from the end of a segment.
const PARAMETERS: &str = "(;[^/]*)?";

pub(super) fn are_tested_by(intention: &Intention) -> bool {
    let mut tests = intention.permissions.iter().flat_map(|it| &it.http);
    tests.any(|it| [&it.path_exact, &it.path_prefix, &it.path_regex] != [""; 3])
}

/// Paths that can lead out of the folder that they seem to name. The listener decodes slashes
/// once a path is tested, but not on the connections that were open before.
pub(super) fn misleading() -> StringMatcher {
    matchers::by_regex(r"(?is).*(%2f|%5c|/(\.|%2e){1,2};).*")
}

/// A deny also covers the spellings that only some applications take for its path.
pub(super) fn test(http: &HttpPermission, denies: bool) -> Option<StringMatcher> {
    let parameters = if denies { PARAMETERS } else { "" };
    let (path, end) = match &*http.path_exact {
        "" => (&*http.path_prefix, ".*"),
        exact => (exact, parameters),
    };
    if !(1..=LONGEST_SPELLED_OUT).contains(&path.len()) {
        return matchers::first_of(&http.path_exact, &http.path_prefix, "", &http.path_regex);
    }
    let mut bytes = Vec::from_iter(percent_decode_str(path));
    bytes.dedup_by(|one, other| [*one, *other] == *b"//");
    let spellings = bytes.into_iter().map(|byte| match byte {
        b'/' if denies => format!("({PARAMETERS}/)+"),
        // Envoy has decoded these.
        b'/' | b'-' | b'_' | b'~' => char::from(byte).into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).into(),
        _ => format!(r"(\x{byte:02x}|(?i:%{byte:02x}))"),
    });
    Some(matchers::by_regex(&format!("(?s){}{end}", String::from_iter(spellings))))
}
