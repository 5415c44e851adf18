//! The exporter: knows what one stream has been sent, and works out what it lacks.
//!
//! It works in rounds, each from one snapshot, and the next starts only when the last is sent. So
//! a slow peer skips states, and services that share a node never disagree about it.

mod payload;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use watchpost_store::WatchSet;

pub(super) use self::payload::Parties;
use super::{Content, Operation, ResourceType, Response};
use crate::catalog::{CatalogSnapshot, CatalogView, SIDECAR_SUFFIX};
use crate::model::{CaRoots, TrustBundle};
use crate::runtime::{Backoff, Job, Watched};

const RESEND: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(64));

/// What is exported and is not in the catalog.
#[derive(Default)]
pub(super) struct Facts {
    pub(super) roots: Watched<Option<CaRoots>>,
    pub(super) addresses: Watched<Vec<String>>,
}

/// In the order of sending. Names are folded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    List,
    TrustBundle,
    Addresses,
    Service(String),
    Sidecars(String),
}

struct Resource {
    /// For a service and its sidecars, the service's name as it is spelled.
    name: String,
    /// What the content was last made from, and the job that waits on it.
    reads: Option<(Arc<WatchSet>, Option<Job>)>,
    sent: Option<Content>,
    nonce: String,
    resend: Backoff,
}

pub(super) struct Exporter {
    parties: Parties,
    subscribed: BTreeSet<ResourceType>,
    resources: BTreeMap<Key, Resource>,
    /// Each resource's latest response, until it is answered.
    unanswered: HashMap<String, Key>,
    /// By the clock's uptime, when each refused resource is sent again.
    resends: BTreeMap<Key, Duration>,
    responses: u64,
}

/// One round's inputs. `arm` gets each set that is to be waited on.
pub(super) struct Round<'a> {
    pub(super) snapshot: &'a CatalogSnapshot,
    pub(super) facts: &'a Facts,
    pub(super) now: Duration,
    pub(super) arm: &'a dyn Fn(Arc<WatchSet>) -> Option<Job>,
}

impl Resource {
    fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            reads: None,
            sent: None,
            nonce: String::new(),
            resend: RESEND,
        }
    }
}

impl Exporter {
    pub(super) fn new(parties: Parties) -> Self {
        let (subscribed, resources, unanswered, resends) = Default::default();
        Self { parties, subscribed, resources, unanswered, resends, responses: 0 }
    }

    pub(super) fn is_subscribed(&self, resource_type: &ResourceType) -> bool {
        self.subscribed.contains(resource_type)
    }

    pub(super) fn subscribe(&mut self, resource_type: ResourceType) {
        let key = match resource_type {
            ResourceType::TrustBundle => Key::TrustBundle,
            ResourceType::ServerAddresses => Key::Addresses,
            _ => Key::List,
        };
        // If the list is there already, reading it again adds its services.
        self.resources.entry(key).or_insert_with(|| Resource::new("")).reads = None;
        self.subscribed.insert(resource_type);
    }

    /// An answer to a response that a newer one has replaced changes nothing.
    pub(super) fn answered(&mut self, nonce: &str, accepted: bool, now: Duration) {
        let Some(key) = self.unanswered.remove(nonce) else { return };
        let Some(resource) = self.resources.get_mut(&key) else { return };
        if accepted {
            resource.resend.reset();
        } else {
            self.resends.insert(key, now.saturating_add(resource.resend.fail()));
        }
    }

    pub(super) fn next_resend(&self) -> Option<Duration> {
        self.resends.values().min().copied()
    }

    /// The responses that bring the peer to the round's snapshot.
    pub(super) fn round(&mut self, round: &Round<'_>) -> Vec<Response> {
        self.resends.retain(|key, at| {
            if let Some(resource) = self.resources.get_mut(key).filter(|_| *at <= round.now) {
                (resource.reads, resource.sent) = (None, None);
            }
            *at > round.now
        });
        let is_stale = |it: &Resource| it.reads.as_ref().is_none_or(|it| it.0.fired().is_some());
        // The list goes first, since it decides which services there are.
        let list_is_stale = self.resources.get(&Key::List).is_some_and(is_stale);
        let mut responses =
            Vec::from_iter(list_is_stale.then(|| self.refresh(Key::List, round)).flatten());
        let stale = self.resources.iter().filter(|(key, it)| **key != Key::List && is_stale(it));
        for key in Vec::from_iter(stale.map(|(key, _)| key.clone())) {
            responses.extend(self.refresh(key, round));
        }
        responses
    }

    fn refresh(&mut self, key: Key, round: &Round<'_>) -> Option<Response> {
        let watch = Arc::new(WatchSet::new());
        let content = self.read(&key, round.snapshot.watching(&watch), round.facts, &watch);
        let resource = self.resources.get_mut(&key)?;
        resource.reads = Some((Arc::clone(&watch), (round.arm)(watch)));
        let content = content.filter(|content| resource.sent.as_ref() != Some(content))?;

        self.responses += 1;
        let nonce = format!("{:08x}", self.responses);
        self.unanswered.remove(&std::mem::replace(&mut resource.nonce, nonce.clone()));
        resource.sent = Some(content.clone());
        let (resource_type, id) = match &key {
            Key::List => (ResourceType::ServiceList, "exported-service-list".to_owned()),
            Key::TrustBundle => (ResourceType::TrustBundle, "roots".to_owned()),
            Key::Addresses => (ResourceType::ServerAddresses, "server-addrs".to_owned()),
            Key::Service(_) => (ResourceType::Service, resource.name.clone()),
            Key::Sidecars(_) => {
                (ResourceType::Service, format!("{}{SIDECAR_SUFFIX}", resource.name))
            }
        };
        self.resends.remove(&key);
        self.unanswered.insert(nonce.clone(), key);
        Some(Response::new(nonce, resource_type, id, Operation::Upsert).with_content(content))
    }

    /// `None` while there is nothing to say.
    fn read(
        &mut self,
        key: &Key,
        view: CatalogView<'_, '_>,
        facts: &Facts,
        watch: &WatchSet,
    ) -> Option<Content> {
        let name = &self.resources.get(key)?.name;
        Some(match key {
            Key::List => {
                let names = payload::names(view, &self.parties.peer);
                self.export_only(&names);
                Content::ServiceList(names.into_values().collect())
            }
            Key::TrustBundle => {
                let CaRoots { trust_domain, roots, .. } = facts.roots.read(watch)?;
                let pems = roots.into_iter().map(|root| root.pem).collect();
                Content::TrustBundle(TrustBundle::new("", trust_domain, pems))
            }
            Key::Addresses => Content::ServerAddresses(
                Some(facts.addresses.read(watch)).filter(|it| !it.is_empty())?,
            ),
            Key::Service(_) => Content::Service(payload::instances(view, name)),
            Key::Sidecars(_) if payload::is_in_mesh(view, name) => {
                let trust_domain = facts.roots.read(watch)?.trust_domain;
                Content::Service(payload::sidecars(view, name, &self.parties, &trust_domain))
            }
            // Sent even at first, since it may have left the mesh while there was no stream.
            Key::Sidecars(_) => Content::Service(Vec::new()),
        })
    }

    /// Forgets what was sent of other services, so that one that returns is sent again.
    fn export_only(&mut self, names: &BTreeMap<String, String>) {
        let stays = |key: &Key| match key {
            Key::Service(name) | Key::Sidecars(name) => names.contains_key(name),
            _ => true,
        };
        self.resources.retain(|key, _| stays(key));
        self.resends.retain(|key, _| stays(key));
        self.unanswered.retain(|_, key| stays(key));
        if !self.is_subscribed(&ResourceType::Service) {
            return;
        }
        for (folded, name) in names {
            for key in [Key::Service, Key::Sidecars].map(|kind| kind(folded.clone())) {
                let resource = self.resources.entry(key).or_insert_with(|| Resource::new(name));
                if resource.name != *name {
                    (resource.name, resource.reads) = (name.clone(), None);
                }
            }
        }
    }
}
