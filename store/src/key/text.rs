//! Keys of any length. Each ends in a zero byte, and the bytes 0 and 1 inside become 1 1 and 1 2.

use std::sync::Arc;

use super::{BUILT_IN, Encoder, Key, Tag, sealed};

pub(crate) const TERMINATOR: u8 = 0;
const ESCAPE: u8 = 1;

/// A string key that ignores case. Rows keep their spelling.
///
/// Each character is lower-cased on its own, so a prefix of a string folds to a prefix of it.
///
/// ```
/// use watchpost_store::{Folded, Store, Table};
///
/// static NAMES: Table<String, Folded> = Table::new("names", |name| name);
///
/// let store = Store::builder().table(&NAMES).build()?;
/// let mut txn = store.write();
/// txn.put(&NAMES, "Émile".to_owned())?;
/// assert_eq!(txn.view().get(&NAMES, "éMILE").unwrap(), "Émile");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Folded;

/// A key that is, or ends in, a `String`, [`Folded`], `Vec<u8>`, [`List`](crate::List) or network.
pub trait TextKey: sealed::TextKey {}

impl<K: sealed::TextKey> TextKey for K {}

/// The beginning of a key `K`, for [`View::prefix`](crate::View::prefix).
///
/// For a text key it is a `&str` or `&[u8]`, for a list its first items, and for a network a wider
/// one. For a tuple it is a tuple of leading parts, whose last is such a beginning: `("east", "ho")`
/// begins `("east", "host-1", 80)`.
pub trait Prefix<K>: sealed::Prefix<K> {}

impl<K, P: sealed::Prefix<K>> Prefix<K> for P {}

#[inline(always)]
pub(super) fn escape(bytes: &[u8], out: &mut Encoder) {
    if is_plain(bytes) { out.raw(bytes) } else { escape_each(bytes, out) }
}

#[cold]
fn escape_each(bytes: &[u8], out: &mut Encoder) {
    for &byte in bytes {
        if byte > ESCAPE { out.raw(&[byte]) } else { out.raw(&[ESCAPE, byte + 1]) }
    }
}

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGH_BITS: u64 = 0x80 * ONES;

/// Whether no byte needs escaping.
#[inline]
fn is_plain(bytes: &[u8]) -> bool {
    // Taking 2 from a byte sets its high bit only if it was set already, or the byte was below 2.
    all_words(bytes, |word| word.wrapping_sub(2 * ONES) & !word & HIGH_BITS == 0)
}

/// Whether it is also ASCII without capitals, as most names are.
#[inline]
fn is_plain_and_folded(bytes: &[u8]) -> bool {
    all_words(bytes, |word| {
        let at_least = |byte: u8| word.wrapping_add(u64::from(0x80 - byte) * ONES);
        let capitals = at_least(b'A') & !at_least(b'Z' + 1);
        (word | capitals | !at_least(ESCAPE + 1)) & HIGH_BITS == 0
    })
}

/// Tests words that between them hold every byte, and no others.
#[inline(always)]
fn all_words(bytes: &[u8], test: impl Fn(u64) -> bool) -> bool {
    let whole = |word: &[u8; 8]| test(u64::from_ne_bytes(*word));
    match bytes.first_chunk().zip(bytes.last_chunk()) {
        Some((first, last)) if bytes.len() <= 16 => whole(first) & whole(last),
        Some((_, last)) => whole(last) && bytes.as_chunks().0.iter().all(whole),
        None => bytes.iter().all(|&byte| test(u64::from(byte) * ONES)),
    }
}

#[inline(always)]
fn escape_folded(text: &str, out: &mut Encoder) {
    if !text.is_empty() {
        escape_nonempty_folded(text, out);
    }
}

fn escape_nonempty_folded(text: &str, out: &mut Encoder) {
    if is_plain_and_folded(text.as_bytes()) {
        return out.raw(text.as_bytes());
    }
    if text.is_ascii() {
        let start = out.len();
        escape(text.as_bytes(), out);
        return out.bytes_mut()[start..].make_ascii_lowercase();
    }
    for folded in text.chars().flat_map(char::to_lowercase) {
        escape(folded.encode_utf8(&mut [0; 4]).as_bytes(), out);
    }
}

macro_rules! text_keys {
    ($($key:ty: $tag:ident, $borrowed:ty, $owned:ty => |$text:ident, $out:ident| $escape:expr;)*) => {$(
        impl Key for $key {
            type Ref<'a> = &'a $borrowed;

            const MAKER: sealed::Maker = BUILT_IN;

            #[inline]
            fn encode(key: &&$borrowed, out: &mut Encoder) {
                out.tag(Tag::$tag);
                <Self as sealed::TextKey>::encode_open(key, out);
                out.zero(); // The terminator.
            }
        }

        impl sealed::TextKey for $key {
            #[inline]
            fn encode_open($text: &&$borrowed, $out: &mut Encoder) -> usize {
                let start = $out.len();
                $escape;
                start
            }
        }

        impl sealed::Prefix<$key> for &$borrowed {
            fn encode_prefix(&self, out: &mut Encoder) {
                <$key as sealed::TextKey>::encode_open(self, out);
            }
        }

        impl sealed::Prefix<$key> for &$owned {
            fn encode_prefix(&self, out: &mut Encoder) {
                <$key as sealed::TextKey>::encode_open(&&self[..], out);
            }
        }

        impl sealed::OtherBound<$key> for &$owned {
            fn encode_bound(&self, out: &mut Encoder) {
                out.push::<$key>(self);
            }
        }

        lenders!($key, $borrowed: $owned, &$owned, &&$borrowed);
        lenders!($key, $borrowed: Box<$borrowed>, &Box<$borrowed>, Arc<$borrowed>, &Arc<$borrowed>);
    )*};
}

macro_rules! lenders {
    ($key:ty, $borrowed:ty: $($lender:ty),*) => {$(
        impl sealed::Part<$key> for $lender {
            #[inline]
            fn lend(&self, to: impl FnOnce(&&$borrowed)) {
                to(&&self[..]);
            }
        }
    )*};
}

text_keys! {
    String: String, str, String => |text, out| escape(text.as_bytes(), out);
    Folded: Folded, str, String => |text, out| escape_folded(text, out);
    Vec<u8>: Bytes, [u8], Vec<u8> => |bytes, out| escape(bytes, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_noticed_at_every_place() {
        for (len, byte) in (1..=26).flat_map(|len| (0..=u8::MAX).map(move |byte| (len, byte))) {
            let is_folded = byte.is_ascii() && !byte.is_ascii_uppercase();
            for at in 0..len {
                let mut bytes = vec![b'a'; len];
                bytes[at] = byte;
                assert_eq!(is_plain(&bytes), byte > ESCAPE, "{bytes:?}");
                assert_eq!(is_plain_and_folded(&bytes), byte > ESCAPE && is_folded, "{bytes:?}");
            }
        }
    }
}
