//! The reads registered for one span.

use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_internals::prefetch::{LOOK_AHEAD, prefetch};

use super::sharded::Sharded;
use crate::trigger::Trigger;

/// Each read is its set's trigger and its number in that set. Never `None` while in a registry.
#[derive(Default)]
pub(super) enum Watchers {
    #[default]
    None,
    One(Arc<Trigger>, u32),
    Few(Box<Few>),
    Many(Box<Crowd>),
}

/// Searching this many is cheaper than hashing, and takes a fraction of the memory.
const MOST_FEW: usize = 12;

type Few = SmallVec<[(Arc<Trigger>, u32); 3]>;

/// By trigger ID and the read's number.
type Crowd = Sharded<(u64, u32), Arc<Trigger>, 1>;

impl Watchers {
    #[inline]
    pub(super) fn insert(&mut self, trigger: Arc<Trigger>, read: u32) {
        match self {
            Self::None => *self = Self::One(trigger, read),
            Self::Few(few) if few.len() < MOST_FEW => few.push((trigger, read)),
            Self::Many(all) => _ = all.get_or_insert_with((trigger.id, read), || trigger),
            Self::One(..) | Self::Few(_) => {
                self.make_room();
                self.insert(trigger, read);
            }
        }
    }

    fn make_room(&mut self) {
        *self = match mem::take(self) {
            Self::One(trigger, read) => Self::Few(Box::new(Few::from_iter([(trigger, read)]))),
            Self::Few(few) => {
                let mut all = Self::Many(Box::default());
                few.into_iter().for_each(|(trigger, read)| all.insert(trigger, read));
                all
            }
            roomy => roomy,
        };
    }

    /// Returns whether the read was here, and whether any other is. If none is, drop this.
    #[inline]
    pub(super) fn remove(&mut self, trigger: &Trigger, read: u32) -> (bool, bool) {
        let is_it = |other: &Trigger, at: u32| at == read && std::ptr::eq(other, trigger);
        match self {
            Self::None => (false, false),
            Self::One(only, at) => (is_it(only, *at), !is_it(only, *at)),
            Self::Few(few) => {
                let found = few.iter().position(|(other, at)| is_it(other, *at));
                (found.map(|at| few.swap_remove(at)).is_some(), !few.is_empty())
            }
            Self::Many(all) => {
                (all.take_if(&(trigger.id, read), |_| true).is_some(), !all.is_empty())
            }
        }
    }

    pub(super) fn show(&self, mut visit: impl FnMut(&Arc<Trigger>)) {
        match self {
            Self::None => {}
            Self::One(trigger, _) => visit(trigger),
            Self::Few(few) => few.iter().for_each(|(trigger, _)| visit(trigger)),
            Self::Many(all) => {
                (0..).map_while(|at| all.shard(at)).flat_map(|it| it.values()).for_each(visit);
            }
        }
    }

    pub(super) fn for_each(self, mut visit: impl FnMut(&Trigger, u32)) {
        let all = match self {
            Self::None => return,
            Self::One(trigger, read) => return visit(&trigger, read),
            Self::Few(few) => return few.iter().for_each(|(trigger, read)| visit(trigger, *read)),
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
