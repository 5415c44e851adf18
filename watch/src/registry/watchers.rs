//! The reads registered for one span.

use std::mem;
use std::sync::Arc;

use watchpost_internals::prefetch::{LOOK_AHEAD, prefetch};

use super::sharded::Sharded;
use crate::trigger::Trigger;

/// Each read is its set's trigger and its number in that set. Never `None` while in a registry.
#[derive(Default)]
pub(super) enum Watchers {
    #[default]
    None,
    One(Arc<Trigger>, u32),
    Many(Box<Crowd>),
}

/// By trigger ID and the read's number.
type Crowd = Sharded<(u64, u32), Arc<Trigger>, 1>;

impl Watchers {
    #[inline]
    pub(super) fn insert(&mut self, trigger: Arc<Trigger>, read: u32) {
        let mut all = match mem::take(self) {
            Self::None => return *self = Self::One(trigger, read),
            Self::One(first, read) => {
                let mut all = Box::<Crowd>::default();
                all.get_or_insert_with((first.id, read), || first);
                all
            }
            Self::Many(all) => all,
        };
        all.get_or_insert_with((trigger.id, read), || trigger);
        *self = Self::Many(all);
    }

    /// Returns whether the read was here.
    #[inline]
    pub(super) fn remove(&mut self, trigger: &Trigger, read: u32) -> bool {
        let (was_here, is_last) = match self {
            Self::One(only, at) if only.id == trigger.id && *at == read => (true, true),
            Self::None | Self::One(..) => return false,
            Self::Many(all) => {
                (all.take_if(&(trigger.id, read), |_| true).is_some(), all.is_empty())
            }
        };
        if is_last {
            *self = Self::None;
        }
        was_here
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }

    pub(super) fn for_each(self, mut visit: impl FnMut(&Trigger, u32)) {
        let all = match self {
            Self::None => return,
            Self::One(trigger, read) => return visit(&trigger, read),
            Self::Many(all) => all,
        };
        for shard in all.into_shards() {
            let mut rest = shard.into_iter();
            while let Some(((_, read), trigger)) = rest.next() {
                if let Some((_, ahead)) = rest.as_slice().get_index(LOOK_AHEAD) {
                    prefetch::<Trigger>(ahead);
                }
                visit(&trigger, read);
            }
        }
    }
}
