//! The handle that owns a catalog's topics.

use std::fmt;
use std::sync::Arc;

use super::dispatcher::Dispatcher;
use super::router::Router;
use super::{HealthEvent, Payload, Topic, TopicError, TopicOptions};
use crate::catalog::{Catalog, Indexed};
use crate::runtime::{Job, SourceError, spawn};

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

impl Publisher {
    /// A publisher whose two health topics have the default options, and allow wildcards.
    pub fn new(catalog: &Catalog) -> Self {
        Self::with_options(catalog, TopicOptions::new().allow_wildcard())
    }

    /// A publisher whose two health topics have these options.
    pub fn with_options(catalog: &Catalog, mut options: TopicOptions) -> Self {
        options.built_in = true;
        let dispatcher = Arc::new(Dispatcher::new(catalog, &options));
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
        let dispatcher = &self.health.dispatcher;
        let router =
            Router::new(name, options, dispatcher.catalog.clock().clone(), Box::new(snapshot));
        dispatcher.add(Arc::clone(&router) as _)?;
        Ok(Topic { router, dispatcher: Arc::clone(dispatcher) })
    }

    /// Ends every subscription with [`StreamError::Shutdown`](super::StreamError::Shutdown), and refuses new ones.
    pub fn shutdown(&self) {
        self.health.dispatcher.shut_down();
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.health.dispatcher.catalog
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
