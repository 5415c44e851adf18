//! Publishes which servers of a cluster can take requests.
//!
//! Tell [`ReadyServers`] the [`ServerState`] of each, and its topic [streams](crate::stream) a
//! [`ReadyServerList`] whenever that changes. A [`HealthRule`] says which keep up with the leader.

mod cluster;
mod list;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use watchpost_store::WatchSet;

pub use self::cluster::{HealthRule, MemberStatus, RaftProgress, RaftRole, ServerState};
pub use self::list::{ReadyServer, ReadyServerList};
use crate::catalog::{Catalog, Indexed};
use crate::runtime::{Job, Wakes, Watched, restart_on_panic, spawn};
use crate::stream::{Publisher, Topic, TopicError, TopicOptions};

/// Keeps the topic `ready-servers` up to date, from the cluster's state and the catalog.
///
/// The whole list is published whenever it changes: in [`update`](Self::update), or as soon as a
/// server's node or `consul` service does. Dropping this ends the topic and its subscriptions.
///
/// ```
/// use watchpost::ready_servers::{ReadyServers, ServerState};
/// use watchpost::stream::{Event, Publisher, Subscribe};
/// use watchpost::{Catalog, NodeId};
///
/// let publisher = Publisher::new(&Catalog::new());
/// let ready = ReadyServers::new(&publisher)?;
/// ready.update(vec![ServerState::new(NodeId::from_u128(1), "10.0.0.1:8300")]);
///
/// let mut lists = ready.topic().subscribe(Subscribe::to(()))?;
/// let Event::Batch { payloads, .. } = lists.recv()? else { panic!("the list comes first") };
/// assert_eq!(payloads[0].servers[0].address, "10.0.0.1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping it ends the topic"]
pub struct ReadyServers {
    tracker: Arc<Tracker>,
    _job: Job,
}

struct Tracker {
    catalog: Catalog,
    topic: Topic<ReadyServerList>,
    cluster: Watched<Vec<ServerState>>,
    /// Locked from reading the catalog to publishing, so that lists cannot overtake one another.
    published: Arc<Watched<Indexed<ReadyServerList>>>,
}

impl ReadyServers {
    /// Adds the topic to `publisher`, with an empty list at index 1.
    ///
    /// # Errors
    ///
    /// If the publisher has that topic already.
    pub fn new(publisher: &Publisher) -> Result<Self, TopicError> {
        let published = Arc::new(Watched::new(Indexed::new(1, ReadyServerList::default())));
        let current = Arc::clone(&published);
        // A kept snapshot would show a new subscriber outdated lists first.
        let mut options = TopicOptions::new().with_snapshot_ttl(Duration::ZERO);
        options.built_in = true;
        let topic = publisher
            .topic("ready-servers", options, move |_| Ok(current.peek().map(|list| vec![list])))?;
        let catalog = publisher.catalog().clone();
        let tracker = Arc::new(Tracker { catalog, topic, cluster: Watched::default(), published });
        let (followed, clock) = (Arc::clone(&tracker), tracker.catalog.clock().clone());
        let follow = move || Arc::clone(&followed).follow_catalog();
        Ok(Self { _job: spawn(restart_on_panic(clock, follow, drop)), tracker })
    }

    /// Hands in the state of every server, in any order. It never waits for a subscriber.
    pub fn update(&self, cluster: Vec<ServerState>) {
        self.tracker.refresh(Some(cluster), &WatchSet::new());
    }

    /// The topic. Its indexes are microseconds of the wall clock, but always rise, so that a client
    /// can carry one from a server to the next.
    pub fn topic(&self) -> &Topic<ReadyServerList> {
        &self.tracker.topic
    }

    /// The list that was published last. `watch` fires when there is another.
    pub(crate) fn list(&self, watch: &WatchSet) -> ReadyServerList {
        self.tracker.published.read(watch).value
    }
}

impl Drop for ReadyServers {
    fn drop(&mut self) {
        // The cancelled job holds the topic a little longer, and must not keep its name taken.
        self.tracker.topic.retire();
    }
}

impl Tracker {
    async fn follow_catalog(self: Arc<Self>) {
        loop {
            let watch = WatchSet::named("ready servers");
            self.refresh(None, &watch);
            watch.changed().await;
            futures_lite::future::yield_now().await;
        }
    }

    fn refresh(&self, update: Option<Vec<ServerState>>, watch: &WatchSet) {
        let mut wakes = Wakes::default();
        self.published.update(|published| {
            // Under the lock, so that each of two concurrent updates is published.
            if let Some(cluster) = update {
                self.cluster.set(cluster);
            }
            let cluster = self.cluster.read(watch);
            let list = ReadyServerList::of(&cluster, self.catalog.read().watching(watch));
            if list != published.value {
                let now = self.catalog.clock().now().duration_since(SystemTime::UNIX_EPOCH);
                let micros = u64::try_from(now.unwrap_or_default().as_micros()).unwrap_or(0);
                *published = Indexed::new(micros.max(published.index + 1), list.clone());
                self.topic
                    .route(published.index, vec![list], &mut wakes)
                    .expect("the index has risen");
            }
        });
        wakes.wake();
    }
}

impl fmt::Debug for ReadyServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadyServers").field(&self.tracker.published.peek().value).finish()
    }
}
