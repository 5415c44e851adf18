//! How long commands took, in a fixed amount of memory so that it is not mistaken for a leak.

use std::fmt;
use std::time::Duration;

/// Each bucket's bound is this much above the last, which reaches from a nanosecond to minutes.
const STEP: f64 = 1.02;
const BUCKETS: usize = 1_300;

#[derive(Clone, Copy)]
pub enum Kind {
    FlipCheck,
    AddInstance,
    ChangeInstance,
    RemoveInstance,
    WriteNode,
    RemoveNode,
    WriteEntry,
    WriteIntention,
    WriteExports,
}

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::FlipCheck,
        Self::AddInstance,
        Self::ChangeInstance,
        Self::RemoveInstance,
        Self::WriteNode,
        Self::RemoveNode,
        Self::WriteEntry,
        Self::WriteIntention,
        Self::WriteExports,
    ];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::FlipCheck => "flip a check",
            Self::AddInstance => "add an instance",
            Self::ChangeInstance => "change an instance",
            Self::RemoveInstance => "remove an instance",
            Self::WriteNode => "write a node",
            Self::RemoveNode => "remove a node",
            Self::WriteEntry => "write a config entry",
            Self::WriteIntention => "write an intention",
            Self::WriteExports => "write all exports",
        })
    }
}

pub struct Latencies(Vec<[usize; BUCKETS]>);

impl Latencies {
    pub fn new() -> Self {
        Self(vec![[0; BUCKETS]; Kind::ALL.len()])
    }

    pub fn record(&mut self, kind: Kind, took: Duration) {
        let bucket = (took.as_nanos() as f64).log(STEP).round() as usize;
        self.0[kind as usize][bucket.min(BUCKETS - 1)] += 1;
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.0[kind as usize].iter().sum()
    }

    /// The microseconds within which this share of the commands ended; NaN if there were none.
    pub fn micros(&self, kind: Kind, share: f64) -> f64 {
        let (wanted, mut so_far) = ((self.count(kind) as f64 * share).max(1.0), 0);
        let bucket = self.0[kind as usize].iter().position(|count| {
            so_far += count;
            so_far as f64 >= wanted
        });
        bucket.map_or(f64::NAN, |bucket| STEP.powi(bucket as i32) / 1e3)
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "command                  count  median µs     p99 µs   worst µs")?;
        Kind::ALL.into_iter().try_for_each(|kind| {
            let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| self.micros(kind, share));
            writeln!(
                f,
                "{kind:<20} {:>9} {median:>10.0} {p99:>10.0} {worst:>10.0}",
                self.count(kind)
            )
        })
    }
}
