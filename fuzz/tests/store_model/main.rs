//! Holds the store against a naive model: the same answers, and a wake-up when and only when the
//! model says that something read has changed.

mod changes;
mod followers;
mod machine;
mod model;
mod query;
mod reached;
mod refusal;
mod schema;
mod steps;
#[allow(dead_code, reason = "the helper is shared with other tests")]
#[path = "../../../watch/tests/support/task.rs"]
mod task;
mod watcher;
mod writes;

use watchpost_fuzz::{play_all, seeded};

#[test]
fn the_store_agrees_with_a_naive_model() {
    let reached = reached::Reached::default();
    play_all(seeded(150), &steps::run(), |steps| machine::play(&steps, &reached));
    reached.assert_each_at_least(3);
}
