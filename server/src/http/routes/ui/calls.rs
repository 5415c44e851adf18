//! Who calls a service and whom it calls, by upstreams, ingress listeners and intentions.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use watchpost::Service;
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::config::{ConfigKind, IntentionCheck};
use watchpost::mesh::{Upstream, UpstreamType};

use super::listing::folded;
use super::services::health_of;
use super::sight::{Sight, answer};
use crate::http::answer::Answer;
use crate::http::params::MeshParams;

/// On each side. More would not make a drawing.
const MOST_NEIGHBOURS: usize = 40;
const ANY: &str = "*";

/// The services on one side, by folded name, peer and datacenter.
#[derive(Default)]
struct Side(BTreeMap<[String; 3], Neighbour>);

struct Neighbour {
    name: String,
    /// Whether a proxy or a gateway is set up to make the call, beyond what intentions say of it.
    is_configured: bool,
}

pub async fn read(MeshParams(params): MeshParams) -> Answer {
    let (name, home) = (params.required("name")?.to_owned(), folded(params.server.datacenter()));
    params.server.until_intentions_are_copied().await?;
    answer(params, move |sight| {
        sight.caller.require(Resource::Service(&name), Access::Read)?;
        let (callers, callees) = neighbours(sight, &name, &home);
        let inwards = |other: &str, peer: &str| {
            Some(IntentionCheck::new(other, &name).with_source_peer(peer))
        };
        // A peer decides for itself who may call its services.
        let outwards =
            |other: &str, peer: &str| peer.is_empty().then(|| IntentionCheck::new(&name, other));
        Ok(json!({
            "Name": name,
            "Counts": health_of(sight, &name),
            "Callers": callers.show(sight, inwards),
            "Callees": callees.show(sight, outwards),
        }))
    })
    .await
}

fn neighbours(sight: Sight<'_, '_, '_>, service: &str, home: &str) -> (Side, Side) {
    let (view, own) = (sight.view, folded(service));
    let (mut callers, mut callees) = (Side::default(), Side::default());
    let is_own = |name: &str| folded(name) == own;
    let elsewhere =
        |it: &Upstream| Some(folded(&it.datacenter)).filter(|it| !it.is_empty() && it != home);

    // No index leads from a service to the proxies that have it as an upstream.
    for proxy in sight.all.proxies() {
        let Some(source) = proxy.service.connect_name() else { continue };
        let is_source = is_own(source);
        let is_readable = || sight.has_node(&proxy.node) && sight.has_service(&proxy.service.name);
        for upstream in upstreams(&proxy.service) {
            let (name, peer) = (&upstream.destination_name, &upstream.destination_peer);
            if is_source && is_readable() {
                callees.add(name, peer, &elsewhere(upstream).unwrap_or_default(), true);
            }
            if is_own(name) && peer.is_empty() && elsewhere(upstream).is_none() && is_readable() {
                callers.add(source, "", "", true);
            }
        }
    }
    for gateway in sight.caller.readable(view.config_entries(ConfigKind::IngressGateway).value) {
        for binding in view.ingress_services(gateway.name()).value {
            if is_own(gateway.name()) {
                callees.add(&binding.service, "", "", true);
            } else if is_own(&binding.service) {
                callers.add(gateway.name(), "", "", true);
            }
        }
    }
    for it in view
        .intentions_to(service)
        .value
        .iter()
        .filter(|it| !is_own(&it.source_name) || !it.source_peer.is_empty())
    {
        callers.add(&it.source_name, &it.source_peer, "", false);
    }
    for it in view.intentions_from(service).value.iter().filter(|it| !is_own(&it.destination_name))
    {
        callees.add(&it.destination_name, "", "", false);
    }
    (callers, callees)
}

fn upstreams(proxy: &Service) -> impl Iterator<Item = &Upstream> {
    let settings = proxy.proxy.iter();
    // Intentions, and so this drawing, know only the default partition and namespace.
    let is_default = |name: &str| name.is_empty() || name.eq_ignore_ascii_case("default");
    settings.flat_map(|it| &it.upstreams).filter(move |it| {
        it.destination_type == UpstreamType::Service
            && is_default(&it.destination_partition)
            && is_default(&it.destination_namespace)
    })
}

impl Side {
    fn add(&mut self, name: &str, peer: &str, datacenter: &str, is_configured: bool) {
        let new = || Neighbour { name: name.to_owned(), is_configured };
        let neighbour = self.0.entry([name, peer, datacenter].map(folded)).or_insert_with(new);
        neighbour.is_configured |= is_configured;
    }

    /// `question` takes a neighbour's name and peer.
    fn show(
        mut self,
        sight: Sight<'_, '_, '_>,
        question: impl Fn(&str, &str) -> Option<IntentionCheck>,
    ) -> Value {
        let verdict = |name: &str, peer: &str| match question(name, peer)
            .map(|check| sight.view.decide(&check).value)
        {
            None => "unknown",
            Some(decision) if decision.has_permissions => "by-request",
            Some(decision) if decision.allowed => "allowed",
            Some(_) => "denied",
        };
        self.0.remove(&[ANY, "", ""].map(str::to_owned));
        let mut all = Vec::from_iter(self.0);
        all.retain(|(_, it)| it.name == ANY || sight.has_service(&it.name));
        all.sort_by_key(|(_, it)| !it.is_configured);
        let rows = all.iter().take(MOST_NEIGHBOURS).map(|([_, peer, datacenter], it)| {
            let is_local = peer.is_empty() && datacenter.is_empty();
            json!({
                "Name": it.name,
                "Peer": peer,
                "Datacenter": datacenter,
                "IsConfigured": it.is_configured,
                "Verdict": verdict(&it.name, peer),
                "Counts": is_local.then(|| health_of(sight, &it.name)),
            })
        });
        json!({
            "Rows": Vec::from_iter(rows),
            "More": all.len().saturating_sub(MOST_NEIGHBOURS),
            "Others": verdict(ANY, ""),
        })
    }
}
