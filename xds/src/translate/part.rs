//! What a translation reads, and what each of its steps adds to.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use envoy_types::pb::envoy::config::listener::v3::FilterChain;
use envoy_types::pb::envoy::config::route::v3::Route;
use watchpost::proxy::{Fault, ProxySnapshot};

use super::endpoints::{Lease, Shared};
use super::trust::Trust;
use crate::resource::{Resource, Resources, Uses};

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) snapshot: &'a ProxySnapshot,
    pub(super) trust: &'a Trust,
    pub(super) shared: &'a Shared,
}

#[derive(Default)]
pub(super) struct Part {
    resources: Vec<Arc<Resource>>,
    listeners: Vec<(Bind, Arc<Resource>)>,
    pub(super) faults: Vec<Fault>,
    pub(super) leases: Vec<Lease>,
    /// For the listener that the upstreams share.
    pub(super) offers: Vec<Offer>,
    /// For an ingress gateway's listeners.
    pub(super) destination: Option<Box<Destination>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Bind {
    Socket(SocketAddr),
    /// With its mode.
    Pipe(String, u32),
}

/// A filter chain, for those of its addresses or server names that no other has a better claim to.
pub(super) struct Offer {
    /// Each with its rank, of which the lowest wins.
    pub(super) claims: Vec<(u8, String)>,
    pub(super) chain: FilterChain,
    pub(super) uses: Uses,
}

/// Where calls to an upstream go.
pub(super) struct Destination {
    pub(super) protocol: String,
    /// For TCP. A chain that starts with a router or a splitter has none.
    pub(super) cluster: Option<String>,
    /// For HTTP.
    pub(super) routes: Vec<Route>,
    pub(super) uses: Uses,
}

impl Part {
    pub(super) fn add(&mut self, resource: impl Into<Arc<Resource>>) {
        self.resources.push(resource.into());
    }

    pub(super) fn add_listener(&mut self, bind: Bind, listener: Resource) {
        self.listeners.push((bind, Arc::new(listener)));
    }

    pub(super) fn invalid(&mut self, cause: String) {
        self.faults.push(Fault::Invalid(cause));
    }
}

pub(super) fn gather<'a>(parts: impl Iterator<Item = &'a Part>) -> Resources {
    let (mut all, mut bound) = (Resources::default(), HashSet::new());
    for part in parts {
        part.resources.iter().for_each(|resource| all.add(resource));
        all.faults.extend(part.faults.iter().cloned());
        for (bind, listener) in &part.listeners {
            if bound.insert(bind) {
                all.add(listener);
            } else {
                let cause = format!("another listener has the address of {:?}", listener.name);
                all.faults.push(Fault::Invalid(cause));
            }
        }
    }
    all
}

/// Gives each address or name to one offer, since Envoy rejects two chains that match the same.
pub(super) fn settle<'a>(offers: &[&'a Offer]) -> Vec<(&'a Offer, Vec<&'a str>)> {
    let claims = offers.iter().enumerate().flat_map(|(position, offer)| {
        offer.claims.iter().map(move |(rank, claim)| (&**claim, *rank, position))
    });
    let mut claims = Vec::from_iter(claims);
    claims.sort_unstable();
    claims.dedup_by_key(|it| it.0);
    let mut won = Vec::from_iter(offers.iter().map(|offer| (*offer, Vec::new())));
    claims.into_iter().for_each(|(claim, _, position)| won[position].1.push(claim));
    won.retain(|(_, claims)| !claims.is_empty());
    won
}
