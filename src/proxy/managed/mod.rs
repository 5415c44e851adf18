//! One proxy in a manager: its registrations, and the one job that keeps its snapshot current.

#[cfg(all(test, feature = "ca"))]
mod tests;

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use futures_lite::StreamExt;
use futures_lite::future::{or, yield_now};
use parking_lot::Mutex;
use watchpost_store::{Fired, WatchSet};

use super::build::{Built, Claim, build, rebuild_upstreams};
use super::ending::Ending;
use super::inputs::{Held, SharedInputs, Watching};
use super::published::{Counters, Published, Status};
use super::registration::{self, ClaimQuery, Owner, Registration};
use super::{Fault, ProxyError, ProxyId, ProxySnapshot};
use crate::runtime::{Backoff, Clock, Job, Member, Timer, Wakes, catch_panic_in, spawn};

/// What the proxies of one manager have in common.
pub(super) struct Common {
    pub(super) inputs: SharedInputs,
    pub(super) counters: Counters,
    pub(super) closed: Ending,
}

/// Its watches hold it, and so does its job for as long as it has a registration.
pub(super) type ManagedProxy = Member<ProxyId, ProxyState>;

pub(super) struct ProxyState {
    pub(super) common: Arc<Common>,
    work: Mutex<Work>,
    /// Apart from `work`, so that a watcher never waits for a pass.
    pub(super) published: Mutex<Published>,
}

#[derive(Default)]
struct Work {
    /// By owner. The snapshot is made from the first that has a claim.
    registrations: Vec<Registration>,
    /// It follows the registrations that it began with, so a change to them starts another.
    job: Option<Job>,
    /// The inputs that the snapshot was made from.
    held: Vec<Held>,
    /// By the clock's uptime, when the next change may be published.
    quiet_at: Duration,
    /// A pass is due, but waits for the end of a burst or of the pause after a panic.
    postponed: Option<Timer>,
    /// The last pass panicked, so the next may keep nothing of the snapshot.
    after_panic: Option<Backoff>,
}

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    /// Even within a burst.
    Now,
    Coalesced,
}

impl ProxyState {
    pub(super) fn new(common: Arc<Common>) -> Self {
        let index = common.counters.next_index(&common.inputs.catalog);
        let published = Mutex::new(Published { index, ..Published::default() });
        Self { common, work: Mutex::default(), published }
    }

    pub(super) fn clock(&self) -> &Clock {
        self.common.inputs.catalog.clock()
    }
}

impl Work {
    /// Adds or replaces `owner`'s registration. If `query` fails, nothing changes.
    fn put(&mut self, owner: Owner, mut query: ClaimQuery) -> Result<usize, ProxyError> {
        registration::read(&mut query)?;
        self.job = None;
        let position = self.registrations.partition_point(|it| it.owner < owner);
        match self.registrations.get_mut(position) {
            Some(old) if old.owner == owner => old.query = query,
            _ => {
                self.registrations.reserve_exact(1);
                self.registrations.insert(position, Registration::new(owner, query));
            }
        }
        Ok(position)
    }

    /// Makes `watch` fire when the proxy next needs an update.
    fn watch_inputs(&self, watch: &WatchSet) {
        for registration in &self.registrations {
            watch.add_signal(&registration.query.outdated());
            if let Some(grace) = &registration.grace {
                watch.add_signal(grace.signal());
            }
        }
        match &self.postponed {
            Some(timer) => watch.add_signal(timer.signal()),
            None => self.held.iter().for_each(|held| watch.add_signal(&held.outdated)),
        }
    }
}

impl ManagedProxy {
    /// Adds or replaces `owner`'s registration, and brings the snapshot up to date.
    pub(super) fn register(
        self: &Arc<Self>,
        owner: Owner,
        query: ClaimQuery,
        wakes: &mut Wakes,
    ) -> Result<(), ProxyError> {
        let work = &mut *self.work.lock();
        self.common.closed.check()?;
        let position = work.put(owner, query)?;
        let failure = work.registrations[position].failure.clone();
        self.update(work, Timing::Now, wakes);
        failure.check()
    }

    /// Counts a watcher of `owner`'s registration, which is made if there is none, and brings the
    /// snapshot up to date. Gives the registration's [failure](Registration::failure).
    pub(super) fn join(
        self: &Arc<Self>,
        owner: Owner,
        make: &dyn Fn() -> ClaimQuery,
        wakes: &mut Wakes,
    ) -> Result<Ending, ProxyError> {
        let work = &mut *self.work.lock();
        self.common.closed.check()?;
        let position = match work.registrations.iter().position(|it| it.owner == owner) {
            Some(position) => position,
            None => work.put(owner, make())?,
        };
        let registration = &mut work.registrations[position];
        registration.watchers += 1;
        registration.grace = None;
        let failure = registration.failure.clone();
        self.update(work, Timing::Now, wakes);
        failure.check()?;
        Ok(failure)
    }

    /// Undoes the [`join`](Self::join) that gave `failure`. The last to leave takes the
    /// registration along, once `grace` has passed.
    pub(super) fn leave(self: &Arc<Self>, failure: &Ending, grace: Duration, wakes: &mut Wakes) {
        let work = &mut *self.work.lock();
        // Not by owner, since one that has failed may have a successor.
        let joined =
            work.registrations.iter_mut().find(|it| it.failure.signal() == failure.signal());
        let Some(registration) = joined else { return };
        registration.watchers -= 1;
        if registration.watchers > 0 {
            return;
        }
        registration.grace = Some(self.clock().timer(grace));
        if registration.has_expired() {
            self.update(work, Timing::Coalesced, wakes);
        } else {
            self.start_job(work);
        }
    }

    /// Takes away the registrations of the chosen owners. Watchers go on with what is left.
    pub(super) fn withdraw(self: &Arc<Self>, chosen: &dyn Fn(Owner) -> bool, wakes: &mut Wakes) {
        let work = &mut *self.work.lock();
        if work.registrations.iter().any(|it| chosen(it.owner)) {
            work.registrations.retain(|it| !chosen(it.owner));
            work.job = None;
            self.update(work, Timing::Coalesced, wakes);
        }
    }

    fn start_job(self: &Arc<Self>, work: &mut Work) {
        let queries = Vec::from_iter(work.registrations.iter().map(|it| it.query.clone()));
        work.job = Some(spawn(Arc::clone(self).keep_current(queries)));
    }

    /// A caller's thread may update the proxy too. The job misses nothing by that: such an update
    /// changes the inputs only if one of them is outdated, and that wakes the job as well.
    async fn keep_current(self: Arc<Self>, mut queries: Vec<ClaimQuery>) {
        let mut watch = WatchSet::new();
        loop {
            self.work.lock().watch_inputs(&watch);
            or(watch.changed(), keep_running(&mut queries)).await;
            watch.clear();
            let mut wakes = Wakes::default();
            self.update(&mut self.work.lock(), Timing::Coalesced, &mut wakes);
            // A panic in one watcher's waker is no reason to stop serving the others.
            _ = catch_panic_in(|| wakes.wake());
            yield_now().await;
        }
    }

    /// A burst holds back changes to the snapshot, but never the proxy's going or a refusal.
    fn update(self: &Arc<Self>, work: &mut Work, timing: Timing, wakes: &mut Wakes) {
        // The job may be waiting for this timer, and not for the inputs.
        if let Some(timer) = work.postponed.take() {
            wakes.add(timer.signal().clone());
        }
        match self.current_claim(work, wakes) {
            None => {
                (work.held, work.quiet_at, work.after_panic) = Default::default();
                self.publish(Status::Absent, None, wakes);
            }
            Some(_) if timing == Timing::Coalesced && self.clock().uptime() < work.quiet_at => {
                work.postponed = Some(self.clock().timer_at(work.quiet_at));
            }
            Some(claim) => self.pass(work, &claim, wakes),
        }
        if work.job.is_none() && !work.registrations.is_empty() {
            self.start_job(work);
        }
    }

    /// Reads each registration, and drops those that have failed or expired.
    fn current_claim(&self, work: &mut Work, wakes: &mut Wakes) -> Option<Claim> {
        let (count, mut first) = (work.registrations.len(), None);
        work.registrations.retain_mut(|it| {
            if it.has_expired() {
                return false;
            }
            match registration::read(&mut it.query) {
                Ok(claim) => {
                    first = first.take().or(claim);
                    true
                }
                Err(cause) => {
                    if first.is_none() {
                        self.end_watchers_if_refused(&cause, wakes);
                    }
                    it.failure.end(cause, wakes);
                    false
                }
            }
        });
        if work.registrations.len() < count {
            work.job = None;
        }
        first
    }

    /// The registration that was being served has failed. A refusal ends even the watchers who
    /// never joined it. For any other cause, they only see the proxy go.
    fn end_watchers_if_refused(&self, cause: &ProxyError, wakes: &mut Wakes) {
        let published = &mut *self.published.lock();
        let is_refusal = matches!(cause, ProxyError::Acl(_) | ProxyError::Panicked(_));
        if is_refusal && published.claim.is_some() {
            let (node, service_id) = (self.key().node(), self.key().service_id());
            tracing::warn!(?node, ?service_id, %cause, "a proxy is no longer configured");
            std::mem::take(&mut published.ending).end(cause.clone(), wakes);
        }
    }

    /// Makes the snapshot again, and publishes it if it differs.
    fn pass(&self, work: &mut Work, claim: &Claim, wakes: &mut Wakes) {
        self.common.counters.passes.fetch_add(1, Ordering::Relaxed);
        match catch_panic_in(|| self.make_status(work, claim)) {
            Ok(status) => {
                work.after_panic = None;
                // A first snapshot is not a change, and holds none back.
                if let Some(Status::Ready(_)) = self.publish(status, Some(claim), wakes) {
                    let window = self.common.inputs.options.burst_window;
                    work.quiet_at = self.clock().uptime().saturating_add(window);
                }
            }
            Err(panic) => {
                let pause = work.after_panic.get_or_insert(Backoff::OF_SOURCES).fail();
                work.postponed = Some(self.clock().pause(pause));
                self.publish_fault(Fault::Unavailable(panic.to_string()), claim, wakes);
            }
        }
    }

    fn make_status(&self, work: &mut Work, claim: &Claim) -> Status {
        if work.after_panic.is_none()
            && let Some(snapshot) = self.update_upstreams(claim, &mut work.held)
        {
            return Status::Ready(snapshot);
        }
        let shared = &self.common.inputs;
        let mut inputs = Watching::new(shared);
        let built = build(self.key(), claim, &shared.options, &mut inputs);
        // Only now, so that the queries that are still wanted never stop.
        work.held = inputs.held;
        match built {
            Ok(Built::Ready(snapshot)) => Status::Ready(snapshot),
            Ok(Built::Pending(fault)) => Status::Pending(fault),
            // The token has changed since the claim was read. The registration's query, which
            // sees both at once, will decide.
            Err(_) => Status::Pending(None),
        }
    }

    /// The usual change is to one upstream's endpoints, and then the rest need not be made again.
    fn update_upstreams(&self, claim: &Claim, held: &mut Vec<Held>) -> Option<Arc<ProxySnapshot>> {
        let old = match &*self.published.lock() {
            Published { status: Status::Ready(old), claim: Some(same), .. } if same == claim => {
                Arc::clone(old)
            }
            _ => return None,
        };
        let mut outdated = BTreeSet::new();
        for input in held.iter().filter(|it| it.is_outdated()) {
            // An input that is not one upstream's bears on the whole snapshot.
            outdated.insert(input.upstream?);
        }
        if outdated.is_empty() {
            return Some(old);
        }
        let shared = &self.common.inputs;
        let mut inputs = Watching::new(shared);
        let new = rebuild_upstreams(&old, &outdated, claim.token, &shared.options, &mut inputs)?;
        held.retain(|it| it.upstream.is_none_or(|position| !outdated.contains(&position)));
        held.extend(inputs.held.into_iter().filter(|it| it.upstream.is_some()));
        Some(Arc::new(new))
    }

    /// Keeps the last snapshot, if there is one, and says on it that it is no longer current.
    fn publish_fault(&self, fault: Fault, claim: &Claim, wakes: &mut Wakes) {
        let published = self.published.lock();
        let (status, old_claim) = (published.status.clone(), published.claim.clone());
        drop(published);
        let Status::Ready(mut snapshot) = status else {
            self.publish(Status::Pending(Some(fault)), Some(claim), wakes);
            return;
        };
        if !snapshot.faults.contains(&fault) {
            Arc::make_mut(&mut snapshot).faults.push(fault);
            self.publish(Status::Ready(snapshot), old_claim.as_ref(), wakes);
        }
    }

    /// Returns what `status` replaced, unless that was equal.
    fn publish(&self, status: Status, claim: Option<&Claim>, wakes: &mut Wakes) -> Option<Status> {
        let Common { inputs, counters, .. } = &*self.common;
        let published = &mut *self.published.lock();
        if published.claim.as_ref() != claim {
            published.claim = claim.cloned();
            wakes.add(std::mem::take(&mut published.changed));
        }
        if published.status == status {
            return None;
        }
        if let Status::Ready(_) = status {
            counters.published.fetch_add(1, Ordering::Relaxed);
        }
        published.index = counters.next_index(&inputs.catalog);
        wakes.add(std::mem::take(&mut published.changed));
        Some(std::mem::replace(&mut published.status, status))
    }
}

/// Runs each query whenever its reads change, which fires its `outdated` signal if the result
/// differs. It never ends. As streams, the queries stay armed when this future is dropped, so an
/// update for some other input costs them nothing.
async fn keep_running(queries: &mut [ClaimQuery]) -> Fired {
    poll_fn(|context| {
        for query in &mut *queries {
            while let Poll::Ready(Some(_)) = query.poll_next(context) {}
        }
        Poll::Pending
    })
    .await
}
