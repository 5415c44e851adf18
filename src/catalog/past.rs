//! What a catalog remembers of contents that a restore or a start has replaced. Clients may still
//! hold their indexes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

const SHORTEST_DOUBT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Past {
    abandoned_index: AtomicU64,
    /// The last index of contents with another history than the present ones, and the uptime at
    /// which they were replaced.
    foreign: Mutex<Option<(u64, Duration)>>,
}

impl Past {
    /// Indexes up to this one may have been given out for other contents.
    pub(super) fn abandoned_index(&self) -> u64 {
        self.abandoned_index.load(Ordering::SeqCst)
    }

    pub(super) fn abandon(&self, highest: u64) {
        self.abandoned_index.fetch_max(highest, Ordering::SeqCst);
    }

    pub(super) fn note_foreign(&self, last_index: u64, now: Duration) {
        let mut foreign = self.foreign.lock();
        *foreign = Some((foreign.map_or(last_index, |(index, _)| index.max(last_index)), now));
    }

    /// How long a caller who holds `index` may be kept waiting, if that is in doubt.
    ///
    /// Two histories can give one index to different rows, and nothing tells which the caller has.
    /// To answer at once would make every caller poll. So the wait is as long as the restore is old:
    /// one who was between two calls learns of it within a second, and the others ask a few times more.
    pub(super) fn patience(&self, index: u64, now: impl FnOnce() -> Duration) -> Option<Duration> {
        if index > self.abandoned_index() {
            return None;
        }
        let (_, replaced_at) = self.foreign.lock().filter(|(last, _)| index <= *last)?;
        Some(now().saturating_sub(replaced_at).max(SHORTEST_DOUBT))
    }
}
