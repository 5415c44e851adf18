//! Holds diffs, followers, derived tables, work queues, forks, relists and readiness against a model
//! that works everything out from scratch.

mod plans;
mod queue;
mod schema;
mod steps;
mod world;
mod writes;

use watchpost_fuzz::{Reached, play_all, seeded};

use self::steps::Step;
use self::world::World;

const SITUATIONS: [&str; 22] = [
    "aborted",
    "panicked",
    "replaced",
    "forked",
    "forked from a rebuilt snapshot",
    "derived rows read in the transaction",
    "derived row spared",
    "derived row rerun to an equal result",
    "source row moved",
    "unique keys traded",
    "sync refused",
    "became ready",
    "unready through a read",
    "follower skipped a round trip",
    "job for a deleted row",
    "queued by a read",
    "queued while held",
    "delete withheld",
    "retried",
    "refreshed",
    "plan held through a commit",
    "plan refused",
];

#[test]
fn what_changed_agrees_with_a_naive_model() {
    let reached = Reached::default();
    play_all(seeded(200), &steps::run(), |steps| {
        let mut worlds = vec![World::new(schema::new_store(), Default::default(), &reached)];
        for (which, step) in &steps {
            let which = which % worlds.len();
            match step {
                Step::Fork { from_feed } => {
                    let fork = worlds[which].fork(*from_feed);
                    worlds.insert(1, fork);
                    worlds.truncate(3);
                }
                Step::Diff { other, ages } => {
                    worlds[which].check_diff(&worlds[other % worlds.len()], *ages);
                }
                step => worlds[which].step(step),
            }
            // A write to one world must show in no other.
            worlds.iter_mut().for_each(World::check);
        }
    });
    reached.assert_each_at_least(3, SITUATIONS);
}
