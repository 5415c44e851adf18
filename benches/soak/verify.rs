//! Compares a viewer's view with direct queries.

use std::time::Instant;

use tokio::time::timeout;
use watchpost::chain::ChainRequest;
use watchpost::config::ServiceDefaults;
use watchpost::proxy::{ProxySnapshot, UpstreamState};
use watchpost::{CatalogView, ConfigValue, Service, ServiceHealth};

use crate::site::DATACENTER;
use crate::viewer::{Seen, Subject, Viewer, key};
use crate::{PATIENCE, Verdict};

/// Waits until the view equals the catalog, which must be at rest. Gives when it last changed.
pub async fn caught_up(viewer: &Viewer, catalog: CatalogView<'_, '_>) -> Verdict<Instant> {
    let mut views = viewer.view.clone();
    loop {
        let compared = {
            let view = views.borrow_and_update();
            compare(&viewer.subject, &view.seen, catalog).map(|()| view.changed_at)
        };
        let Err(difference) = &compared else { return compared };
        if !matches!(timeout(PATIENCE, views.changed()).await, Ok(Ok(()))) {
            return Err(format!("the view of {:?} stays wrong: {difference}", viewer.subject));
        }
    }
}

fn compare(subject: &Subject, seen: &Seen, catalog: CatalogView<'_, '_>) -> Verdict {
    let direct = || match subject {
        Subject::HealthStream(name) | Subject::BlockingQuery(name) | Subject::SharedQuery(name) => {
            catalog.health(name).value
        }
        Subject::ConnectStream(name) => catalog.connect_health(name).value,
        Subject::WildcardStream | Subject::Proxy { .. } => catalog.service_dump().value,
    };
    match (subject, seen) {
        (Subject::Proxy { node, id }, Seen::Proxy(snapshot)) => {
            let registered = catalog.service(node, id).value.ok_or("the catalog lacks it")?;
            compare_proxy(snapshot, &registered, catalog)
        }
        (_, Seen::Events(rows, true)) => {
            let mut direct = direct();
            direct.sort_by_cached_key(key);
            compare_rows(rows.values(), &direct)
        }
        (_, Seen::Answer(answer)) => compare_rows(answer.value.iter(), &direct()),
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
    catalog: CatalogView<'_, '_>,
) -> Verdict {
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
        compare_upstream(upstream, &snapshot.roots.trust_domain, catalog)
            .map_err(|difference| format!("for the upstream {}, {difference}", upstream.id))
    })
}

fn compare_upstream(
    upstream: &UpstreamState,
    trust_domain: &str,
    catalog: CatalogView<'_, '_>,
) -> Verdict {
    let request = ChainRequest::new(&upstream.id.name, DATACENTER, trust_domain);
    let chain = catalog.discovery_chain(&request).map_err(|error| error.to_string())?.value;
    same("chain", upstream.chain.as_deref() == Some(&chain))?;
    same("faults", upstream.faults.is_empty())?;
    same("targets", upstream.targets.iter().map(|it| &it.id).eq(chain.targets.keys()))?;
    upstream.targets.iter().try_for_each(|target| {
        let endpoints = target.endpoints.as_deref().ok_or("it has no endpoints")?;
        compare_rows(endpoints.iter(), &catalog.connect_health(&target.id.service).value)
    })
}

fn same(part: &str, is_same: bool) -> Verdict {
    if is_same { Ok(()) } else { Err(format!("it differs in its {part}")) }
}
