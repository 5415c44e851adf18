//! The log is in memory too, so a few large entries count as many small ones.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::sync::Notify;

const HEAVY_BYTES: usize = 256 << 20;

/// The size of the proposals that no snapshot covers.
#[derive(Default)]
pub struct Weight {
    bytes: AtomicUsize,
    grew_heavy: Notify,
    was_heavy: AtomicBool,
}

impl Weight {
    pub(super) fn add(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > HEAVY_BYTES {
            self.grew_heavy.notify_one();
        }
    }

    pub(super) fn start_snapshot(&self) {
        self.was_heavy.store(self.bytes.swap(0, Relaxed) > HEAVY_BYTES, Relaxed);
    }

    /// Returns at each entry that leaves the log too heavy, since a snapshot may be put off.
    pub async fn until_heavy(&self) {
        loop {
            self.grew_heavy.notified().await;
            if self.bytes.load(Relaxed) > HEAVY_BYTES {
                return;
            }
        }
    }

    /// Whether the entries of the latest snapshot are too heavy to keep for any member.
    pub fn was_heavy(&self) -> bool {
        self.was_heavy.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_heavy_log_asks_for_a_snapshot_at_each_entry_until_it_gets_one() {
        let weight = Weight::default();
        let asks = || weight.until_heavy().now_or_never().is_some();
        weight.add(HEAVY_BYTES);
        assert!(!asks());
        for bytes in [1, 0] {
            weight.add(bytes);
            assert_eq!([asks(), asks()], [true, false]);
        }
        weight.add(1);
        weight.start_snapshot();
        assert!(weight.was_heavy() && !asks());
        weight.start_snapshot();
        assert!(!weight.was_heavy());
    }
}
