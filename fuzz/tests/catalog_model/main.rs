//! Holds the catalog against a naive model: the same answers, and indexes and wake-ups that follow
//! those answers.

mod answers;
mod machine;
mod model;
mod query;
mod reached;
mod steps;

use proptest::test_runner::TestRunner;

#[test]
fn the_catalog_agrees_with_a_naive_model() {
    let reached = reached::Reached::default();
    let outcome = TestRunner::new(watchpost_fuzz::seeded(32)).run(&steps::run(), |run| {
        machine::play(&run, &reached);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    reached.assert_each_at_least(3);
}
