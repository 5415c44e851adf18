//! The state machines under their lock, and what tells each job that it has work.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use watchpost_store::WatchSet;

use super::backlog::Backlog;
use super::link::Link;
use super::options::Storage;
use super::saved::Now;
use super::state::State;
use crate::runtime::{Clock, Watched};

pub(super) struct Shared {
    pub(super) machines: Mutex<Machines>,
    pub(super) clock: Clock,
    pub(super) link: Arc<dyn Link>,
    pub(super) storage: Option<Arc<dyn Storage>>,
    pub(super) next_probe: Watched<Option<Duration>>,
    pub(super) next_deadline: Watched<Option<Duration>>,
    pub(super) has_checks: Watched<bool>,
    /// Rises when an alias of another node may have come or gone.
    pub(super) registrations: Watched<u64>,
    pub(super) syncing: Watched<Progress>,
    pub(super) saving: Watched<Progress>,
}

pub(super) struct Machines {
    pub(super) state: State,
    pub(super) backlog: Backlog,
}

/// How far a job has come with the changes, which are counted.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Progress {
    pub(super) asked: u64,
    pub(super) done: u64,
    /// Why its last try failed, if it did.
    pub(super) failure: Option<String>,
}

impl Shared {
    pub(super) fn now(&self) -> Now {
        Now { uptime: self.clock.uptime(), wall: self.clock.now() }
    }

    /// Every change goes through this, which draws its consequences and wakes whoever has work.
    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut Machines, Duration) -> T) -> T {
        let mut machines = self.machines.lock();
        let now = self.clock.uptime();
        let outcome = edit(&mut machines, now);
        let Machines { state, backlog } = &mut *machines;
        state.expose_checks();
        state.mirror_locally(now);
        if self.storage.is_none() {
            state.unsaved.clear();
            state.renewed.clear();
        }
        let ask = |has_work: bool| move |it: &mut Progress| it.asked += u64::from(has_work);
        let _wakes = [
            self.next_probe.update(|it| *it = state.probes.first().map(|(at, _)| *at)),
            self.next_deadline.update(|it| *it = state.deadlines.first().map(|(at, _)| *at)),
            self.has_checks.update(|it| *it = !state.checks.is_empty()),
            self.registrations.update(|it| *it = state.remote_alias_changes),
            self.syncing.update(ask(!backlog.is_empty(state))),
            self.saving.update(ask(!state.unsaved.is_empty())),
        ];
        drop(machines);
        outcome
    }

    /// Returns once the time that `due` holds has come.
    pub(super) async fn until_due(&self, due: &Watched<Option<Duration>>) {
        loop {
            let watch = WatchSet::new();
            let timer = due.read(&watch).map(|at| self.clock.timer_at(at));
            if timer.as_ref().is_some_and(|it| it.signal().is_fired()) {
                return;
            }
            timer.iter().for_each(|it| watch.add_signal(it.signal()));
            watch.changed().await;
        }
    }
}

/// Gives the value once it is as wanted.
pub(super) async fn until<T: Clone + PartialEq>(
    value: &Watched<T>,
    holds: impl Fn(&T) -> bool,
) -> T {
    loop {
        let watch = WatchSet::new();
        let value = value.read(&watch);
        if holds(&value) {
            return value;
        }
        watch.changed().await;
    }
}
