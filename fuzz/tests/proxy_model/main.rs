//! Whatever a proxy's watcher lives through, its snapshot comes to equal one made from scratch and
//! agrees with a naive model; and when the last handle goes, nothing is left running.

mod certificates;
mod machine;
mod model;
mod outline;
mod reached;
mod steps;
mod watcher;

use std::cell::Cell;
use std::time::Duration;

use proptest::test_runner::Config;
use watchpost_fuzz::{Reached, play_all};

#[test]
fn every_snapshot_comes_to_equal_one_made_from_scratch() {
    let (reached, has_failed) = (Reached::default(), Cell::new(false));
    let config = Config { max_shrink_time: 60_000, ..watchpost_fuzz::seeded(80) };
    play_all(config, &steps::run(), |run| {
        // A missed wake-up shows as a wait that runs out, and shrinking repeats it many times.
        let is_shrinking = has_failed.replace(true);
        let patience = Duration::from_millis(if is_shrinking { 300 } else { 30_000 });
        machine::play(&run, patience, &reached);
        has_failed.set(is_shrinking);
    });
    reached.assert_each_at_least(3, reached::SITUATIONS);
}
