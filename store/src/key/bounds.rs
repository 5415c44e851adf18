//! The bounds of a range of keys.

use std::ops::{self, Bound, RangeBounds};

use watchpost_internals::{End, KeyBytes, Range};

use super::sealed::{self, OfOthers, OfWholeKeys, OtherBound};
use super::{Encoder, Key, encode};

/// Bounds on a key `K`, for [`View::range`](crate::View::range). The compiler works out `Form`.
///
/// They are any [`RangeBounds`] of the key's borrowed form, such as `10..20`; or a range of the
/// first parts of a tuple, such as `("east",)..=("north",)`; or a range of `&String`s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a range of the key `{K}`",
    note = "both bounds are whole keys in their borrowed form, or both the same first parts of a tuple"
)]
pub trait Bounds<K, Form>: sealed::Bounds<K, Form> {}

impl<K, Form, B: sealed::Bounds<K, Form>> Bounds<K, Form> for B {}

impl<'k, K: Key, B: RangeBounds<K::Ref<'k>>> sealed::Bounds<K, OfWholeKeys<'k>> for B {
    fn to_range(&self) -> Range {
        between([self.start_bound(), self.end_bound()].map(|bound| bound.map(encode::<K>)))
    }
}

/// These cannot be one `impl` for every [`RangeBounds`], or `..` would have two forms.
macro_rules! of_others {
    ($($range:ty),*) => {$(
        impl<K, B: OtherBound<K>> sealed::Bounds<K, OfOthers> for $range {
            fn to_range(&self) -> Range {
                let encode = |bound: &B| {
                    let mut out = Encoder::new();
                    bound.encode_bound(&mut out);
                    out.finish()
                };
                between([self.start_bound(), self.end_bound()].map(|bound| bound.map(encode)))
            }
        }
    )*};
}

of_others! {
    ops::Range<B>, ops::RangeInclusive<B>, ops::RangeFrom<B>, ops::RangeTo<B>,
    ops::RangeToInclusive<B>, (Bound<B>, Bound<B>)
}

/// A bound takes in or leaves out all the entries that begin with it.
pub(crate) fn between([start, end]: [Bound<KeyBytes>; 2]) -> Range {
    let end = match end {
        Bound::Included(key) => End::after_all_beginning_with(&key),
        Bound::Excluded(key) => End::Before(key),
        Bound::Unbounded => End::Open,
    };
    match start {
        Bound::Included(key) => Range::new(key, end),
        Bound::Excluded(key) => match End::after_all_beginning_with(&key) {
            End::Before(start) => Range::new(start, end),
            End::Open => Range::empty(),
        },
        Bound::Unbounded => Range::new(KeyBytes::new(&[]), end),
    }
}
