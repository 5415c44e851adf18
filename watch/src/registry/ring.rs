//! The entries that the latest commits touched in one index.

use std::collections::VecDeque;

use crate::key_bytes::KeyBytes;
use crate::span::Span;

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
            self.forgotten = oldest;
        }
        self.recent.push_back((revision, entry.clone()));
    }

    pub(super) fn forget_through(&mut self, revision: u64) {
        self.recent.clear();
        self.forgotten = revision;
    }

    /// Whether a commit after `revision` touched `span`, or `None` if that is too long ago to say.
    #[inline]
    pub(super) fn touched_since(&self, revision: u64, span: &Span) -> Option<bool> {
        let mut since = self.recent.iter().rev().take_while(|(at, _)| *at > revision);
        (revision >= self.forgotten).then(|| since.any(|(_, entry)| span.contains(entry)))
    }
}
