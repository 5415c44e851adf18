//! The random intentions, and what befalls the datacenters.

use std::collections::HashSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::oracle::{Row, Side};

#[derive(Clone, Debug)]
pub struct Run {
    pub rows: Vec<Row>,
    pub secondary_starts_with_rows: bool,
    pub starts_ready: [bool; 2],
    /// Each with its datacenter, of which 0 is the primary.
    pub steps: Vec<(usize, Step)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Settles the leader's next write, if it has anything to write.
    Write(Fate),
    /// The oldest write that a stopped leader left on its way arrives.
    DeliverLate,
    SetReady(bool),
    /// A client writes an unrelated config entry.
    Configure(u8),
}

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Pass,
    Fail,
    /// It is applied, but the leader is told that it failed.
    LoseReply,
    StopBefore,
    StopAfter,
}

fn side() -> impl Strategy<Value = Side> {
    let namespace = select(&["default", "default", "default", "DEFAULT", "team"][..]);
    let name = select(&["web", "WEB", "api", "db", "Db", "*", "*"][..]);
    prop_oneof![4 => (namespace, name), 1 => Just(("*", "*"))]
}

fn rows() -> impl Strategy<Value = Vec<Row>> {
    vec((side(), side(), any::<bool>()), 0..14).prop_map(|mut rows| {
        let mut taken = HashSet::new();
        rows.retain(|(from, to, _)| taken.insert(format!("{from:?}{to:?}").to_lowercase()));
        let rows = rows.into_iter().enumerate().map(|(at, (source, destination, allows))| Row {
            id: format!("id-{at}"),
            source,
            destination,
            allows,
        });
        rows.collect()
    })
}

fn step() -> impl Strategy<Value = Step> {
    use Fate::{Fail, LoseReply, Pass, StopAfter, StopBefore};
    let fate = select(&[Pass, Pass, Fail, LoseReply, StopBefore, StopBefore, StopAfter][..]);
    prop_oneof![
        12 => fate.prop_map(Step::Write),
        2 => Just(Step::DeliverLate),
        2 => prop::bool::weighted(0.6).prop_map(Step::SetReady),
        1 => (0..3u8).prop_map(Step::Configure),
    ]
}

pub fn run() -> impl Strategy<Value = Run> {
    let starts_ready = [prop::bool::weighted(0.8), prop::bool::weighted(0.5)];
    (rows(), prop::bool::weighted(0.3), starts_ready, vec((0..2usize, step()), 0..60)).prop_map(
        |(rows, secondary_starts_with_rows, starts_ready, steps)| Run {
            rows,
            secondary_starts_with_rows,
            starts_ready,
            steps,
        },
    )
}
