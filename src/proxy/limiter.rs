//! Bounds how many watches are open, and sheds the excess gradually when the bound is lowered.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::ProxyError;
use super::ending::Ending;
use crate::runtime::{Clock, Job, Wakes, restart_on_panic, spawn};

pub(super) struct Limiter(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// 0 for none.
    limit: usize,
    holders: BTreeMap<u64, Ending>,
    shedding: Option<Job>,
}

/// One watch's place, which it gives up when dropped.
pub(super) struct Permit {
    state: Weak<Mutex<State>>,
    key: u64,
    pub(super) evicted: Ending,
}

impl Limiter {
    pub(super) fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(State { limit, ..State::default() })))
    }

    pub(super) fn admit(&self) -> Result<Permit, ProxyError> {
        let mut state = self.0.lock();
        if state.limit != 0 && state.holders.len() >= state.limit {
            return Err(ProxyError::AtCapacity(state.limit));
        }
        // Random keys, so that the first holder is a random one.
        let key = loop {
            let key = fastrand::u64(..);
            if !state.holders.contains_key(&key) {
                break key;
            }
        };
        let evicted = state.holders.entry(key).or_default().clone();
        Ok(Permit { state: Arc::downgrade(&self.0), key, evicted })
    }

    pub(super) fn held(&self) -> usize {
        self.0.lock().holders.len()
    }

    pub(super) fn set_limit(&self, limit: usize, clock: &Clock, interval: Duration) {
        let mut state = self.0.lock();
        state.limit = limit;
        if state.is_over() && state.shedding.is_none() {
            let (shared, own_clock) = (Arc::downgrade(&self.0), clock.clone());
            let start = move || shed(shared.clone(), own_clock.clone(), interval);
            state.shedding = Some(spawn(restart_on_panic(clock.clone(), start, drop)));
        }
    }
}

impl State {
    fn is_over(&self) -> bool {
        self.limit != 0 && self.holders.len() > self.limit
    }

    /// Returns `false`, and lets go of the shedding job, once the limit is met.
    fn evict_one(&mut self, wakes: &mut Wakes) -> bool {
        if !self.is_over() {
            self.shedding = None;
            return false;
        }
        if let Some((_, holder)) = self.holders.pop_first() {
            holder.end(ProxyError::Evicted, wakes);
        }
        true
    }
}

async fn shed(state: Weak<Mutex<State>>, clock: Clock, interval: Duration) {
    loop {
        let pause = clock.timer(interval);
        let Some(state) = state.upgrade() else { return };
        if !Wakes::after(move |wakes| state.lock().evict_one(wakes)) {
            return;
        }
        pause.elapsed().await;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(state) = self.state.upgrade() {
            state.lock().holders.remove(&self.key);
        }
    }
}
