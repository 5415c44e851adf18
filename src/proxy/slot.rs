//! One proxy in a manager: its registrations, the job that remakes its snapshot, and the snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use futures_lite::future::yield_now;
use parking_lot::Mutex;
use watchpost_store::{Signal, WatchSet};

use super::build::{Built, Claim, build, rebuild_upstreams};
use super::ending::Ending;
use super::inputs::{Held, Host, Watching};
use super::{Fault, Owner, ProxyError, ProxyId, ProxySnapshot};
use crate::runtime::{
    Clock, Job, Member, SourceError, Wakes, catch_panic, restart_on_panic, spawn,
};

pub(super) struct Common {
    pub(super) host: Host,
    pub(super) closed: Ending,
    last_index: Mutex<u64>,
    passes: AtomicU64,
    published: AtomicU64,
}

pub(super) type SharedSlot = Member<ProxyId, Slot>;

pub(super) struct Slot {
    pub(super) common: Arc<Common>,
    work: Mutex<Work>,
    /// Apart from `work`, so that a watcher never waits for a pass.
    pub(super) outlet: Mutex<Outlet>,
}

#[derive(Default)]
struct Work {
    /// The first one counts.
    claims: BTreeMap<Owner, Box<Standing>>,
    reclaimed: Signal,
    job: Option<Job>,
    held: Vec<Held>,
    /// By the clock's uptime, when the next change may be published.
    quiet_at: Duration,
    /// The last pass panicked, so the next may keep nothing of the snapshot.
    is_broken: bool,
}

#[derive(PartialEq)]
pub(super) struct Standing {
    pub(super) claim: Claim,
    /// Whether its owner withdraws it once its token is refused. A pass may see a token that is
    /// newer than the claim, so it then only holds the snapshot back.
    pub(super) is_judged_by_owner: bool,
}

pub(super) struct Outlet {
    pub(super) status: Status,
    /// What the status was made from.
    pub(super) claim: Option<Claim>,
    pub(super) index: u64,
    pub(super) changed: Signal,
    /// That of the present watchers. Those who come after a failure get another.
    pub(super) ending: Ending,
}

#[derive(Clone, PartialEq)]
pub(super) enum Status {
    Absent,
    Pending(Option<Fault>),
    Ready(Arc<ProxySnapshot>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Timing {
    /// The snapshot is brought up to date before the call returns.
    Now,
    /// As for any other change.
    Coalesced,
}

impl Common {
    pub(super) fn new(host: Host) -> Self {
        let (closed, last_index, passes, published) = Default::default();
        Self { host, closed, last_index, passes, published }
    }

    /// Passes, and snapshots published.
    pub(super) fn counts(&self) -> (u64, u64) {
        (self.passes.load(Ordering::Relaxed), self.published.load(Ordering::Relaxed))
    }

    pub(super) fn clock(&self) -> &Clock {
        self.host.catalog.clock()
    }

    /// Certificates and other datacenters change without the catalog, so its index is only a floor.
    /// So is the time: other processes have the same catalog index, and theirs must not pass for ours.
    fn next_index(&self) -> u64 {
        let now = self.clock().now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = u64::try_from(now.as_micros()).unwrap_or(0);
        let floor = self.host.catalog.read().last_index().max(now);
        let mut last = self.last_index.lock();
        *last = floor.max(last.saturating_add(1));
        *last
    }
}

impl Slot {
    pub(super) fn new(common: Arc<Common>) -> Self {
        let (changed, ending) = Default::default();
        let index = common.next_index();
        let outlet = Outlet { status: Status::Absent, claim: None, index, changed, ending };
        Self { common, work: Mutex::default(), outlet: Mutex::new(outlet) }
    }
}

impl SharedSlot {
    pub(super) fn claim(
        self: &Arc<Self>,
        owner: Owner,
        standing: Standing,
        timing: Timing,
        wakes: &mut Wakes,
    ) -> Result<(), ProxyError> {
        let work = &mut *self.work.lock();
        self.common.closed.check()?;
        if work.claims.get(&owner).is_none_or(|old| **old != standing) {
            work.claims.insert(owner, Box::new(standing));
            wakes.add(std::mem::take(&mut work.reclaimed));
        }
        if timing == Timing::Now || work.job.is_none() {
            let watch = WatchSet::new();
            self.pass(work, &watch, wakes)?;
            // A job that is running holds every input of its own last pass, so it misses nothing.
            work.job.get_or_insert_with(|| spawn(Arc::clone(self).keep_current(watch)));
        }
        Ok(())
    }

    /// A `cause` ends the watchers, if the claim is the one that they are being served from.
    pub(super) fn withdraw(&self, owner: Owner, cause: Option<ProxyError>, wakes: &mut Wakes) {
        let work = &mut *self.work.lock();
        if let Some(cause) = cause.filter(|_| work.claims.keys().next() == Some(&owner)) {
            std::mem::take(&mut self.outlet.lock().ending).end(cause, wakes);
        }
        if work.claims.remove(&owner).is_none() {
            return;
        }
        wakes.add(std::mem::take(&mut work.reclaimed));
        if work.claims.is_empty() {
            *work = Work::default();
            self.publish(Status::Absent, None, wakes);
        }
    }

    pub(super) fn stop(&self, cause: ProxyError, wakes: &mut Wakes) {
        self.fail(&mut self.work.lock(), cause, wakes);
    }

    fn fail(&self, work: &mut Work, cause: ProxyError, wakes: &mut Wakes) {
        *work = Work::default();
        std::mem::take(&mut self.outlet.lock().ending).end(cause, wakes);
        self.publish(Status::Absent, None, wakes);
    }

    async fn keep_current(self: Arc<Self>, watch: WatchSet) {
        let (clock, mut first) = (self.common.clock().clone(), Some(watch));
        restart_on_panic(clock, || self.follow(first.take()), |panic| self.report(&panic)).await;
    }

    /// Says on the snapshot that it is no longer kept current.
    fn report(&self, panic: &SourceError) {
        let mut wakes = Wakes::default();
        let work = &mut *self.work.lock();
        work.is_broken = true;
        let fault = Fault::Unavailable(panic.to_string());
        let (status, claim) = {
            let outlet = self.outlet.lock();
            (outlet.status.clone(), outlet.claim.clone())
        };
        let status = match status {
            Status::Ready(old) if !old.faults.contains(&fault) => {
                let faults = [&old.faults[..], &[fault]].concat();
                Status::Ready(Arc::new(ProxySnapshot { faults, ..ProxySnapshot::clone(&old) }))
            }
            Status::Pending(_) => Status::Pending(Some(fault)),
            Status::Ready(_) | Status::Absent => return,
        };
        self.publish(status, claim.as_ref(), &mut wakes);
    }

    /// Without the reads of an earlier pass, it starts with one.
    async fn follow(&self, earlier: Option<WatchSet>) {
        if let Some(watch) = &earlier {
            watch.changed().await;
        }
        let mut watch = earlier.unwrap_or_default();
        loop {
            watch.clear();
            let quiet_at = self.work.lock().quiet_at;
            let clock = self.common.clock();
            if clock.uptime() < quiet_at {
                clock.timer_at(quiet_at).elapsed().await;
            }
            let mut wakes = Wakes::default();
            let outcome = self.pass(&mut self.work.lock(), &watch, &mut wakes);
            // A panic in one watcher's waker is no fault of the snapshot.
            _ = catch_panic(async { drop(wakes) }).await;
            if let Err(error) = outcome {
                let (node, service_id) = (self.key().node(), self.key().service_id());
                tracing::warn!(?node, ?service_id, %error, "a proxy is no longer configured");
                return;
            }
            yield_now().await;
            watch.changed().await;
        }
    }

    /// Brings the snapshot up to date, and publishes it if it differs.
    fn pass(&self, work: &mut Work, watch: &WatchSet, wakes: &mut Wakes) -> Result<(), ProxyError> {
        let Some(standing) = work.claims.values().next() else { return Ok(()) };
        let Standing { claim, is_judged_by_owner } = &**standing;
        let host = &self.common.host;
        self.common.passes.fetch_add(1, Ordering::Relaxed);
        watch.add_signal(&work.reclaimed);
        let mut inputs = Watching::new(host);
        let updated = (!work.is_broken).then(|| self.update_upstreams(claim, &mut work.held));
        let built = match updated.flatten() {
            Some(snapshot) => Ok(Built::Ready(snapshot)),
            None => {
                let built = build(self.key(), claim, &host.options, &mut inputs);
                // Only now, so that the queries that are still wanted never stop.
                (work.held, work.is_broken) = (inputs.held, false);
                built
            }
        };
        work.held.iter().for_each(|held| watch.add_signal(&held.replaced));
        let status = match built {
            Ok(Built::Ready(snapshot)) => Status::Ready(snapshot),
            Ok(Built::Pending(fault)) => Status::Pending(fault),
            Err(ProxyError::Acl(_)) if *is_judged_by_owner => Status::Pending(None),
            Err(error) => {
                self.fail(work, error.clone(), wakes);
                return Err(error);
            }
        };
        // A first snapshot is not a change, and holds none back.
        if let Some(Status::Ready(_)) = self.publish(status, Some(claim), wakes) {
            work.quiet_at = self.common.clock().uptime().saturating_add(host.options.burst_window);
        }
        Ok(())
    }

    /// The usual change is to one upstream's endpoints, and then the rest need not be made again.
    fn update_upstreams(&self, claim: &Claim, held: &mut Vec<Held>) -> Option<Arc<ProxySnapshot>> {
        let old = match &*self.outlet.lock() {
            Outlet { status: Status::Ready(old), claim: Some(same), .. } if same == claim => {
                Arc::clone(old)
            }
            _ => return None,
        };
        let outdated = held.iter().filter(|it| it.is_outdated()).map(|it| it.upstream);
        let outdated: BTreeSet<usize> = outdated.collect::<Option<_>>()?;
        if outdated.is_empty() {
            return Some(old);
        }
        let host = &self.common.host;
        let mut inputs = Watching::new(host);
        let snapshot = rebuild_upstreams(&old, &outdated, claim.token, &host.options, &mut inputs)?;
        held.retain(|it| it.upstream.is_none_or(|position| !outdated.contains(&position)));
        held.extend(inputs.held.into_iter().filter(|it| it.upstream.is_some()));
        Some(Arc::new(snapshot))
    }

    /// Returns what `status` replaced, unless that was equal.
    fn publish(&self, status: Status, claim: Option<&Claim>, wakes: &mut Wakes) -> Option<Status> {
        let outlet = &mut *self.outlet.lock();
        if outlet.claim.as_ref() != claim {
            outlet.claim = claim.cloned();
            wakes.add(std::mem::take(&mut outlet.changed));
        }
        if outlet.status == status {
            return None;
        }
        let is_snapshot = matches!(status, Status::Ready(_));
        self.common.published.fetch_add(u64::from(is_snapshot), Ordering::Relaxed);
        outlet.index = self.common.next_index();
        wakes.add(std::mem::take(&mut outlet.changed));
        Some(std::mem::replace(&mut outlet.status, status))
    }
}
