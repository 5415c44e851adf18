//! The publisher: its topics, and turning the catalog's commits into their events.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use watchpost_store::{Commit, Feed, WatchSet};

use super::health::{HealthEvent, Listing};
use super::router::{AnyRouter, Router};
use super::{Payload, StreamError, Topic, TopicError, TopicOptions};
use crate::catalog::{Catalog, CatalogSnapshot, Indexed, instance_changes};
use crate::runtime::{Job, SourceError, Wakes, restart_on_panic, spawn};

/// How many changed rows may wait to become events. Past that, every subscriber gets a new snapshot.
const FEED_ROWS: usize = 16_384;

/// Streams a catalog's changes to subscribers, and carries topics of your own.
///
/// Events are worked out on a background thread, so no writer waits for them. Dropping the
/// publisher ends every subscription.
///
/// ```
/// use watchpost::stream::{Event, Publisher, Subscribe};
/// use watchpost::{Catalog, Node, Registration, Service};
///
/// let catalog = Catalog::new();
/// let publisher = Publisher::new(&catalog);
/// let mut web = publisher.health().subscribe(Subscribe::to("web".into()))?;
/// assert!(matches!(web.recv()?, Event::EndOfSnapshot { index: 1, .. }));
///
/// catalog.apply(Registration::new(Node::new("a", "10.0.0.1")).with_service(Service::new("web")))?;
/// let Event::Batch { payloads, .. } = web.recv()? else { panic!("it is live") };
/// assert_eq!(payloads[0].row.node.name, "a");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping it ends every subscription"]
pub struct Publisher {
    health: Topic<HealthEvent>,
    connect: Topic<HealthEvent>,
    _job: Job,
}

pub(super) struct Dispatcher {
    pub(super) catalog: Catalog,
    listings: [(Listing, Arc<Router<HealthEvent>>); 2],
    /// Locked before any topic, and held while commits are routed, which keeps them in order.
    state: Mutex<State>,
}

struct State {
    /// `None` once the publisher has shut down.
    feed: Option<Feed>,
    generation: u64,
    topics: Vec<Weak<dyn AnyRouter>>,
}

impl Publisher {
    /// A publisher whose two health topics have the default options, and allow wildcards.
    pub fn new(catalog: &Catalog) -> Self {
        Self::with_options(catalog, TopicOptions::new().allow_wildcard())
    }

    /// A publisher whose two health topics have these options.
    pub fn with_options(catalog: &Catalog, mut options: TopicOptions) -> Self {
        options.built_in = true;
        let (start, feed) = catalog.feed(FEED_ROWS);
        let listings = [Listing::ByName, Listing::ByConnectName].map(|listing| {
            let (clock, catalog) = (catalog.clock().clone(), catalog.clone());
            let handler =
                Box::new(move |subject: Option<&_>| listing.snapshot(&catalog.read(), subject));
            (listing, Router::new(listing.topic_name(), options.clone(), clock, handler))
        });
        let topics = listings.iter().map(|(_, router)| Arc::downgrade(router) as _).collect();
        let state = Mutex::new(State { feed: Some(feed), generation: start.generation(), topics });
        let dispatcher = Arc::new(Dispatcher { catalog: catalog.clone(), listings, state });
        let topic = |(_, router): &(_, _)| Topic {
            router: Arc::clone(router),
            dispatcher: Arc::clone(&dispatcher),
        };
        let [health, connect] = dispatcher.listings.each_ref().map(topic);
        Self { health, connect, _job: spawn(dispatcher.keep_running()) }
    }

    /// The topic `service-health`: instances, under their service's name.
    pub fn health(&self) -> &Topic<HealthEvent> {
        &self.health
    }

    /// The topic `service-health-connect`: proxies and Connect-native instances, under the name
    /// of the service that the mesh reaches through them.
    pub fn connect(&self) -> &Topic<HealthEvent> {
        &self.connect
    }

    /// Adds a topic of your own, which keeps its name for as long as it is in use.
    ///
    /// `snapshot` gives the payloads that describe a subject now, or for `None` all subjects,
    /// with the index of the last batch that they include. It runs on the subscriber's thread.
    ///
    /// # Errors
    ///
    /// If the name is empty or taken.
    pub fn topic<P, F>(
        &self,
        name: &str,
        options: TopicOptions,
        snapshot: F,
    ) -> Result<Topic<P>, TopicError>
    where
        P: Payload,
        F: Fn(Option<&P::Subject>) -> Result<Indexed<Vec<P>>, SourceError> + Send + Sync + 'static,
    {
        if name.is_empty() {
            return Err(TopicError::Unnamed);
        }
        let dispatcher = &self.health.dispatcher;
        let router =
            Router::new(name, options, dispatcher.catalog.clock().clone(), Box::new(snapshot));
        let mut state = dispatcher.state.lock();
        state.topics.retain(|topic| topic.strong_count() > 0);
        if state.topics.iter().filter_map(Weak::upgrade).any(|topic| topic.name() == name) {
            return Err(TopicError::Duplicate(name.to_owned()));
        }
        if state.feed.is_none() {
            router.close(&StreamError::Shutdown, &mut Wakes::default());
        }
        state.topics.push(Arc::downgrade(&router) as _);
        Ok(Topic { router, dispatcher: Arc::clone(dispatcher) })
    }

    /// Ends every subscription with [`StreamError::Shutdown`], and refuses new ones.
    pub fn shutdown(&self) {
        let mut wakes = Wakes::default();
        let mut state = self.health.dispatcher.state.lock();
        state.feed = None;
        state.close_all(&StreamError::Shutdown, &mut wakes);
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.health.dispatcher.catalog
    }
}

impl<P: Payload> Topic<P> {
    /// Ends the topic's subscriptions for good, and frees its name.
    pub(crate) fn retire(&self) {
        let mut wakes = Wakes::default();
        let mut state = self.dispatcher.state.lock();
        state.topics.retain(|topic| !std::ptr::addr_eq(topic.as_ptr(), Arc::as_ptr(&self.router)));
        self.router.close(&StreamError::Shutdown, &mut wakes);
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").finish_non_exhaustive()
    }
}

impl Dispatcher {
    async fn keep_running(self: Arc<Self>) {
        // The commit that was being routed may be lost, so every subscriber gets a new snapshot.
        let start_afresh = |_| {
            let mut wakes = Wakes::default();
            let _state = self.state.lock();
            self.listings.iter().for_each(|(_, router)| router.reset(&mut wakes));
        };
        restart_on_panic(self.catalog.clock().clone(), || self.run(), start_afresh).await;
    }

    async fn run(&self) {
        loop {
            let watch = WatchSet::new();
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
        while self.step().is_some_and(|reached| reached < target) {}
    }

    /// Handles one thing from the feed, and returns the generation and index that that reached.
    fn step(&self) -> Option<(u64, u64)> {
        let mut wakes = Wakes::default();
        let state = &mut *self.state.lock();
        let feed = state.feed.as_mut()?;
        // Readers can see a restore before the feed is told of it.
        let is_current = self.catalog.read().generation() == state.generation;
        let reached = match is_current.then(|| feed.recv_timeout(Duration::ZERO)) {
            Some(Ok(commit)) => self.route(&commit?, &mut wakes),
            Some(Err(_)) | None => {
                // Restarted first, so that the new snapshots are no older than the feed.
                let restarted = CatalogSnapshot::from_store(feed.restart().ok()?);
                if std::mem::replace(&mut state.generation, restarted.generation())
                    == restarted.generation()
                {
                    self.listings.iter().for_each(|(_, router)| router.reset(&mut wakes));
                } else {
                    state.close_all(&StreamError::Restored, &mut wakes);
                }
                restarted
            }
        };
        Some((reached.generation(), reached.last_index()))
    }

    fn route(&self, commit: &Commit, wakes: &mut Wakes) -> CatalogSnapshot {
        let (snapshot, mut changes) =
            (CatalogSnapshot::from_store(commit.snapshot().clone()), None);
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
