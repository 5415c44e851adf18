//! Waiting for what the library's own threads do.

use std::time::{Duration, Instant};

/// Only a failing test waits this long.
pub const GUARD: Duration = Duration::from_secs(60);

/// For what nothing announces, such as a timer being set.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < GUARD, "it never came true that {what}");
        std::thread::yield_now();
    }
}
