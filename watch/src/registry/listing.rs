//! Listing the reads that are being waited on.

use std::sync::Arc;

use watchpost_internals::Span;

use super::watchers::Watchers;
use super::{IndexName, Registry};
use crate::trigger::Trigger;

/// A read of a set that something is waiting on.
#[derive(Debug)]
pub struct AwaitedRead<'a> {
    /// The set's number.
    pub set: u64,
    /// The set's name.
    pub set_name: Option<&'a str>,
    /// The index's position among the registry's names.
    pub index: usize,
    /// That index's name.
    pub index_name: IndexName,
    /// What was read, if that was asked for.
    pub span: Option<Span>,
}

impl Registry {
    /// Visits the reads outside the lock, which it holds for one shard of them at a time.
    pub fn for_each_awaited_read(&self, with_spans: bool, mut visit: impl FnMut(AwaitedRead<'_>)) {
        for (index, &index_name) in self.names.iter().enumerate() {
            for shard in 0.. {
                let Some(reads) = self.reads_in(index, shard, with_spans) else { break };
                for (trigger, span) in reads.into_iter().filter(|(it, _)| it.is_awaited()) {
                    let (set, set_name) = (trigger.id, trigger.name());
                    visit(AwaitedRead { set, set_name, index, index_name, span });
                }
            }
        }
    }

    fn reads_in(
        &self,
        index: usize,
        shard: usize,
        with_spans: bool,
    ) -> Option<Vec<(Arc<Trigger>, Option<Span>)>> {
        let (state, mut reads) = (self.lock(), Vec::new());
        let mut add = |watchers: &Watchers, span: &dyn Fn() -> Span| {
            watchers.show(|trigger| reads.push((Arc::clone(trigger), with_spans.then(span))));
        };
        let points = state.indexes[index].points.shard(shard);
        let trees = state.indexes[index].ranges.trees_in(shard);
        if points.is_none() && trees.is_none() {
            return None;
        }
        for (key, watchers) in points.into_iter().flatten() {
            add(watchers, &|| Span::Key(key.clone()));
        }
        for tree in trees.into_iter().flatten() {
            tree.show(|range, watchers| add(watchers, &|| range.clone().into()));
        }
        Some(reads)
    }
}
