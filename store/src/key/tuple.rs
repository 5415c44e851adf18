//! Compound keys, whose parts are encoded one after another.

use super::sealed::{self, Part};
use super::{BUILT_IN, Encoder, Key};

/// The first parts of a tuple key `K`, for [`View::under`](crate::View::under).
///
/// It is a tuple of their borrowed forms: `("east",)` and `("east", "host-1")` both lead
/// `("east", "host-1", 80)`. A text may also be a `&String`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the first parts of the key `{K}`",
    note = "give a tuple of them, such as `(\"east\",)`, with its comma"
)]
pub trait Leading<K>: sealed::Leading<K> {}

impl<K, L: sealed::Leading<K>> Leading<K> for L {}

/// Walks along a tuple's parts, implementing the traits for the parts up to each one. Each part has
/// the type of its key, that in which it is given, and its place.
macro_rules! leading {
    ([$($done:tt)*] []) => {};
    (
        [$($done:ident $done_as:ident $at:tt)*]
        [$last:ident $last_as:ident $last_at:tt $($rest:ident $rest_as:ident $rest_at:tt)*]
    ) => {
        impl<$($done: Key, $done_as: Part<$done>,)* $last: Key, $last_as: Part<$last>, $($rest: Key),*>
            sealed::Leading<($($done,)* $last, $($rest,)*)> for ($($done_as,)* $last_as,)
        {
            #[inline]
            fn encode_leading(&self, out: &mut Encoder) {
                $(self.$at.lend(|part| out.part::<$done>(part));)*
                self.$last_at.lend(|part| out.part::<$last>(part));
            }
        }

        impl<$($done: Key, $done_as: Part<$done>,)* $last: sealed::TextKey, $last_as: Part<$last>, $($rest: Key),*>
            sealed::Prefix<($($done,)* $last, $($rest,)*)> for ($($done_as,)* $last_as,)
        {
            fn encode_prefix(&self, out: &mut Encoder) {
                $(self.$at.lend(|part| out.part::<$done>(part));)*
                self.$last_at.lend(|part| _ = $last::encode_open(part, out));
            }
        }

        short!([$($done $done_as)* $last $last_as] [$($rest)*]);
        leading!([$($done $done_as $at)* $last $last_as $last_at] [$($rest $rest_as $rest_at)*]);
    };
}

macro_rules! short {
    ([$($given:tt)*] []) => {};
    ([$($given:ident $given_as:ident)+] [$($rest:ident)+]) => {
        impl<$($given: Key, $given_as: Part<$given>,)+ $($rest: Key),+>
            sealed::OtherBound<($($given,)+ $($rest,)+)> for ($($given_as,)+)
        {
            fn encode_bound(&self, out: &mut Encoder) {
                sealed::Leading::<($($given,)+ $($rest,)+)>::encode_leading(self, out);
            }
        }
    };
}

macro_rules! tuple {
    ($($part:ident $part_as:ident $at:tt)*; $last:ident $last_as:ident $last_at:tt) => {
        impl<$($part: Key,)* $last: Key> Key for ($($part,)* $last,) {
            type Ref<'a> = ($($part::Ref<'a>,)* $last::Ref<'a>,);

            const MAKER: sealed::Maker = BUILT_IN;

            #[inline]
            fn encode(key: &Self::Ref<'_>, out: &mut Encoder) {
                $(out.part::<$part>(&key.$at);)*
                out.part::<$last>(&key.$last_at);
            }
        }

        impl<$($part: Key,)* $last: sealed::TextKey> sealed::TextKey for ($($part,)* $last,) {
            fn encode_open(key: &Self::Ref<'_>, out: &mut Encoder) -> usize {
                $(out.part::<$part>(&key.$at);)*
                $last::encode_open(&key.$last_at, out)
            }
        }

        leading!([] [$($part $part_as $at)* $last $last_as $last_at]);
    };
}

tuple!(; A P 0);
tuple!(A P 0; B Q 1);
tuple!(A P 0 B Q 1; C R 2);
tuple!(A P 0 B Q 1 C R 2; D S 3);
tuple!(A P 0 B Q 1 C R 2 D S 3; E T 4);
tuple!(A P 0 B Q 1 C R 2 D S 3 E T 4; F U 5);
