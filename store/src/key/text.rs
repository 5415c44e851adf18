//! Keys of any length. Each ends in a zero byte, and the bytes 0 and 1 inside become 1 1 and 1 2.

use super::{Encoder, Key, sealed};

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

/// A key that is, or ends in, a `String`, [`Folded`] or `Vec<u8>`.
pub trait TextKey: sealed::TextKey {}

impl<K: sealed::TextKey> TextKey for K {}

/// The beginning of a key `K`, for [`View::prefix`](crate::View::prefix).
///
/// For a text key it is a `&str` or `&[u8]`. For a tuple it is a tuple of leading parts, whose
/// last is the beginning of a text: `("east", "ho")` begins `("east", "host-1", 80)`.
pub trait Prefix<K>: sealed::Prefix<K> {}

impl<K, P: sealed::Prefix<K>> Prefix<K> for P {}

#[inline]
fn escape(bytes: &[u8], out: &mut Encoder) {
    // A fold has no early exit, so it is vectorised.
    if bytes.iter().fold(true, |plain, &byte| plain & (byte > ESCAPE)) {
        return out.raw(bytes);
    }
    for &byte in bytes {
        if byte > ESCAPE {
            out.bytes.push(byte);
        } else {
            out.raw(&[ESCAPE, byte + 1]);
        }
    }
}

#[inline]
fn escape_folded(text: &str, out: &mut Encoder) {
    if text.is_ascii() {
        let start = out.bytes.len();
        escape(text.as_bytes(), out);
        return out.bytes[start..].make_ascii_lowercase();
    }
    for folded in text.chars().flat_map(char::to_lowercase) {
        escape(folded.encode_utf8(&mut [0; 4]).as_bytes(), out);
    }
}

macro_rules! text_keys {
    ($($key:ty: $borrowed:ty, $owned:ty => |$text:ident, $out:ident| $escape:expr;)*) => {$(
        impl Key for $key {
            type Ref<'a> = &'a $borrowed;

            #[inline]
            fn encode(key: &&$borrowed, out: &mut Encoder) {
                <Self as sealed::TextKey>::encode_open(key, out);
                out.bytes.push(TERMINATOR);
            }
        }

        impl sealed::TextKey for $key {
            #[inline]
            fn encode_open($text: &&$borrowed, $out: &mut Encoder) -> usize {
                let start = $out.bytes.len();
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
    )*};
}

text_keys! {
    String: str, String => |text, out| escape(text.as_bytes(), out);
    Folded: str, String => |text, out| escape_folded(text, out);
    Vec<u8>: [u8], Vec<u8> => |bytes, out| escape(bytes, out);
}
