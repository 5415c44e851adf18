//! Holds the catalog against a naive model: the same answers, and indexes and wake-ups that follow
//! those answers. The same runs drive the model of event streams.

mod answers;
mod kept;
mod machine;
mod model;
mod query;
mod steps;
mod streams;

use watchpost_fuzz::{Reached, play_all};

const SITUATIONS: &[&str] = &[
    "node renamed",
    "node renamed onto another",
    "name taken over",
    "node ID erased",
    "node deleted with instances",
    "instance renamed",
    "instance changed kind",
    "proxy retargeted",
    "check moved",
    "record came and went in one command",
    "import",
    "no change",
    "swap won",
    "delete-cas won",
    "writes rolled back",
    "Invalid",
    "MissingNode",
    "MissingService",
    "MissingCheck",
    "NameReserved",
    "IdTaken",
    "Stale",
    "wildcard result changed",
    "selected result changed",
    "result emptied",
    "found by ID prefix",
    "kept result changed",
    "kept result stayed",
    "kept services hid some",
    "kept health hid some",
];

#[test]
fn the_catalog_agrees_with_a_naive_model() {
    let reached = Reached::default();
    play_all(watchpost_fuzz::seeded(32), &steps::run(), |run| {
        machine::play(&run, &reached);
    });
    reached.assert_each_at_least(3, SITUATIONS);
    // Each kind of query must also have had its result change.
    reached.assert_each_at_least(3, query::all().into_iter().map(|query| query.kind()));
}
