//! Turns the catalog's commits into health events, and closes every topic on a restore.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use watchpost_store::{Commit, Feed, WatchSet};

use super::health::{HealthEvent, Listing};
use super::router::{AnyRouter, Router};
use super::{StreamError, TopicError, TopicOptions};
use crate::catalog::{Catalog, CatalogSnapshot, instance_changes};
use crate::runtime::{Wakes, restart_on_panic};

/// How many changed rows may wait to become events. Past that, every subscriber gets a new snapshot.
const FEED_ROWS: usize = 16_384;

pub(super) struct Dispatcher {
    pub(super) catalog: Catalog,
    pub(super) listings: [(Listing, Arc<Router<HealthEvent>>); 2],
    /// Locked before any topic, and held while commits are routed, which keeps them in order.
    state: Mutex<State>,
}

struct State {
    /// `None` once the publisher has shut down.
    feed: Option<Feed>,
    generation: u64,
    topics: Vec<Weak<dyn AnyRouter>>,
}

impl Dispatcher {
    pub(super) fn new(catalog: &Catalog, options: &TopicOptions) -> Self {
        let (start, feed) = catalog.feed(FEED_ROWS);
        let listings = [Listing::ByName, Listing::ByConnectName].map(|listing| {
            let (clock, catalog) = (catalog.clock().clone(), catalog.clone());
            let handler =
                Box::new(move |subject: Option<&_>| listing.snapshot(&catalog.read(), subject));
            (listing, Router::new(listing.topic_name(), options.clone(), clock, handler))
        });
        let topics = listings.iter().map(|(_, router)| Arc::downgrade(router) as _).collect();
        let state = Mutex::new(State { feed: Some(feed), generation: start.generation(), topics });
        Self { catalog: catalog.clone(), listings, state }
    }

    pub(super) fn add(&self, topic: Arc<dyn AnyRouter>) -> Result<(), TopicError> {
        let name = topic.name();
        if name.is_empty() {
            return Err(TopicError::Unnamed);
        }
        self.edit_then_wake(|state, wakes| {
            state.topics.retain(|other| other.strong_count() > 0);
            if state.topics.iter().filter_map(Weak::upgrade).any(|other| other.name() == name) {
                return Err(TopicError::Duplicate(name.to_owned()));
            }
            if state.feed.is_none() {
                topic.close(&StreamError::Shutdown, wakes);
            }
            state.topics.push(Arc::downgrade(&topic));
            Ok(())
        })
    }

    pub(super) fn retire(&self, topic: &dyn AnyRouter) {
        self.edit_then_wake(|state, wakes| {
            state.topics.retain(|other| !std::ptr::addr_eq(other.as_ptr(), topic));
            topic.close(&StreamError::Shutdown, wakes);
        });
    }

    pub(super) fn shut_down(&self) {
        self.edit_then_wake(|state, wakes| {
            state.feed = None;
            state.close_all(&StreamError::Shutdown, wakes);
        });
    }

    /// Subscribers wake after the lock is released, since their wakers are users' code.
    fn edit_then_wake<T>(&self, edit: impl FnOnce(&mut State, &mut Wakes) -> T) -> T {
        Wakes::after(|wakes| edit(&mut self.state.lock(), wakes))
    }

    pub(super) async fn keep_running(self: Arc<Self>) {
        // The commit that was being routed may be lost in a panic.
        let start_afresh = |_| self.edit_then_wake(|_, wakes| self.send_new_snapshots(wakes));
        restart_on_panic(self.catalog.clock().clone(), || self.run(), start_afresh).await;
    }

    async fn run(&self) {
        loop {
            let watch = WatchSet::named("event streams");
            match &self.state.lock().feed {
                Some(feed) => watch.add_signal(&feed.ready()),
                None => return,
            }
            watch.changed().await;
            self.catch_up();
            // Under constant writes the set is always ready, and other jobs need their turn.
            futures_lite::future::yield_now().await;
        }
    }

    /// Routes the events of every command that was applied before the call.
    pub(super) fn catch_up(&self) {
        let now = self.catalog.read();
        let target = (now.generation(), now.last_index());
        drop(now);
        while let Some(reached) = self.edit_then_wake(|state, wakes| self.step(state, wakes))
            && reached < target
        {}
    }

    /// Handles one thing from the feed, and returns the generation and index that that reached.
    fn step(&self, state: &mut State, wakes: &mut Wakes) -> Option<(u64, u64)> {
        let feed = state.feed.as_mut()?;
        // Readers can see a restore before the feed is told of it.
        let reached = if self.catalog.read().generation() == state.generation
            && let Ok(commit) = feed.recv_timeout(Duration::ZERO)
        {
            self.route(&commit?, wakes)
        } else {
            // Restarted first, so that the new snapshots are no older than the feed.
            let restarted = CatalogSnapshot::from_store(feed.restart().ok()?);
            if restarted.generation() == state.generation {
                self.send_new_snapshots(wakes);
            } else {
                state.generation = restarted.generation();
                state.close_all(&StreamError::Restored, wakes);
            }
            restarted
        };
        Some((reached.generation(), reached.last_index()))
    }

    fn send_new_snapshots(&self, wakes: &mut Wakes) {
        self.listings.iter().for_each(|(_, router)| router.reset(wakes));
    }

    fn route(&self, commit: &Commit, wakes: &mut Wakes) -> CatalogSnapshot {
        let snapshot = CatalogSnapshot::from_store(commit.snapshot().clone());
        let mut changes = None;
        let index = snapshot.last_index();
        // Whoever subscribes to an idle topic from now on gets a snapshot that holds this commit.
        for (listing, router) in self.listings.iter().filter(|(_, router)| !router.is_idle()) {
            let events = listing.events(changes.get_or_insert_with(|| instance_changes(commit)));
            router.route(index, index, events, wakes).expect("a built-in topic takes any index");
        }
        snapshot
    }
}

impl State {
    fn close_all(&self, why: &StreamError, wakes: &mut Wakes) {
        self.topics.iter().filter_map(Weak::upgrade).for_each(|topic| topic.close(why, wakes));
    }
}
