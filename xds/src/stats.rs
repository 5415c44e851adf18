//! Counts of what the streams have done.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::resource::{KINDS, Kind};

/// The running counts of one [`Ads`](crate::Ads).
#[derive(Debug, Default)]
pub struct Stats {
    streams: AtomicU64,
    pushes: [AtomicU64; KINDS],
    resources_sent: [AtomicU64; KINDS],
    rejections: [AtomicU64; KINDS],
    assignments_encoded: AtomicU64,
}

impl Stats {
    /// How many streams are open.
    pub fn streams(&self) -> u64 {
        self.streams.load(Relaxed)
    }

    /// How many responses have been sent.
    pub fn pushes(&self, kind: Kind) -> u64 {
        self.pushes[kind as usize].load(Relaxed)
    }

    /// How many resources those held.
    pub fn resources_sent(&self, kind: Kind) -> u64 {
        self.resources_sent[kind as usize].load(Relaxed)
    }

    /// How many of those responses a client rejected.
    pub fn rejections(&self, kind: Kind) -> u64 {
        self.rejections[kind as usize].load(Relaxed)
    }

    /// How many lists of endpoints have been encoded. Streams that see the same share one.
    pub fn assignments_encoded(&self) -> u64 {
        self.assignments_encoded.load(Relaxed)
    }

    pub(crate) fn opened(&self) {
        self.streams.fetch_add(1, Relaxed);
    }

    pub(crate) fn closed(&self) {
        self.streams.fetch_sub(1, Relaxed);
    }

    pub(crate) fn pushed(&self, kind: Kind, resources: usize) {
        self.pushes[kind as usize].fetch_add(1, Relaxed);
        self.resources_sent[kind as usize].fetch_add(resources as u64, Relaxed);
    }

    pub(crate) fn rejected(&self, kind: Kind) {
        self.rejections[kind as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn encoded(&self) {
        self.assignments_encoded.fetch_add(1, Relaxed);
    }
}
