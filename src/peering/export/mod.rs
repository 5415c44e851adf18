//! The exporter: knows what one stream has been sent, and works out what it lacks.
//!
//! It works in rounds, each from one snapshot, and the next starts only when the last is sent. So
//! a slow peer skips states, and services that share a node never disagree about it.
//!
//! Each stream keeps its resources in a small store of its own. A work queue on that table gives a
//! job for each resource that is new or whose reads of the catalog have changed, so a round looks
//! at no other.

mod payload;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use watchpost_store::{Job, Store, Table, WatchSet, WorkQueue};

pub(super) use self::payload::Parties;
use super::{Content, Operation, ResourceType, Response};
use crate::catalog::{CatalogSnapshot, SIDECAR_SUFFIX};
use crate::model::{CaRoots, TrustBundle, folded};
use crate::runtime::{Backoff, Watched};

const RESEND: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(64));

/// What is exported and is not in the catalog.
#[derive(Default)]
pub(super) struct Facts {
    pub(super) roots: Watched<Option<CaRoots>>,
    pub(super) addresses: Watched<Vec<String>>,
}

/// In the order of sending.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    List,
    TrustBundle,
    Addresses,
    Service,
    Sidecars,
}

/// A resource's kind and folded name.
type Key = (Kind, String);

/// Something that the peer is to have.
#[derive(PartialEq)]
pub(super) struct Resource {
    key: Key,
    /// For a service and its sidecars, the service's name as it is spelled.
    name: String,
}

static RESOURCES: Table<Resource, (u8, String)> =
    Table::new("resources", |resource| (resource.key.0 as u8, &resource.key.1));

/// A resource's latest response.
struct Sent {
    /// `None` once it is time to send it again.
    content: Option<Content>,
    nonce: String,
    pauses: Backoff,
    resend_at: Option<Duration>,
}

/// Times are the clock's uptime.
pub(super) struct Exporter {
    parties: Parties,
    subscribed: Vec<ResourceType>,
    store: Store,
    queue: WorkQueue<Resource>,
    /// What the next round is to read. One without a job is unchanged, and keeps its last job's watch.
    due: BTreeMap<Key, Option<Job<Resource>>>,
    sent: HashMap<Key, Sent>,
    /// By nonce.
    unanswered: HashMap<String, Key>,
    /// The refused resources, soonest first.
    resends: BTreeSet<(Duration, Key)>,
    responses: u64,
    /// How many resources the rounds have looked at, for the test of their cost.
    looked_at: u64,
}

/// One round's inputs.
pub(super) struct Round<'a> {
    pub(super) snapshot: &'a CatalogSnapshot,
    pub(super) facts: &'a Facts,
    pub(super) now: Duration,
}

impl Resource {
    fn new(kind: Kind, name: &str) -> Self {
        Self { key: (kind, folded(name)), name: name.to_owned() }
    }
}

impl Exporter {
    pub(super) fn new(parties: Parties) -> Self {
        let store = Store::builder().table(&RESOURCES).build().expect("it has one plain table");
        let queue = store.work_queue(&RESOURCES);
        let (subscribed, due, sent, unanswered, resends) = Default::default();
        Self {
            parties,
            subscribed,
            store,
            queue,
            due,
            sent,
            unanswered,
            resends,
            responses: 0,
            looked_at: 0,
        }
    }

    /// For a caller who waits for a change. Each job from it goes to [`schedule`](Self::schedule).
    pub(super) fn queue(&self) -> WorkQueue<Resource> {
        self.queue.clone()
    }

    pub(super) fn schedule(&mut self, job: Job<Resource>) {
        self.due.insert(job.row().key.clone(), Some(job));
    }

    pub(super) fn is_subscribed(&self, resource_type: &ResourceType) -> bool {
        self.subscribed.contains(resource_type)
    }

    pub(super) fn subscribe(&mut self, resource_type: ResourceType) {
        let kind = match resource_type {
            ResourceType::TrustBundle => Kind::TrustBundle,
            ResourceType::ServerAddresses => Kind::Addresses,
            _ => Kind::List,
        };
        let mut txn = self.store.write();
        txn.put(&RESOURCES, Resource::new(kind, "")).expect("any row fits");
        txn.commit();
        // If the list is there already, reading it again adds its services.
        self.due.entry((kind, String::new())).or_default();
        self.subscribed.push(resource_type);
    }

    /// An answer to a response that a newer one has replaced changes nothing.
    pub(super) fn answered(&mut self, nonce: &str, accepted: bool, now: Duration) {
        let Some(key) = self.unanswered.remove(nonce) else { return };
        let Some(sent) = self.sent.get_mut(&key) else { return };
        if accepted {
            sent.pauses.reset();
        } else {
            let at = now.saturating_add(sent.pauses.fail());
            sent.resend_at = Some(at);
            self.resends.insert((at, key));
        }
    }

    pub(super) fn next_resend(&self) -> Option<Duration> {
        self.resends.first().map(|(at, _)| *at)
    }

    /// The responses that bring the peer to the round's snapshot.
    pub(super) fn round(&mut self, round: &Round<'_>) -> Vec<Response> {
        while self.next_resend().is_some_and(|at| at <= round.now)
            && let Some((_, key)) = self.resends.pop_first()
        {
            self.sent.entry(key.clone()).and_modify(|sent| sent.content = None);
            self.due.entry(key).or_default();
        }
        self.take_jobs();
        if self.due.is_empty() {
            return Vec::new();
        }
        // A round with only some of a commit's jobs could send a service that is no longer exported.
        round.snapshot.wait_until_fired();
        self.take_jobs();

        let mut responses = Vec::new();
        // The list goes first, since it decides which services there are.
        if let Some((key, job)) = self.due.remove_entry(&(Kind::List, String::new())) {
            responses.extend(self.refresh(key, job.as_ref(), round));
            // While the list's job is held, so that a newer commit cannot bring it up twice.
            self.take_jobs();
            job.into_iter().for_each(Job::done);
        }
        for (key, job) in std::mem::take(&mut self.due) {
            responses.extend(self.refresh(key, job.as_ref(), round));
            job.into_iter().for_each(Job::done);
        }
        responses
    }

    fn take_jobs(&mut self) {
        while let Ok(Some(job)) = self.queue.recv_timeout(Duration::ZERO) {
            self.schedule(job);
        }
    }

    fn refresh(
        &mut self,
        key: Key,
        job: Option<&Job<Resource>>,
        round: &Round<'_>,
    ) -> Option<Response> {
        self.looked_at += 1;
        // The job may be older than the list that this round has read.
        let (resources, unused) = (self.store.read(), WatchSet::new());
        let Some(resource) = resources.view().get(&RESOURCES, (key.0 as u8, &key.1)) else {
            // So a service that returns to the list is sent again.
            self.forget(&key);
            return None;
        };
        let content = self.read(resource, round, job.map_or(&unused, Job::watch))?;
        if self.sent.get(&key).is_some_and(|sent| sent.content.as_ref() == Some(&content)) {
            return None;
        }

        self.responses += 1;
        let nonce = format!("{:08x}", self.responses);
        let pauses = self.forget(&key).map_or(RESEND, |sent| sent.pauses);
        let sent =
            Sent { content: Some(content.clone()), nonce: nonce.clone(), pauses, resend_at: None };
        self.sent.insert(key.clone(), sent);
        self.unanswered.insert(nonce.clone(), key);
        let (resource_type, id) = match resource.key.0 {
            Kind::List => (ResourceType::ServiceList, "exported-service-list".to_owned()),
            Kind::TrustBundle => (ResourceType::TrustBundle, "roots".to_owned()),
            Kind::Addresses => (ResourceType::ServerAddresses, "server-addrs".to_owned()),
            Kind::Service => (ResourceType::Service, resource.name.clone()),
            Kind::Sidecars => (ResourceType::Service, format!("{}{SIDECAR_SUFFIX}", resource.name)),
        };
        Some(Response::new(nonce, resource_type, id, Operation::Upsert).with_content(content))
    }

    fn forget(&mut self, key: &Key) -> Option<Sent> {
        let sent = self.sent.remove(key)?;
        self.unanswered.remove(&sent.nonce);
        if let Some(at) = sent.resend_at {
            self.resends.remove(&(at, key.clone()));
        }
        Some(sent)
    }

    /// `None` while there is nothing to say.
    fn read(&self, resource: &Resource, round: &Round<'_>, watch: &WatchSet) -> Option<Content> {
        let (view, name) = (round.snapshot.watching(watch), &resource.name);
        let Facts { roots, addresses } = round.facts;
        Some(match resource.key.0 {
            Kind::List => {
                let names = view.exported_names(&self.parties.peer);
                if self.is_subscribed(&ResourceType::Service) {
                    self.export_only(&names);
                }
                Content::ServiceList(names)
            }
            Kind::TrustBundle => {
                let CaRoots { trust_domain, roots, .. } = roots.read(watch)?;
                let pems = roots.into_iter().map(|root| root.pem).collect();
                Content::TrustBundle(TrustBundle::new("", trust_domain, pems))
            }
            Kind::Addresses => match addresses.read(watch) {
                none if none.is_empty() => return None,
                addresses => Content::ServerAddresses(addresses),
            },
            Kind::Service => Content::Service(payload::instances(view, name)),
            Kind::Sidecars if payload::is_in_mesh(view, name) => {
                let trust_domain = roots.read(watch)?.trust_domain;
                Content::Service(payload::sidecars(view, name, &self.parties, &trust_domain))
            }
            // Sent even at first, since it may have left the mesh while there was no stream.
            Kind::Sidecars => Content::Service(Vec::new()),
        })
    }

    /// Only the services that come, go or change their spelling get jobs.
    fn export_only(&self, names: &[String]) {
        let kinds = [Kind::Service, Kind::Sidecars];
        let rows = names.iter().flat_map(|name| kinds.map(|kind| Resource::new(kind, name)));
        let mut txn = self.store.write();
        txn.sync_part(&RESOURCES, |view| view.range(&RESOURCES, (Kind::Service as u8,)..), rows)
            .expect("no two names fold alike");
        txn.commit();
    }
}
