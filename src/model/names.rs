//! Names ignore case and keep their spelling.

use std::cmp::Ordering;

/// Stands for every name.
pub(crate) const WILDCARD: &str = "*";

/// Whether two names are equal when case is ignored.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!(a.is_ascii() && b.is_ascii()) && fold(a).eq(fold(b)))
}

/// Folds as the store's keys do. `str::to_lowercase` differs: it treats a final sigma apart.
pub(crate) fn fold(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

/// A name as a key: the same for all its spellings.
pub fn folded(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { fold(name).collect() }
}

/// The order that names have in keys.
pub(crate) fn compare_names(a: &str, b: &str) -> Ordering {
    if a.is_ascii() && b.is_ascii() {
        let lower = |byte: u8| byte.to_ascii_lowercase();
        a.bytes().map(lower).cmp(b.bytes().map(lower))
    } else {
        fold(a).cmp(fold(b))
    }
}

/// As `==`, without calling `memcmp` on empty strings. They point to no memory, which makes its
/// AVX-512 version a hundred times slower, and most of a record's strings are empty.
#[inline]
pub(crate) fn same_text(a: &str, b: &str) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}
