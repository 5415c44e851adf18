//! Indexes that outlast a process.

use std::time::UNIX_EPOCH;

/// The time in microseconds, which is above every index that has been given out, in any run. So no
/// client takes a later one for the one that it has.
pub fn unused_index() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}
