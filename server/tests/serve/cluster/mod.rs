//! `--data-dir` and `--cluster`: real processes that are killed, cut off and replaced.
//!
//! A busy machine causes elections of its own, so no test counts on who leads, and a request that
//! gets a 503 is made again.

mod alone;
mod client;
mod failures;
mod group;
mod hosts;
mod joint;
mod load;
mod member;
mod membership;
mod operations;
mod restarts;
mod security;
mod systems;
mod tokens;

use std::time::{Duration, Instant};

use crate::support::PATIENCE;

/// Keeps a test that asks again and again from starving its servers.
const PAUSE: Duration = Duration::from_millis(20);

/// Asks until there is an answer.
#[track_caller]
fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(PAUSE);
    }
}

#[track_caller]
fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
