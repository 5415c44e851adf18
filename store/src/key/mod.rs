//! Keys, and their one encoding: byte order is value order, and no key begins another.

mod encoder;
mod scalar;
mod text;
mod tuple;

use std::cmp::Reverse;

use watchpost_internals::KeyBytes;

pub use self::encoder::Encoder;
pub(crate) use self::encoder::copy_short;
use self::encoder::{END, Tag};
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
    /// Two keys are equal if they push the same parts. Otherwise the first part that differs orders
    /// them, and a key that runs out of parts comes first. An enum pushes a number for its variant
    /// and then its fields. A list goes in as one part with [`Encoder::push_list`].
    fn encode(key: &Self::Ref<'_>, out: &mut Encoder);

    #[doc(hidden)]
    const MAKER: sealed::Maker = sealed::Maker { is_this_crate: false };
}

/// The [`Key::MAKER`] of the keys whose own encoding shows where they end.
const BUILT_IN: sealed::Maker = sealed::Maker { is_this_crate: true };

#[inline]
pub(crate) fn encode<K: Key>(key: &K::Ref<'_>) -> KeyBytes {
    let mut out = Encoder::new();
    out.part::<K>(key);
    out.finish()
}

impl<K: Key> Key for Option<K> {
    type Ref<'a> = Option<K::Ref<'a>>;

    const MAKER: sealed::Maker = BUILT_IN;

    fn encode(key: &Self::Ref<'_>, out: &mut Encoder) {
        out.tag(Tag::Option);
        out.raw(&[key.is_some().into()]);
        if let Some(key) = key {
            out.part::<K>(key);
        }
    }
}

impl<K: Key> Key for Reverse<K> {
    type Ref<'a> = Reverse<K::Ref<'a>>;

    const MAKER: sealed::Maker = BUILT_IN;

    /// No key begins another, so two differ at some byte, and inverting that reverses their order.
    fn encode(key: &Self::Ref<'_>, out: &mut Encoder) {
        out.tag(Tag::Reverse);
        let start = out.len();
        out.part::<K>(&key.0);
        if out.is_in_own_key() {
            out.raw(&[END]);
        }
        out.bytes_mut()[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// What is behind [`Key`], [`Leading`], [`Prefix`] and [`TextKey`], and users cannot name.
pub(crate) mod sealed {
    use super::{Encoder, Key};

    #[derive(Debug)]
    pub struct Maker {
        pub(super) is_this_crate: bool,
    }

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
