//! Compares a viewer's view with direct queries.

use std::collections::HashMap;
use std::time::Instant;

use tokio::time::timeout;
use watchpost::chain::ChainRequest;
use watchpost::config::ServiceDefaults;
use watchpost::mesh::ConfigValue;
use watchpost::proxy::{ProxySnapshot, UpstreamState};
use watchpost::{CatalogView, Service, ServiceHealth};

use crate::site::DATACENTER;
use crate::viewer::{Seen, Subject, Viewer, key};
use crate::{PATIENCE, Verdict};

/// Queries of one snapshot. Many views hold the same list, so each is read once.
pub struct Direct<'s> {
    catalog: CatalogView<'s, 'static>,
    lists: HashMap<List, Vec<ServiceHealth>>,
}

#[derive(PartialEq, Eq, Hash)]
enum List {
    Everything,
    Health(String),
    Connect(String),
}

impl<'s> Direct<'s> {
    pub fn new(catalog: CatalogView<'s, 'static>) -> Self {
        Self { catalog, lists: HashMap::new() }
    }

    pub fn instances(&mut self) -> usize {
        self.rows(List::Everything).len()
    }

    /// The catalog lists by node and ID, as a subscriber's view does.
    fn rows(&mut self, list: List) -> &[ServiceHealth] {
        self.lists.entry(list).or_insert_with_key(|list| match list {
            List::Everything => self.catalog.service_dump().value,
            List::Health(name) => self.catalog.health(name).value,
            List::Connect(name) => self.catalog.connect_health(name).value,
        })
    }
}

/// Waits until the view equals the catalog, which must be at rest. Gives when it last changed.
pub async fn caught_up(viewer: &Viewer, direct: &mut Direct<'_>) -> Verdict<Instant> {
    let mut views = viewer.view.clone();
    loop {
        let compared = {
            let view = views.borrow_and_update();
            compare(&viewer.subject, &view.seen, direct).map(|()| view.changed_at)
        };
        let Err(difference) = &compared else { return compared };
        if !matches!(timeout(PATIENCE, views.changed()).await, Ok(Ok(()))) {
            return Err(format!("the view of {:?} stays wrong: {difference}", viewer.subject));
        }
    }
}

fn compare(subject: &Subject, seen: &Seen, direct: &mut Direct<'_>) -> Verdict {
    match (subject, seen) {
        (Subject::Proxy { node, id }, Seen::Proxy(snapshot)) => {
            let registered = direct.catalog.service(node, id).value;
            compare_proxy(snapshot, registered.as_ref().ok_or("the catalog lacks it")?, direct)
        }
        (Subject::WildcardStream, Seen::Events(rows, true)) => {
            compare_rows(rows.values(), direct.rows(List::Everything))
        }
        (Subject::HealthStream(name), Seen::Events(rows, true)) => {
            compare_rows(rows.values(), direct.rows(List::Health(name.clone())))
        }
        (Subject::ConnectStream(name), Seen::Events(rows, true)) => {
            compare_rows(rows.values(), direct.rows(List::Connect(name.clone())))
        }
        (Subject::BlockingQuery(name) | Subject::SharedQuery(name), Seen::Answer(answer)) => {
            compare_rows(answer.value.iter(), direct.rows(List::Health(name.clone())))
        }
        _ => Err("it has no whole snapshot".into()),
    }
}

fn compare_rows<'a>(
    seen: impl ExactSizeIterator<Item = &'a ServiceHealth>,
    direct: &[ServiceHealth],
) -> Verdict {
    if seen.len() != direct.len() {
        return Err(format!("it has {} instances, and the catalog {}", seen.len(), direct.len()));
    }
    let differing = seen.zip(direct).find(|(seen, direct)| seen != direct);
    differing.map_or(Ok(()), |(_, direct)| Err(format!("it differs at {:?}", key(direct))))
}

fn compare_proxy(
    snapshot: &ProxySnapshot,
    registered: &Service,
    direct: &mut Direct<'_>,
) -> Verdict {
    let catalog = direct.catalog;
    let mut proxy = registered.proxy.as_deref().ok_or("it is no proxy")?.clone();
    let name = proxy.destination_service_name.clone();
    let defaults = catalog.config::<ServiceDefaults>(&name).value.ok_or("it has no defaults")?;
    let limit = ConfigValue::from(defaults.max_inbound_connections);
    proxy.config.insert("max_inbound_connections".into(), limit);
    let mut called = Vec::from_iter(proxy.upstreams.iter().map(|it| it.destination_name.clone()));
    called.sort();
    let importers = catalog.peers_importing(&name).value;
    let bundles = importers.iter().map(|peer| catalog.trust_bundle(peer).value);

    same("registration", *snapshot.service == registered.clone().with_proxy(proxy))?;
    same("roots", Some(&*snapshot.roots) == catalog.ca_roots().value.as_ref())?;
    same("leaf", snapshot.leaf.is_some())?;
    same("intentions", *snapshot.intentions == catalog.intentions_to(&name).value)?;
    same("trust bundles", snapshot.inbound_trust_bundles.iter().cloned().map(Some).eq(bundles))?;
    same("faults", snapshot.faults.is_empty())?;
    same("upstreams", snapshot.upstreams.iter().map(|it| &it.id.name).eq(&called))?;
    snapshot.upstreams.iter().try_for_each(|upstream| {
        compare_upstream(upstream, &snapshot.roots.trust_domain, direct)
            .map_err(|difference| format!("for the upstream {}, {difference}", upstream.id))
    })
}

fn compare_upstream(
    upstream: &UpstreamState,
    trust_domain: &str,
    direct: &mut Direct<'_>,
) -> Verdict {
    let request = ChainRequest::new(&upstream.id.name, DATACENTER, trust_domain);
    let chain = direct.catalog.discovery_chain(&request).map_err(|error| error.to_string())?.value;
    same("chain", upstream.chain.as_deref() == Some(&chain))?;
    same("faults", upstream.faults.is_empty())?;
    same("targets", upstream.targets.iter().map(|it| &it.id).eq(chain.targets.keys()))?;
    upstream.targets.iter().try_for_each(|target| {
        let endpoints = target.endpoints.as_deref().ok_or("it has no endpoints")?;
        compare_rows(endpoints.iter(), direct.rows(List::Connect(target.id.service.clone())))
    })
}

fn same(part: &str, is_same: bool) -> Verdict {
    if is_same { Ok(()) } else { Err(format!("it differs in its {part}")) }
}
