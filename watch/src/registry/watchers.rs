//! The reads registered for one span.

use std::mem;
use std::sync::Arc;

use super::{Table, shrink};
use crate::prefetch::{LOOK_AHEAD, prefetch};
use crate::trigger::Trigger;

/// Each read is its set's trigger and its slot in that set. Never `None` while in a registry.
#[derive(Default)]
pub(super) enum Watchers {
    #[default]
    None,
    One(Arc<Trigger>, usize),
    Many(Box<Crowd>),
}

/// By trigger ID and slot.
type Crowd = Table<(u64, usize), Arc<Trigger>>;

impl Watchers {
    #[inline]
    pub(super) fn insert(&mut self, trigger: Arc<Trigger>, slot: usize) {
        let mut all = match mem::take(self) {
            Self::None => return *self = Self::One(trigger, slot),
            Self::One(first, slot) => Box::new(Crowd::from_iter([((first.id, slot), first)])),
            Self::Many(all) => all,
        };
        all.insert((trigger.id, slot), trigger);
        *self = Self::Many(all);
    }

    /// Returns whether the read was here.
    #[inline]
    pub(super) fn remove(&mut self, trigger: &Trigger, slot: usize) -> bool {
        let (was_here, left) = match self {
            Self::One(only, at) if only.id == trigger.id && *at == slot => (true, 0),
            Self::None | Self::One(..) => return false,
            Self::Many(all) => {
                let was_here = all.swap_remove(&(trigger.id, slot)).is_some();
                shrink(all, 1);
                (was_here, all.len())
            }
        };
        if left == 0 {
            *self = Self::None;
        }
        was_here
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }

    pub(super) fn for_each(self, mut visit: impl FnMut(&Trigger, usize)) {
        match self {
            Self::None => {}
            Self::One(trigger, slot) => visit(&trigger, slot),
            Self::Many(all) => {
                let mut rest = all.into_iter();
                while let Some(((_, slot), trigger)) = rest.next() {
                    if let Some((_, ahead)) = rest.as_slice().get_index(LOOK_AHEAD) {
                        prefetch::<Trigger>(ahead);
                    }
                    visit(&trigger, slot);
                }
            }
        }
    }
}
