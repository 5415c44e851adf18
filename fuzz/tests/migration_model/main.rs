//! Migrates random legacy intentions in two datacenters whose writes fail and whose leaders come
//! and go, and holds every decision, after every commit, against a naive reading of the rows.

mod leader;
mod machine;
mod oracle;
mod steps;

use proptest::test_runner::Config;
use watchpost_fuzz::{Reached, play_all};

const SITUATIONS: [&str; 12] = [
    "primary: write failed",
    "primary: stopped before a write",
    "primary: stopped after a write",
    "primary: late write accepted",
    "primary: write refused",
    "secondary: write failed",
    "secondary: stopped before a write",
    "secondary: stopped after a write",
    "secondary: late write accepted",
    "secondary: write refused",
    "secondary: waited for its servers",
    "row left out",
];

#[test]
fn no_decision_changes_wherever_the_leaders_stop() {
    let reached = Reached::default();
    // A run that hangs takes long to say so.
    let config = Config { max_shrink_time: 30_000, ..watchpost_fuzz::seeded(128) };
    play_all(config, &steps::run(), |run| {
        for situation in machine::play(&run) {
            reached.note(&situation);
        }
    });
    reached.assert_each_at_least(3, SITUATIONS);
}
