//! The reads registered for one span.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use crate::prefetch::{LOOK_AHEAD, prefetch};
use crate::trigger::Trigger;

/// Each read is its set's trigger and its slot in that set. Never empty while in a registry.
pub(super) enum Watchers {
    One(Arc<Trigger>, usize),
    Many(BTreeMap<(u64, usize), Arc<Trigger>>),
}

impl Default for Watchers {
    fn default() -> Self {
        Self::Many(BTreeMap::new())
    }
}

impl Watchers {
    pub(super) fn insert(&mut self, trigger: &Arc<Trigger>, slot: usize) {
        let mut all = match mem::take(self) {
            Self::Many(all) if all.is_empty() => {
                *self = Self::One(Arc::clone(trigger), slot);
                return;
            }
            Self::Many(all) => all,
            Self::One(first, slot) => BTreeMap::from([((first.id, slot), first)]),
        };
        all.insert((trigger.id, slot), Arc::clone(trigger));
        *self = Self::Many(all);
    }

    /// Returns whether the read was here.
    pub(super) fn remove(&mut self, trigger: &Trigger, slot: usize) -> bool {
        match self {
            Self::One(only, at) if only.id == trigger.id && *at == slot => {
                *self = Self::default();
                true
            }
            Self::One(..) => false,
            Self::Many(all) => all.remove(&(trigger.id, slot)).is_some(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Many(all) if all.is_empty())
    }

    pub(super) fn for_each(self, mut visit: impl FnMut(&Trigger, usize)) {
        match self {
            Self::One(trigger, slot) => visit(&trigger, slot),
            Self::Many(all) => {
                let mut ahead = all.values().skip(LOOK_AHEAD);
                for ((_, slot), trigger) in &all {
                    ahead.next().into_iter().for_each(|next| prefetch::<Trigger>(next));
                    visit(trigger, *slot);
                }
            }
        }
    }
}
