//! Compound keys, whose parts are encoded one after another.

use super::{BUILT_IN, Encoder, Key, sealed};

/// The first parts of a tuple key `K`, for [`View::under`](crate::View::under).
///
/// It is a tuple of their borrowed forms: `("east",)` and `("east", "host-1")` both lead
/// `("east", "host-1", 80)`.
pub trait Leading<K>: sealed::Leading<K> {}

impl<K, L: sealed::Leading<K>> Leading<K> for L {}

/// Walks along a tuple's parts, implementing the traits for the parts up to each one.
macro_rules! leading {
    ([$($done:ident $at:tt)*] []) => {};
    ([$($done:ident $at:tt)*] [$last:ident $last_at:tt $($rest:ident $rest_at:tt)*]) => {
        impl<'a, $($done: Key,)* $last: Key, $($rest: Key),*>
            sealed::Leading<($($done,)* $last, $($rest,)*)> for ($($done::Ref<'a>,)* $last::Ref<'a>,)
        {
            #[inline]
            fn encode_leading(&self, out: &mut Encoder) {
                <($($done,)* $last,)>::encode(self, out);
            }
        }

        impl<'a, $($done: Key,)* $last: sealed::TextKey, $($rest: Key),*>
            sealed::Prefix<($($done,)* $last, $($rest,)*)> for ($($done::Ref<'a>,)* $last::Ref<'a>,)
        {
            fn encode_prefix(&self, out: &mut Encoder) {
                <($($done,)* $last,) as sealed::TextKey>::encode_open(self, out);
            }
        }

        leading!([$($done $at)* $last $last_at] [$($rest $rest_at)*]);
    };
}

macro_rules! tuple {
    ($($part:ident $at:tt)*; $last:ident $last_at:tt) => {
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

        leading!([] [$($part $at)* $last $last_at]);
    };
}

tuple!(; A 0);
tuple!(A 0; B 1);
tuple!(A 0 B 1; C 2);
tuple!(A 0 B 1 C 2; D 3);
tuple!(A 0 B 1 C 2 D 3; E 4);
tuple!(A 0 B 1 C 2 D 3 E 4; F 5);
