//! Turns a span into keys of an ordered map, so that a written entry can find the spans that hold it.
//!
//! A read of one key is filed under that key's hash. A range is cut in two where its bounds first
//! differ, to the bit. Each half is then "the entries that begin with these bits, from this bound
//! up", or "..., below this bound", and is filed under the hash of those bits, then by its bound. So
//! an entry finds exactly its ranges with one scan for each length of prefix that is in use.
//!
//! Hashes keep a read small whatever its key. If two collide, a function runs for nothing.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use watchpost_internals::{End, KeyBytes, Range, Span};
use watchpost_watch::for_stores::Touched;

use crate::key::Encoder;

/// A family of filings that one scan searches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shelf {
    pub(super) index: u32,
    kind: u8,
    /// The length of the prefix.
    bits: u32,
}

const KEY: u8 = 0;
const FROM: u8 = 1;
const BELOW: u8 = 2;

impl Shelf {
    pub(super) fn first_of(index: usize) -> Self {
        Self { index: index as u32, kind: KEY, bits: 0 }
    }

    /// The shelf with which a filing begins.
    pub(super) fn of(filing: &[u8]) -> Self {
        let number = |at: usize| filing[at..].first_chunk().copied().map_or(0, u32::from_be_bytes);
        let kind = filing[4];
        Self { index: number(0), kind, bits: if kind == KEY { 0 } else { number(5) } }
    }
}

#[derive(Clone, Default)]
pub(super) struct Filer(RandomState);

impl Filer {
    /// Adds the filings of a span. None begins another.
    pub(super) fn file(&self, index: usize, span: &Span, out: &mut impl Extend<KeyBytes>) {
        let mut add = |kind, bits: usize, bound: &[u8]| {
            let shelf = Shelf { index: index as u32, kind, bits: bits as u32 };
            out.extend([self.bounded(shelf, bound).finish()]);
        };
        let Range { start, end, .. } = match span {
            Span::Key(key) => return add(KEY, 0, key),
            Span::Range(range) => &**range,
        };
        let shared = match end {
            End::Before(end) => shared_bits(start, end),
            End::Open => 0,
        };
        match end {
            _ if *end == End::after_all_beginning_with(start) => add(FROM, 8 * start.len(), start),
            End::Open => add(FROM, 0, start),
            End::Before(end) if shared == 8 * start.len() => add(BELOW, shared, end),
            End::Before(end) => {
                add(FROM, shared + 1, start);
                add(BELOW, shared + 1, end);
            }
        }
    }

    /// The filings on `shelf` whose spans hold one of these sorted entries, in ranges that do not overlap.
    pub(super) fn holding_any(
        &self,
        shelf: Shelf,
        mut rest: &[Touched],
    ) -> impl Iterator<Item = Range> {
        std::iter::from_fn(move || {
            let (first, others) = rest.split_first()?;
            let is_alike = |other: &Touched| match shelf.kind {
                KEY => other.entry[..other.key_len] == first.entry[..first.key_len],
                _ => shared_bits(&first.entry, &other.entry) >= shelf.bits as usize,
            };
            let alike = if others.first().is_some_and(is_alike) {
                others.partition_point(is_alike)
            } else {
                0
            };
            // Of entries with one prefix, the lowest is below the most bounds and the highest above the most.
            let furthest = &rest[if shelf.kind == BELOW { 0 } else { alike }];
            rest = &others[alike..];
            Some(self.holding(shelf, furthest))
        })
    }

    /// The filings on `shelf` whose spans hold the entry.
    fn holding(&self, shelf: Shelf, touched: &Touched) -> Range {
        let Touched { entry, key_len, .. } = touched;
        if shelf.kind == KEY {
            return Range::beginning_with(self.group(shelf, &entry[..*key_len]).bytes());
        }
        if 8 * entry.len() < shelf.bits as usize {
            return Range::empty();
        }
        let group = Range::beginning_with(self.group(shelf, entry).bytes());
        let after_entry = End::after_all_beginning_with(self.bounded(shelf, entry).bytes());
        match after_entry {
            End::Before(start) if shelf.kind == BELOW => Range::new(start, group.end),
            end => Range::new(group.start, end),
        }
    }

    /// The shelf, and the hash of as much of `bytes` as it goes by.
    fn group(&self, Shelf { index, kind, bits }: Shelf, bytes: &[u8]) -> Encoder {
        let mut out = Encoder::new();
        out.push::<(u32, u8)>((index, kind));
        if kind == KEY {
            out.push::<u64>(self.0.hash_one(bytes));
        } else {
            let (whole, rest) = bytes.split_at(bits as usize / 8);
            let odd_bits = rest.first().map_or(0, |byte| byte & !(0xff >> (bits % 8)));
            out.push::<(u32, u64)>((bits, self.0.hash_one((whole, odd_bits))));
        }
        out
    }

    fn bounded(&self, shelf: Shelf, bound: &[u8]) -> Encoder {
        let mut out = self.group(shelf, bound);
        if shelf.kind != KEY {
            out.push::<Vec<u8>>(&bound[shelf.bits as usize / 8..]);
        }
        out
    }
}

fn shared_bits(left: &[u8], right: &[u8]) -> usize {
    let whole = left.iter().zip(right).take_while(|(left, right)| left == right).count();
    let odd =
        left.get(whole).zip(right.get(whole)).map(|(left, right)| (left ^ right).leading_zeros());
    8 * whole + odd.unwrap_or(0) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bytes() -> impl Strategy<Value = KeyBytes> {
        let byte = prop::sample::select(&[0_u8, 1, 2, 3, 127, 128, 254, 255][..]);
        prop::collection::vec(byte, 0..4).prop_map(|bytes| KeyBytes::new(&bytes))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_entry_finds_a_range_if_and_only_if_it_is_in_it(
            start in bytes(),
            end in prop::option::weighted(0.9, bytes()),
            is_prefix in prop::bool::weighted(0.2),
            entries in prop::collection::vec(bytes(), 30),
        ) {
            let range = match is_prefix {
                true => Range::beginning_with(&start),
                false => Range::new(start.clone(), end.clone().map_or(End::Open, End::Before)),
            };
            if range.is_empty() {
                return Ok(());
            }
            let (filer, mut filings) = (Filer::default(), Vec::new());
            filer.file(7, &range.clone().into(), &mut filings);
            for entry in entries.into_iter().chain([start]).chain(end) {
                let touched = Touched { index: 7, key_len: entry.len(), entry };
                let finds = |it: &KeyBytes| filer.holding(Shelf::of(it), &touched).contains(it);
                prop_assert_eq!(filings.iter().any(finds), range.contains(&touched.entry), "{:?}", touched);
            }
        }
    }
}
