//! Keys, and their one encoding: byte order is value order, and no key begins another.

/// Implements [`Key`] for types that are their own borrowed form.
macro_rules! by_value {
    ($($key:ty: $tag:ident => |$value:ident, $out:ident| $encode:expr;)*) => {$(
        impl $crate::key::Key for $key {
            type Ref<'a> = Self;

            const MAKER: $crate::key::sealed::Maker = $crate::key::BUILT_IN;

            #[inline]
            fn encode(&$value: &Self, $out: &mut $crate::key::Encoder) {
                $out.tag($crate::key::Tag::$tag);
                $encode;
            }
        }
    )*};
}

mod bounds;
mod encoder;
mod foreign;
mod list;
mod scalar;
mod text;
mod tuple;

use std::cmp::Reverse;

use watchpost_internals::KeyBytes;

pub use self::bounds::Bounds;
pub(crate) use self::bounds::between;
pub use self::encoder::Encoder;
pub(crate) use self::encoder::copy_short;
use self::encoder::{END, Tag};
pub use self::list::{Items, List};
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
/// | [`List<K>`] | A reference to its [`Items`], such as `&Vec<String>` or `&["a", "b"]` |
/// | `uuid::Uuid`, `jiff::Timestamp`, `chrono::DateTime`, `time::OffsetDateTime`, `time::UtcDateTime` | Itself, with the feature of the crate's name |
/// | `ipnet::IpNet`, `Ipv4Net`, `Ipv6Net`, which ignore their host bits | Itself, with the feature `ipnet` |
///
/// A field such as an `Arc<str>` needs no key type of its own: declare `String`, and return a `&str`.
/// Floats are no keys, since they have no total order.
///
/// # Enums, structs and other crates' types
///
/// Any other type is encoded as a sequence of these keys. Prefix queries cannot look inside it.
///
/// ```
/// use std::path::{Path, PathBuf};
/// use watchpost_store::{Encoder, Key, Table};
///
/// enum Owner {
///     Nobody,
///     Team(String),
/// }
///
/// impl Key for Owner {
///     type Ref<'a> = &'a Owner;
///
///     fn encode(owner: &&Owner, out: &mut Encoder) {
///         match owner {
///             Owner::Nobody => out.push::<u8>(0),
///             Owner::Team(name) => out.push::<(u8, String)>((1, name)),
///         }
///     }
/// }
///
/// // Another crate's type needs one of yours to name it. Rows and queries still use theirs.
/// struct PathKey;
///
/// impl Key for PathKey {
///     type Ref<'a> = &'a Path;
///
///     fn encode(path: &&Path, out: &mut Encoder) {
///         out.push_list::<Vec<u8>>(path.iter().map(|part| part.as_encoded_bytes()));
///     }
/// }
///
/// static FILES: Table<(Owner, PathBuf), (Owner, PathKey)> = Table::new("files", |it| (&it.0, &it.1));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key type",
    note = "for text declare `String`, and for a list `List<K>`; the key function then borrows the field",
    note = "`Uuid`, timestamps and networks need the feature `uuid`, `jiff`, `chrono`, `time` or `ipnet`",
    note = "for anything else, see \"Enums, structs and other crates' types\" in the documentation of `Key`"
)]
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

/// What is behind this module's traits, and users cannot name.
pub(crate) mod sealed {
    use std::marker::PhantomData;

    use watchpost_internals::Range;

    use super::{Encoder, Key};

    /// A key's borrowed form, or something that this can be borrowed from.
    #[diagnostic::on_unimplemented(message = "`{Self}` is not the borrowed form of the key `{K}`")]
    pub trait Part<K: Key> {
        fn lend(&self, to: impl FnOnce(&K::Ref<'_>));
    }

    impl<K: Key> Part<K> for K::Ref<'_> {
        #[inline]
        fn lend(&self, to: impl FnOnce(&K::Ref<'_>)) {
            to(self);
        }
    }

    pub trait Items<K> {
        fn encode_items(&self, out: &mut Encoder);
    }

    pub trait Bounds<K, Form> {
        fn to_range(&self) -> Range;
    }

    /// A bound that is not a whole key in its borrowed form.
    pub trait OtherBound<K> {
        fn encode_bound(&self, out: &mut Encoder);
    }

    #[derive(Debug)]
    pub struct OfWholeKeys<'k>(PhantomData<&'k ()>);

    #[derive(Debug)]
    pub struct OfOthers;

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
