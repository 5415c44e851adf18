//! Migrates random legacy intentions in two datacenters whose writes fail and whose leaders come
//! and go, and holds every decision, after every commit, against a naive reading of the rows.

mod leader;
mod machine;
mod oracle;
mod steps;

use std::cell::RefCell;
use std::collections::BTreeMap;

use proptest::test_runner::{Config, TestRunner};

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
    let reached = RefCell::new(BTreeMap::<String, usize>::new());
    // A run that hangs takes long to say so.
    let config = Config { max_shrink_time: 30_000, ..watchpost_fuzz::seeded(128) };
    let outcome = TestRunner::new(config).run(&steps::run(), |run| {
        for situation in machine::play(&run) {
            *reached.borrow_mut().entry(situation).or_default() += 1;
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    let reached = reached.into_inner();
    println!("{reached:#?}");
    for situation in SITUATIONS {
        assert!(reached.get(situation) >= Some(&3), "too few runs reach {situation:?}");
    }
}
