//! One client, which keeps a view of something up to date as a user of the library would.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use watchpost::proxy::{ConfigSource, ProxySnapshot};
use watchpost::stream::{
    Event, HealthEvent, HealthOp, Publisher, ServiceSubject, StreamError, Subscribe, Topic,
};
use watchpost::{Catalog, Indexed, ServiceHealth, SharedQuery, Wait};

pub type Answer = Indexed<Vec<ServiceHealth>>;

/// What is viewed, and by which means.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Proxy { node: String, id: String },
    HealthStream(String),
    ConnectStream(String),
    WildcardStream,
    BlockingQuery(String),
    SharedQuery(String),
}

pub enum Seen {
    Nothing,
    Proxy(Arc<ProxySnapshot>),
    /// By node and ID, and whether the snapshot has ended.
    Events(BTreeMap<(String, String), ServiceHealth>, bool),
    Answer(Arc<Answer>),
}

pub struct View {
    pub seen: Seen,
    pub changed_at: Instant,
}

/// What viewers connect to.
#[derive(Clone)]
pub struct Sources {
    pub catalog: Catalog,
    pub publisher: Arc<Publisher>,
    pub proxies: Arc<ConfigSource>,
}

/// Dropping it disconnects it.
pub struct Viewer {
    pub subject: Subject,
    pub view: watch::Receiver<View>,
    pub shared: Option<SharedQuery<Answer>>,
    task: JoinHandle<()>,
}

struct Screen(watch::Sender<View>);

impl Viewer {
    /// A [`Subject::SharedQuery`] waits on `shared`.
    pub fn start(
        runtime: &Runtime,
        sources: &Sources,
        subject: Subject,
        shared: Option<SharedQuery<Answer>>,
    ) -> Self {
        let (screen, view) =
            watch::channel(View { seen: Seen::Nothing, changed_at: Instant::now() });
        let (screen, Sources { catalog, publisher, proxies }) = (Screen(screen), sources.clone());
        let to = |name: &str| Subscribe::to(name.into());
        let task = match subject.clone() {
            Subject::Proxy { node, id } => runtime.spawn(screen.watch(proxies, node, id)),
            Subject::HealthStream(name) => {
                runtime.spawn(screen.subscribe(publisher.health().clone(), to(&name)))
            }
            Subject::ConnectStream(name) => {
                runtime.spawn(screen.subscribe(publisher.connect().clone(), to(&name)))
            }
            Subject::WildcardStream => {
                runtime.spawn(screen.subscribe(publisher.health().clone(), Subscribe::to_all()))
            }
            Subject::BlockingQuery(name) | Subject::SharedQuery(name) => {
                runtime.spawn(screen.query(catalog, name, shared.clone()))
            }
        };
        Self { subject, view, shared, task }
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Screen {
    fn change(&self, change: impl FnOnce(&mut Seen)) {
        self.0.send_modify(|view| {
            change(&mut view.seen);
            view.changed_at = Instant::now();
        });
    }

    async fn watch(self, source: Arc<ConfigSource>, node: String, id: String) {
        let mut watch = source.watch(&node, &id, None).expect("it is a proxy, or absent");
        loop {
            let snapshot = watch.recv_async().await.expect("the watch lasts");
            self.change(|seen| *seen = Seen::Proxy(snapshot));
        }
    }

    async fn subscribe(self, topic: Topic<HealthEvent>, request: Subscribe<ServiceSubject>) {
        loop {
            self.change(|seen| *seen = Seen::Nothing);
            let mut subscription = topic.subscribe(request.clone()).expect("the topic is open");
            loop {
                match subscription.recv_async().await {
                    Ok(event) => self.change(|seen| seen.take_in(event)),
                    Err(StreamError::Restored) => break,
                    Err(error) => panic!("a subscription ended: {error}"),
                }
                // A long snapshot never waits, and the other viewers need their turn.
                tokio::task::coop::consume_budget().await;
            }
        }
    }

    async fn query(self, catalog: Catalog, name: String, shared: Option<SharedQuery<Answer>>) {
        let mut index = 0;
        loop {
            let wait = Wait::after(index);
            let answer = match &shared {
                Some(shared) => shared.wait(&wait).await,
                None => catalog.blocking_query_async(&wait, |view| view.health(&name)).await.into(),
            };
            index = answer.index;
            self.change(|seen| *seen = Seen::Answer(answer));
        }
    }
}

impl Seen {
    fn take_in(&mut self, event: Event<HealthEvent>) {
        if matches!(self, Self::Nothing) || matches!(event, Event::NewSnapshotToFollow) {
            *self = Self::Events(BTreeMap::new(), false);
        }
        let Self::Events(rows, is_whole) = self else { return };
        match event {
            Event::Batch { payloads, .. } => {
                for HealthEvent { op, row, .. } in payloads.iter().map(Arc::as_ref) {
                    match op {
                        HealthOp::Register => rows.insert(key(row), row.clone()),
                        HealthOp::Deregister => rows.remove(&key(row)),
                    };
                }
            }
            Event::EndOfSnapshot { .. } => *is_whole = true,
            _ => {}
        }
    }
}

pub fn key(row: &ServiceHealth) -> (String, String) {
    (row.node.name.clone(), row.service.id.clone())
}
