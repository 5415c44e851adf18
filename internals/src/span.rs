//! The part of an index that one read depends on.
//!
//! An index orders *entries*: a row's key there, followed by its primary key if the index is not
//! unique. No key begins another.

use std::fmt;

use smallvec::SmallVec;

use crate::key_bytes::KeyBytes;

/// A set of entries in one index.
#[derive(Clone, PartialEq, Eq)]
pub enum Span {
    /// The entries with exactly this key.
    Key(KeyBytes),
    /// The entries in a range.
    Range(Box<Range>),
}

/// The entries from `start`, inclusive, to `end`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    /// The lowest entry.
    pub start: KeyBytes,
    /// Where the range stops.
    pub end: End,
    /// Keeps only the entries that follow `end` up to a zero byte, which closes a text. One such
    /// range stands for all the prefixes of a long text, in linear space.
    pub only_prefixes: bool,
}

/// The exclusive end of a range.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    /// The range stops before this entry.
    Before(KeyBytes),
    /// The range runs to the end of the index.
    Open,
}

/// How much of a span an iterator went through.
#[derive(Clone, Debug)]
pub enum Used {
    /// It learned that there is nothing more.
    All {
        /// How many entries it yielded.
        entries: usize,
    },
    /// It stopped early.
    Ends {
        /// From the start, upwards.
        front: Option<UsedEnd>,
        /// From the end, downwards.
        back: Option<UsedEnd>,
    },
}

/// What an iterator yielded from one end.
#[derive(Clone, Debug)]
pub struct UsedEnd {
    /// The last entry.
    pub furthest: KeyBytes,
    /// How many entries.
    pub entries: usize,
}

impl Span {
    /// The parts of the span that an iterator covered, each with its number of entries.
    pub fn used_parts(
        &self,
        front: Option<UsedEnd>,
        back: Option<UsedEnd>,
    ) -> impl Iterator<Item = (Self, usize)> + use<> {
        let Range { start, end, .. } = self.to_range();
        let front = front
            .map(|it| (Range::new(start, End::after_all_beginning_with(&it.furthest)), it.entries));
        let back = back.map(|it| (Range::new(it.furthest, end), it.entries));
        front.into_iter().chain(back).map(|(range, entries)| (range.into(), entries))
    }

    /// Whether `entry` is in the span.
    #[inline]
    pub fn contains(&self, entry: &KeyBytes) -> bool {
        match self {
            Self::Key(key) => entry.starts_with(key),
            Self::Range(range) => range.contains(entry),
        }
    }

    /// The smallest range that holds the span.
    #[inline]
    pub fn to_range(&self) -> Range {
        match self {
            Self::Key(key) => {
                let end = key.with_last_byte_raised().map(End::Before);
                Range::new(key.clone(), end.unwrap_or_else(|| End::after_all_beginning_with(key)))
            }
            Self::Range(range) => Range::clone(range),
        }
    }
}

impl From<Range> for Span {
    fn from(range: Range) -> Self {
        Self::Range(Box::new(range))
    }
}

impl Range {
    /// All entries from `start` to `end`.
    #[inline]
    pub fn new(start: KeyBytes, end: End) -> Self {
        Self { start, end, only_prefixes: false }
    }

    /// No entries.
    pub fn empty() -> Self {
        Self::new(KeyBytes::new(&[]), End::Before(KeyBytes::new(&[])))
    }

    /// Every entry.
    #[inline]
    pub fn all() -> Self {
        Self::new(KeyBytes::new(&[]), End::Open)
    }

    /// All entries that begin with `prefix`.
    #[inline]
    pub fn beginning_with(prefix: &[u8]) -> Self {
        Self::new(KeyBytes::new(prefix), End::after_all_beginning_with(prefix))
    }

    /// Whether no entry can be in the range.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.end.is_after(&self.start)
    }

    /// Whether `entry` is in the range.
    #[inline]
    pub fn contains(&self, entry: &KeyBytes) -> bool {
        if *entry < self.start || !self.end.is_after(entry) {
            return false;
        }
        match &self.end {
            End::Before(end) if self.only_prefixes => {
                let mut pairs = entry.iter().zip(end.iter());
                pairs.find(|(ours, theirs)| ours != theirs).is_some_and(|(ours, _)| *ours == 0)
            }
            _ => true,
        }
    }
}

impl End {
    /// The first end that leaves in every entry that begins with `prefix`.
    #[inline]
    pub fn after_all_beginning_with(prefix: &[u8]) -> Self {
        let Some(last) = prefix.iter().rposition(|&byte| byte != u8::MAX) else {
            return Self::Open;
        };
        let mut end = SmallVec::<[u8; 64]>::from_slice(&prefix[..=last]);
        end[last] += 1;
        Self::Before(KeyBytes::new(&end))
    }

    /// Whether `entry` comes before this end.
    #[inline]
    pub fn is_after(&self, entry: &KeyBytes) -> bool {
        match self {
            Self::Before(end) => entry < end,
            Self::Open => true,
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => write!(f, "{key:?}"),
            Self::Range(range) => match &range.end {
                End::Before(end) => write!(f, "{:?}..{end:?}", range.start),
                End::Open => write!(f, "{:?}..", range.start),
            },
        }
    }
}
