//! Plays a run, and holds the watchers against the model and a new manager at each check point.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use watchpost::federation::LinkedCatalogs;
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, ProxySnapshot, SourceOptions};
use watchpost::runtime::ManualClock;
use watchpost::{Catalog, CatalogSnapshot};
use watchpost_fuzz::Reached;

use crate::certificates::FixedCa;
use crate::model::{Model, Refusal, admit};
use crate::outline::Outline;
use crate::reached::note_outcome;
use crate::steps::{AWAY, HOME, Key, Run, Step};
use crate::watcher::Watcher;

const BURST_WINDOW: Duration = Duration::from_millis(25);
/// Waits advance the clock by burst windows, and never this far.
const GRACE_PERIOD: Duration = Duration::from_secs(1_000_000);
const GLANCE: Duration = Duration::from_micros(200);

struct World<'a> {
    run: &'a Run,
    patience: Duration,
    reached: &'a Reached,
    clock: ManualClock,
    ca: Arc<FixedCa>,
    site: Site,
}

/// Two datacenters, and the proxy configuration of the first.
struct Site {
    home: Catalog,
    away: Catalog,
    manager: Manager,
    source: ConfigSource,
}

impl Site {
    fn new(home: Catalog, ca: &Arc<FixedCa>, burst_window: Duration, grace: Duration) -> Self {
        let away = Catalog::new();
        let options = ManagerOptions::new(HOME, Arc::clone(ca) as _)
            .with_datacenters(Arc::new(LinkedCatalogs::new().with_catalog(AWAY, &away)))
            .with_burst_window(burst_window);
        let manager = Manager::new(&home, options);
        let source = ConfigSource::new(&manager, SourceOptions::new().with_grace_period(grace));
        Self { home, away, manager, source }
    }

    fn read(&self) -> [CatalogSnapshot; 2] {
        [self.home.read(), self.away.read()]
    }
}

pub fn play(run: &Run, patience: Duration, reached: &Reached) {
    let (clock, ca) = (ManualClock::new(), Arc::default());
    let burst_window = BURST_WINDOW * u32::from(run.has_burst_window);
    let grace = GRACE_PERIOD * u32::from(run.has_grace_period);
    let site = Site::new(Catalog::with_clock(clock.clock()), &ca, burst_window, grace);
    let world = World { run, patience, reached, clock, ca, site };
    let (mut watchers, mut saved) = (Vec::new(), world.site.read());
    let mut was_checked = false;
    for (step, is_checked) in &run.steps {
        world.take(step, &mut watchers, &mut saved);
        let now = world.site.home.read();
        watchers.iter_mut().for_each(|watcher| watcher.live_through(now.view()));
        if *is_checked {
            world.check(&mut watchers, was_checked.then_some(step));
        }
        was_checked = *is_checked;
    }
    world.check(&mut watchers, None);
    drop(watchers);
    world.check_that_nothing_is_left();
}

impl World<'_> {
    fn take(&self, step: &Step, watchers: &mut Vec<Watcher>, saved: &mut [CatalogSnapshot; 2]) {
        let Site { home, away, .. } = &self.site;
        match step {
            // A refused command must simply change no snapshot.
            Step::Home(write) => _ = home.apply(write.0.clone()),
            Step::Away(write) => _ = away.apply(write.0.clone()),
            Step::Save => *saved = self.site.read(),
            Step::RestoreHome => home.restore(&saved[0]),
            Step::RestoreAway => away.restore(&saved[1]),
            Step::RotateRoot => self.ca.rotate(),
            Step::OutlastGrace => self.clock.advance(GRACE_PERIOD),
            Step::Watch(key) => self.watch(*key, watchers),
            Step::Retry => {
                let ended = watchers.iter().filter(|it| it.end.is_some()).map(|it| it.key);
                BTreeSet::from_iter(ended).into_iter().for_each(|key| self.watch(key, watchers));
            }
            Step::Cancel(_) | Step::Reconnect(_) if watchers.is_empty() => {}
            Step::Cancel(which) => drop(watchers.remove(which % watchers.len())),
            Step::Reconnect(which) => {
                let key = watchers.remove(which % watchers.len()).key;
                let was_last = watchers.iter().all(|it| it.key != key);
                self.reached.note_if("back within grace", was_last && self.run.has_grace_period);
                self.watch(key, watchers);
            }
        }
    }

    fn watch(&self, key: Key, watchers: &mut Vec<Watcher>) {
        let now = self.site.home.read();
        let service = now.view().service(key.node, key.id).value;
        let refusal = admit(now.view(), key, service.as_deref()).err();
        let watch = self.site.source.watch(key.node, key.id, key.token());
        assert_eq!(watch.as_ref().err().map(Refusal::of), refusal, "{key:?}");
        let Ok(watch) = watch else { return self.reached.note("watch refused") };
        for other in watchers.iter().filter(|it| it.key == key) {
            self.reached.note(if other.end.is_some() { "joined an ended watch" } else { "shared" });
        }
        watchers.push(Watcher::new(key, watch));
    }

    /// `step` is given if it is the only one since the last check point.
    fn check(&self, watchers: &mut [Watcher], step: Option<&Step>) {
        let [home, away] = &self.site.read();
        let scratch = Site::new(Catalog::new(), &self.ca, Duration::ZERO, Duration::ZERO);
        scratch.home.restore(home);
        scratch.away.restore(away);
        let mut expected = BTreeMap::new();
        for watcher in watchers {
            let (key, before) = (watcher.key, watcher.last.clone());
            if watcher.end.is_some() {
                watcher.receive(Duration::ZERO);
                continue;
            }
            let service = home.view().service(key.node, key.id).value;
            let was_absent = std::mem::replace(&mut watcher.was_absent, service.is_none());
            let is_settled = match (&service, admit(home.view(), key, service.as_deref())) {
                (_, Err(_)) => self.settle(watcher, |_| false),
                (None, Ok(_)) => self.settle(watcher, Watcher::is_deregistered),
                (Some(service), Ok(caller)) => {
                    let expected = expected.entry(key).or_insert_with(|| {
                        let (root, reached) = (self.ca.root(), self.reached);
                        let model =
                            Model { home: home.view(), away: away.view(), root, caller, reached };
                        self.complete_snapshot(&scratch, key, &model.outline(service))
                    });
                    self.reached.note_if("proxy returned", was_absent && before.is_some());
                    self.settle(watcher, |it| it.last.as_ref() == Some(expected))
                }
            };
            let (last, expected) = (&watcher.last, expected.get(&key));
            assert!(is_settled, "{key:?} is stuck.\nIt has {last:?}\nand not {expected:?}");
            note_outcome(self.reached, step, before.as_deref(), watcher);
        }
    }

    /// Waits until the watcher has ended or is as it should be.
    fn settle(&self, watcher: &mut Watcher, is_right: impl Fn(&mut Watcher) -> bool) -> bool {
        self.eventually(|timeout| {
            watcher.receive(timeout);
            self.clock.advance(BURST_WINDOW);
            watcher.end.is_some() || is_right(watcher)
        })
    }

    /// What a new manager makes of the proxy, which must agree with the model.
    fn complete_snapshot(&self, scratch: &Site, key: Key, outline: &Outline) -> Arc<ProxySnapshot> {
        let watch = scratch.source.watch(key.node, key.id, key.token());
        let mut watcher = Watcher::new(key, watch.expect("the model admits it"));
        let outline_of = |watcher: &Watcher| watcher.last.as_deref().map(Outline::of);
        self.eventually(|timeout| {
            watcher.receive(timeout);
            outline_of(&watcher).as_ref() == Some(outline)
        });
        assert_eq!(outline_of(&watcher).as_ref(), Some(outline), "the model differs on {key:?}");
        watcher.last.expect("it has an outline")
    }

    fn check_that_nothing_is_left(&self) {
        let Site { home, away, manager, source } = &self.site;
        assert_eq!(source.watches(), 0);
        if self.run.has_grace_period {
            self.reached.note_if("kept by grace", manager.stats().queries > 0);
            self.clock.advance(GRACE_PERIOD);
        }
        let left = || {
            let stats = [home, away, &self.ca.0].map(Catalog::stats);
            let watches = stats.map(|it| it.armed_sets + it.registered_spans);
            (manager.stats().proxies, manager.stats().queries, watches)
        };
        // Jobs are cancelled on the pool, a moment after their handles go.
        let is_clean = self.eventually(|_| {
            std::thread::yield_now();
            left() == (0, 0, [0; 3])
        });
        assert!(is_clean, "proxies, queries and watches are left: {:?}", left());
    }

    /// `attempt` is told how long it may block.
    fn eventually(&self, mut attempt: impl FnMut(Duration) -> bool) -> bool {
        let deadline = Instant::now() + self.patience;
        let mut retries = std::iter::repeat(GLANCE).take_while(|_| Instant::now() < deadline);
        attempt(Duration::ZERO) || retries.any(attempt)
    }
}
