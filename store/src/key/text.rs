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

/// Whether no byte needs escaping, tested a word at a time.
#[inline]
fn is_plain(bytes: &[u8]) -> bool {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // Taking 2 from a byte sets its high bit only if it was set already, or the byte was below 2.
    let plain = |word: &[u8; 8]| {
        let word = u64::from_ne_bytes(*word);
        word.wrapping_sub(2 * ONES) & !word & (0x80 * ONES) == 0
    };
    match bytes.first_chunk().zip(bytes.last_chunk()) {
        Some((first, last)) if bytes.len() <= 16 => plain(first) & plain(last),
        Some((_, last)) => plain(last) && bytes.as_chunks().0.iter().all(plain),
        None => bytes.iter().all(|&byte| byte > ESCAPE),
    }
}

#[inline]
fn escape_folded(text: &str, out: &mut Encoder) {
    if text.is_empty() {
        return;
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
