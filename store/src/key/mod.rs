//! Keys, and their one encoding: byte order is value order, and no key begins another.

mod encoder;
mod scalar;
mod text;
mod tuple;

use std::cmp::Reverse;

use watchpost_watch::hook::KeyBytes;

pub use self::encoder::Encoder;
pub(crate) use self::encoder::copy_short;
pub(crate) use self::text::TERMINATOR;
pub use self::text::{Folded, Prefix, TextKey};
pub use self::tuple::Leading;

/// A type that a table or index can be ordered by.
///
/// Key functions and queries both use the borrowed form, [`Key::Ref`], so a lookup allocates nothing.
///
/// | Key | Borrowed as |
/// |---|---|
/// | `String`, or [`Folded`] to ignore case | `&str` |
/// | `Vec<u8>` | `&[u8]` |
/// | Integers, `bool`, `char`, `()`, `[u8; N]` | Itself |
/// | `IpAddr`, `Ipv4Addr`, `Ipv6Addr` | Itself |
/// | `Duration`, `SystemTime`, `Instant` | Itself |
/// | `Option<K>`, with `None` first | `Option<K::Ref>` |
/// | `Reverse<K>`, for descending order | `Reverse<K::Ref>` |
/// | Tuples of up to six keys | A tuple of their borrowed forms |
///
/// A field such as an `Arc<str>` needs no key type of its own: declare `String`, and return a `&str`.
/// Floats are no keys, since they have no total order.
///
/// A type of your own is encoded as a sequence of other keys. Prefix queries cannot look inside it.
///
/// ```
/// use watchpost_store::{Encoder, Key};
///
/// struct Version {
///     major: u32,
///     label: String,
/// }
///
/// impl Key for Version {
///     type Ref<'a> = &'a Version;
///
///     fn encode(version: &&Version, out: &mut Encoder) {
///         out.push::<u32>(version.major);
///         out.push::<String>(&version.label);
///     }
/// }
/// ```
pub trait Key: 'static {
    /// The form in which key functions return the key and queries take it.
    type Ref<'a>;

    /// Pushes the key's parts, most significant first.
    ///
    /// The parts pushed so far must decide what follows, and whether anything does. So an enum
    /// pushes a number for its variant first, and a list pushes `true` before each item and
    /// `false` at its end.
    fn encode(key: &Self::Ref<'_>, out: &mut Encoder);
}

#[inline]
pub(crate) fn encode<K: Key>(key: &K::Ref<'_>) -> KeyBytes {
    let mut out = Encoder::new();
    K::encode(key, &mut out);
    out.finish()
}

impl<K: Key> Key for Option<K> {
    type Ref<'a> = Option<K::Ref<'a>>;

    fn encode(key: &Self::Ref<'_>, out: &mut Encoder) {
        out.push::<bool>(key.is_some());
        if let Some(key) = key {
            K::encode(key, out);
        }
    }
}

impl<K: Key> Key for Reverse<K> {
    type Ref<'a> = Reverse<K::Ref<'a>>;

    /// No key begins another, so two differ at some byte, and inverting that reverses their order.
    fn encode(key: &Self::Ref<'_>, out: &mut Encoder) {
        let start = out.len();
        K::encode(&key.0, out);
        out.bytes_mut()[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// The traits behind [`Leading`], [`Prefix`] and [`TextKey`], which users cannot name.
pub(crate) mod sealed {
    use super::{Encoder, Key};

    pub trait Leading<K> {
        fn encode_leading(&self, out: &mut Encoder);
    }

    pub trait Prefix<K> {
        fn encode_prefix(&self, out: &mut Encoder);
    }

    pub trait TextKey: Key {
        /// Encodes the key less its terminator, and returns where in `out` its text starts.
        fn encode_open(key: &Self::Ref<'_>, out: &mut Encoder) -> usize;
    }
}
