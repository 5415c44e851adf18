//! An encoded key, laid out so that comparing two rarely leaves the tree node that holds them.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

/// The longest key that is stored in place. With its length and the enum's tag it fills five words.
const INLINE: usize = 38;
/// How much of a longer key is repeated in place.
const HEAD: usize = 23;

/// An immutable byte string that orders like a slice.
#[derive(Clone)]
pub struct KeyBytes(Repr);

#[derive(Clone)]
enum Repr {
    /// The bytes, zero padding, and last the length, which orders keys that differ only in
    /// trailing zeros.
    Inline([u8; INLINE + 1]),
    Spilled([u8; HEAD], Arc<[u8]>),
}

impl KeyBytes {
    /// Copies `bytes`.
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE {
            return Self::spill(bytes);
        }
        let mut inline = [0; INLINE + 1];
        inline[..bytes.len()].copy_from_slice(bytes);
        inline[INLINE] = bytes.len() as u8;
        Self(Repr::Inline(inline))
    }

    /// The first `len` bytes of a buffer that has only zeros after them, if they fit in place.
    #[inline]
    pub fn from_padded(buffer: &[u8], len: usize) -> Option<Self> {
        let mut inline: [u8; INLINE + 1] = *buffer.first_chunk().filter(|_| len <= INLINE)?;
        inline[INLINE] = len as u8;
        Some(Self(Repr::Inline(inline)))
    }

    /// A copy whose last byte is one higher, if that can be made in place.
    #[inline]
    pub(crate) fn with_last_byte_raised(&self) -> Option<Self> {
        let Repr::Inline(mut inline) = self.0 else { return None };
        let last = inline.get_mut(self.len().checked_sub(1)?)?;
        *last = last.checked_add(1)?;
        Some(Self(Repr::Inline(inline)))
    }

    fn spill(bytes: &[u8]) -> Self {
        let mut head = [0; HEAD];
        head.copy_from_slice(&bytes[..HEAD]);
        Self(Repr::Spilled(head, bytes.into()))
    }

    fn head(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline(inline) => &inline[..HEAD],
            Repr::Spilled(head, _) => head,
        }
    }

    fn cmp_spilled(&self, other: &Self) -> Ordering {
        cmp_words(self.head(), other.head(), [0, 8, HEAD - 8]).then_with(|| self[..].cmp(other))
    }
}

/// Compares the big-endian words at `offsets`, which may overlap.
#[inline(always)]
fn cmp_words<const N: usize>(left: &[u8], right: &[u8], offsets: [usize; N]) -> Ordering {
    let word = |bytes: &[u8], at: usize| {
        let mut word = [0; 8];
        word.copy_from_slice(&bytes[at..at + 8]);
        u64::from_be_bytes(word)
    };
    for at in offsets {
        let (left, right) = (word(left, at), word(right, at));
        if left != right {
            return left.cmp(&right);
        }
    }
    Ordering::Equal
}

impl Ord for KeyBytes {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Repr::Inline(left), Repr::Inline(right)) => {
                cmp_words(left, right, [0, 8, 16, 24, INLINE + 1 - 8])
            }
            _ => self.cmp_spilled(other),
        }
    }
}

impl PartialOrd for KeyBytes {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for KeyBytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for KeyBytes {}

impl Hash for KeyBytes {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self[..].hash(state);
    }
}

impl Deref for KeyBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline(inline) => &inline[..usize::from(inline[INLINE])],
            Repr::Spilled(_, all) => all,
        }
    }
}

impl Borrow<[u8]> for KeyBytes {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for KeyBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 128;
        let cut = if self.len() > SHOWN { "…" } else { "" };
        write!(f, "\"{}{cut}\"", self[..self.len().min(SHOWN)].escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_key_takes_five_words() {
        assert_eq!(size_of::<Option<KeyBytes>>(), 40);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn keys_order_like_slices_on_both_sides_of_the_inline_limit(
            shared in prop::collection::vec(0..2_u8, 0..44),
            left in prop::collection::vec(prop::sample::select(&[0_u8, 1, 255][..]), 0..20),
            right in prop::collection::vec(prop::sample::select(&[0_u8, 1, 255][..]), 0..4),
        ) {
            let (left, right) = ([&shared[..], &left].concat(), [&shared[..], &right].concat());
            prop_assert_eq!(&KeyBytes::new(&left)[..], &left[..]);
            prop_assert_eq!(KeyBytes::new(&left).cmp(&KeyBytes::new(&right)), left.cmp(&right));
        }
    }
}
