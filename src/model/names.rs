//! Names ignore case and keep their spelling.

use std::borrow::Cow;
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

/// As [`folded`], without copying a name that is so already.
pub(crate) fn as_folded(name: &str) -> Cow<'_, str> {
    let is_folded = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_folded { name.into() } else { folded(name).into() }
}

/// The order that names have in keys.
pub(crate) fn compare_names(a: &str, b: &str) -> Ordering {
    let (ours, theirs) = (a.as_bytes(), b.as_bytes());
    let is_alike = |(a, b): &(&u8, &u8)| a == b || a.eq_ignore_ascii_case(b);
    let alike = ours.iter().zip(theirs).take_while(is_alike).count();
    match (ours.get(alike), theirs.get(alike)) {
        (Some(ours), Some(theirs)) if !(ours.is_ascii() && theirs.is_ascii()) => {
            fold(a).cmp(fold(b))
        }
        (ours, theirs) => ours.map(u8::to_ascii_lowercase).cmp(&theirs.map(u8::to_ascii_lowercase)),
    }
}

/// As `==`, without calling `memcmp` on empty strings. They point to no memory, which makes its
/// AVX-512 version a hundred times slower, and most of a record's strings are empty.
#[inline]
pub(crate) fn same_text(a: &str, b: &str) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cuts_agree_with_folding_every_character() {
        let letters = ["", "a", "A", "_", "k", "\u{212A}", "é", "É", "è", "İ", "i"];
        let names = Vec::from_iter(letters.iter().flat_map(|a| letters.map(|b| [*a, b].concat())));
        for a in &names {
            assert_eq!(as_folded(a), String::from_iter(fold(a)));
            for b in &names {
                assert_eq!(compare_names(a, b), fold(a).cmp(fold(b)), "{a:?}, {b:?}");
            }
        }
    }
}
