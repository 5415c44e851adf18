//! The entries that the latest commits touched in one index.

use std::collections::VecDeque;

use watchpost_internals::prefetch::{LOOK_AHEAD, prefetch_line};
use watchpost_internals::{KeyBytes, Span};

use super::Since;

/// Scanning this many entries costs about as much as asking the store.
const CAPACITY: usize = 128;

#[derive(Default)]
pub(super) struct Ring {
    recent: VecDeque<(u64, KeyBytes)>,
    /// The newest revision with an entry that is not here.
    forgotten: u64,
}

impl Ring {
    #[inline]
    pub(super) fn push(&mut self, revision: u64, entry: &KeyBytes) {
        if self.recent.len() == CAPACITY
            && let Some((oldest, _)) = self.recent.pop_front()
        {
            self.forgotten = self.forgotten.max(oldest);
            // A long key has left the cache by the time that it is dropped.
            self.recent.get(LOOK_AHEAD).inspect(|(_, soon)| prefetch_line(soon.as_ptr()));
        }
        self.recent.push_back((revision, entry.clone()));
    }

    /// The revision of the last commit that touched the index.
    pub(super) fn newest(&self) -> u64 {
        self.recent.back().map_or(0, |(at, _)| *at).max(self.forgotten)
    }

    /// Notes a commit whose entries were not listed.
    pub(super) fn skip(&mut self, revision: u64) {
        self.forgotten = revision;
    }

    /// Whether a commit after `revision` touched `span`. A hit counts whatever else is forgotten.
    #[inline]
    pub(super) fn since(&self, revision: u64, span: &Span) -> Since {
        let mut later = self.recent.iter().rev().take_while(|(at, _)| *at > revision);
        if later.any(|(_, entry)| span.contains(entry)) {
            Since::Changed
        } else if revision < self.forgotten {
            Since::TooLongAgo
        } else {
            Since::Unchanged
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hit_is_found_although_older_entries_are_forgotten() {
        let (mut ring, key) = (Ring::default(), |n: u64| KeyBytes::new(&n.to_be_bytes()));
        (1..=200).for_each(|revision| ring.push(revision, &key(revision)));
        assert!(matches!(ring.since(0, &Span::Key(key(150))), Since::Changed));
        assert!(matches!(ring.since(0, &Span::Key(key(50))), Since::TooLongAgo));
        assert!(matches!(ring.since(150, &Span::Key(key(150))), Since::Unchanged));

        ring.skip(201);
        ring.push(202, &key(202));
        assert!(matches!(ring.since(200, &Span::Key(key(150))), Since::TooLongAgo));
    }
}
