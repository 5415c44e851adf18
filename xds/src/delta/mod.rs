//! One delta stream as a state machine: requests, resources and time go in, responses come out.
//!
//! It makes before it breaks. A listener or a route waits until the client has the clusters that
//! it leads to, and a cluster is removed once nothing that the client has leads there.

mod channel;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;

use self::channel::{Channel, Push};
use crate::resource::{INBOUND_ROUTES, KINDS, Kind, Name, Resource, Resources};
use crate::wire::{Request, Response};

const MOST_NAME_MIB: usize = 8;
/// How long a client keeps what it came with, in place of something provisional.
const PATIENCE: Duration = Duration::from_secs(15);
/// For what says who may call, which no silent datacenter may hold up for long.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Delta {
    channels: [Channel; KINDS],
    /// `None` until the proxy is ready.
    wanted: Option<Resources>,
    /// Since then.
    age: Duration,
    last_nonce: u64,
}

pub(crate) struct Rejection {
    pub(crate) kind: Kind,
    pub(crate) names: Vec<Name>,
    pub(crate) reason: String,
}

impl Delta {
    /// An error says how the request breaks the protocol, and ends the stream.
    pub(crate) fn receive(&mut self, request: Request) -> Result<Option<Rejection>, String> {
        if request.type_url.is_empty() {
            return Err("a request must have a type_url".to_owned());
        }
        let Some(kind) = Kind::of(&request.type_url) else { return Ok(None) };
        let channel = &mut self.channels[kind as usize];
        let (nonce, mut rejection) = (request.nonce.parse().ok(), None);
        match (channel.unanswered.take_if(|it| Some(it.nonce) == nonce), &request.error) {
            (Some(push), None) => channel.accept(push),
            (Some(push), Some(error)) => {
                channel.reject(&push);
                let names = push.resources.iter().map(|it| it.name.clone()).collect();
                rejection = Some(Rejection { kind, names, reason: error.message.clone() });
            }
            (None, _) => {}
        }
        channel.subscribe(kind, &request);
        if self.channels.iter().map(|it| it.name_bytes).sum::<usize>() > MOST_NAME_MIB << 20 {
            return Err(format!("the names that a stream asks for may take {MOST_NAME_MIB} MiB"));
        }
        if !request.initial_versions.is_empty() {
            self.recognize();
        }
        Ok(rejection)
    }

    pub(crate) fn want(&mut self, resources: Resources) {
        self.wanted = Some(resources);
        self.recognize();
    }

    pub(crate) fn set_age(&mut self, age: Duration) {
        self.age = age;
    }

    /// The next age at which there may be more to send, though nothing else has happened.
    pub(crate) fn next_age(&self) -> Option<Duration> {
        let next = [SHORT_PATIENCE, PATIENCE].into_iter().find(|it| *it > self.age)?;
        let mut held = self.channels.iter().flat_map(|it| it.held.values());
        (self.wanted.is_some() && held.any(|it| it.is_inherited)).then_some(next)
    }

    /// Call it until it gives `None`, after anything has gone in.
    pub(crate) fn next_response(&mut self) -> Option<(Kind, Response)> {
        let wanted = self.wanted.as_ref()?;
        let (kind, mut push) =
            Kind::ALL.iter().find_map(|&kind| Some((kind, self.next_push(kind, wanted)?)))?;
        self.last_nonce += 1;
        push.nonce = self.last_nonce;
        let response = Response {
            resources: push.resources.iter().map(|it| it.envelope.clone()).collect(),
            type_url: kind.type_url().to_owned(),
            nonce: push.nonce.to_string(),
            removed: push.removed.iter().map(|name| name.to_string()).collect(),
        };
        // A changed cluster stays warming until it is given its endpoints, and does not ask.
        let endpoints = &mut self.channels[Kind::Endpoint as usize];
        for (kind, name) in push.resources.iter().flat_map(|it| &*it.uses) {
            if *kind == Kind::Endpoint && endpoints.wants(name) {
                endpoints.owed.insert(name.clone());
            }
        }
        let channel = &mut self.channels[kind as usize];
        for name in push.resources.iter().map(|it| &it.name).chain(&push.removed) {
            channel.owed.remove(name);
        }
        (channel.is_answered, channel.unanswered) = (true, Some(push));
        Some((kind, response))
    }

    fn channel(&self, kind: Kind) -> &Channel {
        &self.channels[kind as usize]
    }

    /// Equal versions have equal bytes, which tells what a client's own resources refer to.
    fn recognize(&mut self) {
        let Some(wanted) = &self.wanted else { return };
        for (&kind, channel) in Kind::ALL.iter().zip(&mut self.channels) {
            for (name, held) in channel.held.iter_mut().filter(|(_, it)| it.uses.is_none()) {
                let same = wanted.get(kind, name).filter(|it| Some(it.version) == held.version);
                held.uses = same.map(|it| Arc::clone(&it.uses));
                held.is_inherited &= same.is_none();
            }
        }
    }

    fn next_push(&self, kind: Kind, wanted: &Resources) -> Option<Push> {
        let channel = self.channel(kind);
        if !channel.is_open || channel.unanswered.is_some() {
            return None;
        }
        let needed = wanted.shared(kind).filter(|it| channel.needs(it));
        let (ready, waiting): (Vec<_>, Vec<_>) =
            needed.cloned().partition(|it| self.may_send(it, wanted));
        let mut push = Push { resources: ready, ..Push::default() };
        match kind {
            Kind::Cluster => push.removed = self.unused_clusters(wanted),
            // A listener goes with its replacement, and Envoy is ready once it has the first ones.
            Kind::Listener if !waiting.is_empty() && self.are_clusters_coming() => {
                let is_new = |it: &Arc<Resource>| !channel.held.contains_key(&it.name);
                push.resources.retain(|it| !is_new(it));
                return (!push.is_empty()).then(|| singled_out(channel, push));
            }
            Kind::Listener => push.removed = self.unwanted(kind, wanted).cloned().collect(),
            Kind::Route => push.resources.extend(self.emptied_routes(wanted)),
            Kind::Endpoint | Kind::Secret => {
                let unknown = channel.owed.iter().filter(|it| wanted.get(kind, it).is_none());
                // Envoy keeps the endpoints that it has, and only stops waiting for others.
                let may_go = |it: &&Name| kind == Kind::Endpoint || !self.keeps(kind, it, PATIENCE);
                push.removed = unknown.filter(may_go).cloned().collect();
            }
        }
        let is_awaited = !channel.is_answered && matches!(kind, Kind::Cluster | Kind::Listener);
        (is_awaited || !push.is_empty()).then(|| singled_out(channel, push))
    }

    fn may_send(&self, resource: &Resource, wanted: &Resources) -> bool {
        let Resource { kind, name, .. } = resource;
        let patience = match kind {
            Kind::Listener | Kind::Secret => SHORT_PATIENCE,
            Kind::Route if &**name == INBOUND_ROUTES => SHORT_PATIENCE,
            _ => PATIENCE,
        };
        if resource.is_provisional && self.keeps(*kind, name, patience) {
            return false;
        }
        // A new aggregate goes with its members, since nothing leads to it yet.
        if *kind == Kind::Cluster && !self.channel(*kind).has(name) {
            return true;
        }
        let mut clusters = resource.uses.iter().filter(|it| it.0 == Kind::Cluster);
        clusters.all(|(_, cluster)| self.is_warm(cluster, wanted))
    }

    /// Whether the client is still left with what it came with.
    fn keeps(&self, kind: Kind, name: &str, patience: Duration) -> bool {
        self.age < patience && self.channel(kind).held.get(name).is_some_and(|it| it.is_inherited)
    }

    fn is_warm(&self, cluster: &str, wanted: &Resources) -> bool {
        let clusters = self.channel(Kind::Cluster);
        let uses = clusters.held.get(cluster).and_then(|it| it.uses.as_deref());
        let is_there = |(kind, name): &(Kind, Name)| match kind {
            // What is no longer wanted will not come.
            _ if wanted.get(*kind, name).is_none() => true,
            Kind::Cluster | Kind::Endpoint => self.channel(*kind).has(name),
            _ => true,
        };
        clusters.has(cluster) && uses.into_iter().flatten().all(is_there)
    }

    fn are_clusters_coming(&self) -> bool {
        let [clusters, endpoints] = [Kind::Cluster, Kind::Endpoint].map(|it| self.channel(it));
        !clusters.is_answered || clusters.unanswered.is_some() || endpoints.unanswered.is_some()
    }

    fn unwanted<'a>(&'a self, kind: Kind, wanted: &'a Resources) -> impl Iterator<Item = &'a Name> {
        let Channel { held, owed, .. } = self.channel(kind);
        let names = held.keys().chain(owed.iter().filter(|name| !held.contains_key(*name)));
        names.filter(move |name| wanted.get(kind, name).is_none())
    }

    /// Envoy ignores the removal of a route, and a listener that waits for one would wait for ever.
    fn emptied_routes(&self, wanted: &Resources) -> Vec<Arc<Resource>> {
        let [listeners, routes] = [Kind::Listener, Kind::Route].map(|it| self.channel(it));
        let unwanted = Vec::from_iter(self.unwanted(Kind::Route, wanted));
        let is_known = listeners.is_open && !unwanted.is_empty();
        let in_use = if is_known { listeners.uses(Kind::Route) } else { None };
        let is_idle = |name: &str| in_use.as_ref().is_some_and(|used| !used.contains(name));
        let idle = unwanted.into_iter().filter(|name| !routes.has(name) || is_idle(name));
        let emptied = idle.map(|name| {
            let empty = RouteConfiguration { name: name.to_string(), ..Default::default() };
            Arc::new(Resource::new(Kind::Route, name, &empty, Vec::new()))
        });
        emptied.filter(|it| routes.needs(it)).collect()
    }

    fn unused_clusters(&self, wanted: &Resources) -> Vec<Name> {
        let unwanted = Vec::from_iter(self.unwanted(Kind::Cluster, wanted));
        let used = if unwanted.is_empty() { None } else { self.used_clusters(wanted) };
        let Some(used) = used else { return Vec::new() };
        let is_unused = |name: &&Name| !used.contains(&***name);
        unwanted.into_iter().filter(is_unused).cloned().collect()
    }

    /// `None` while that is not known, or while a replaced listener may serve in a new one's place.
    fn used_clusters(&self, wanted: &Resources) -> Option<BTreeSet<&str>> {
        let listeners = self.channel(Kind::Listener);
        if !listeners.is_open || listeners.unanswered.is_some() {
            return None;
        }
        let accepted = listeners.held.values().filter(|it| it.version.is_some());
        let mut needs = accepted.flat_map(|it| it.uses.iter().flat_map(|uses| &**uses));
        if !needs.all(|(kind, name)| *kind == Kind::Cluster || self.channel(*kind).has(name)) {
            return None;
        }
        let mut used = listeners.uses(Kind::Cluster)?;
        used.extend(self.channel(Kind::Route).uses(Kind::Cluster)?);
        // An aggregate that stays keeps its members.
        for (name, held) in &self.channel(Kind::Cluster).held {
            if wanted.get(Kind::Cluster, name).is_some() || used.contains(&**name) {
                let members = held.uses.as_ref()?.iter().filter(|it| it.0 == Kind::Cluster);
                used.extend(members.map(|it| &*it.1));
            }
        }
        Some(used)
    }
}

/// What was in a rejected response goes alone, after the rest, so that the culprit is found.
fn singled_out(channel: &Channel, mut push: Push) -> Push {
    let is_suspect = |it: &Arc<Resource>| channel.rejections_of(it) > 0;
    let first_suspect = push.resources.iter().find(|it| is_suspect(it)).cloned();
    push.resources.retain(|it| !is_suspect(it));
    if push.is_empty() {
        push.resources.extend(first_suspect);
    }
    push
}
