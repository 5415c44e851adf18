//! `/metrics`, for Prometheus.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use watchpost::acl::Access;
use watchpost::peering::PeeringStatus;
use watchpost::{CheckStatus, Scope};
use watchpost_xds::{Kind, Stats};

use crate::http::answer::Answer;
use crate::http::json::BODIES;
use crate::http::params::Params;
use crate::http::{Api, ApiError};
use crate::node::Server;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn scrape(State(api): State<Api>, params: Params) -> Answer {
    let server = &params.server;
    params.require_operator(Access::Read)?;
    let (stats, (blocked, distinct)) = (server.catalog.stats(), params.queries.count());
    let proxies = server.manager.stats();
    let mut registry = Registry::with_prefix("watchpost");

    let rows = Family::<[(&str, &str); 1], Gauge>::default();
    for table in &stats.tables {
        rows.get_or_create(&[("table", table.name)]).set(table.rows as i64);
    }
    registry.register("rows", "Rows in each table", rows);
    for (name, help, value) in [
        ("last_index", "The index of the last change", server.catalog.read().last_index()),
        ("armed_sets", "Watch sets that are being waited on", stats.armed_sets as u64),
        ("armed_spans", "Key spans that those sets have registered", stats.armed_spans as u64),
        ("blocked_queries", "Requests that are waiting for a change", blocked as u64),
        ("distinct_blocked_queries", "Different queries among those requests", distinct as u64),
        ("answer_bytes", "Encoded answers that are held for clients", BODIES.held() as u64),
        ("proxy_watches", "Open requests for a proxy's snapshot", server.proxies.watches() as u64),
        ("proxies", "Proxies that are watched or in their grace period", proxies.proxies as u64),
        ("proxy_queries", "Different queries that run for those proxies", proxies.queries as u64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    for (name, help, value) in [
        ("commits", "Commits that changed something", stats.commits),
        ("wakeups", "Armed sets that commits have fired", stats.wakeups),
        ("proxy_passes", "Times that a proxy's snapshot was made again", proxies.passes),
        ("proxy_snapshots", "Snapshots of proxies that were published", proxies.published),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    if let Some((compacted, last)) = server.cluster.as_ref().and_then(|it| it.log_bounds()) {
        for (name, help, value) in [
            ("raft_compacted_entry", "The last entry that was cut from the log", compacted),
            ("raft_last_entry", "The last entry of the log", last),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
    }
    if let Some(term) = server.cluster.as_ref().and_then(|it| it.term()) {
        registry.register("raft_term", "Rises with each election", ConstGauge::new(term));
    }
    api.measures.add_to(&mut registry);
    add_checks(&mut registry, server);
    add_leadership(&mut registry, server);
    add_xds(&mut registry, server.ads.stats());
    add_replication(&mut registry, server);
    add_peerings(&mut registry, &server.peers.peerings.list(server.catalog.read().view()).value);

    let mut text = String::new();
    encode(&mut text, &registry).map_err(ApiError::internal)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

fn add_checks(registry: &mut Registry, server: &Server) {
    use CheckStatus::{Critical, Maintenance, Passing, Warning};

    let local = Scope::local().with_partition("*").with_namespace("*");
    let (snapshot, checks) = (server.catalog.read(), Family::<[(&str, &str); 1], Gauge>::default());
    for status in [Passing, Warning, Critical, Maintenance] {
        let count = snapshot.view().in_scope(&local).count_checks(status).value;
        checks.get_or_create(&[("status", status.as_str())]).set(count as i64);
    }
    registry.register("checks", "Checks in each status, without those of peers", checks);
}

/// A server without a log leads itself.
fn add_leadership(registry: &mut Registry, server: &Server) {
    let contact = server.cluster.as_ref().map(|it| it.contact());
    let (leads, is_led) =
        contact.as_ref().map_or((true, true), |it| (it.is_leader, it.leader.is_some()));
    registry.register("is_leader", "Whether this server leads", flag(leads));
    registry.register("has_leader", "Whether it is in touch with a leader", flag(is_led));
    let Some((cluster, contact)) = server.cluster.as_ref().zip(contact) else { return };
    let silence = ConstGauge::new(contact.silence.as_secs_f64());
    registry.register("raft_last_contact_seconds", "Since it heard from a leader", silence);
    if let Some(healthy) = cluster.healthy_members().filter(|_| cluster.has_peers()) {
        let count = ConstGauge::new(healthy.len() as u64);
        registry.register("raft_healthy_members", "Members that keep up with the leader", count);
        let lags = Family::<[(&str, String); 1], Gauge>::default();
        for (member, lag) in cluster.lags() {
            lags.get_or_create(&[("member", member)]).set(lag as i64);
        }
        registry.register("raft_lag_entries", "Entries of the log that a member lacks", lags);
    }
}

/// Only a secondary datacenter's leader copies anything.
fn add_replication(registry: &mut Registry, server: &Server) {
    let leads = server.cluster.as_ref().is_none_or(|it| it.contact().is_leader);
    if server.remotes.primary().is_none() || !leads {
        return;
    }
    let progress = server.federation.progress();
    let index = ConstGauge::new(progress.replicated_index);
    let (fails, is_held) =
        (progress.replication_error.is_some(), progress.unknown_primary.is_some());
    registry.register("replication_index", "The primary's index that was last copied", index);
    registry.register("replication_failing", "Whether the last try to copy failed", flag(fails));
    registry.register("replication_held", "Whether the primary must be accepted", flag(is_held));
}

fn flag(is_set: bool) -> ConstGauge<u64> {
    ConstGauge::new(is_set.into())
}

fn add_xds(registry: &mut Registry, stats: &Stats) {
    registry.register("xds_streams", "Envoys that are connected", ConstGauge::new(stats.streams()));
    let encoded = ConstCounter::new(stats.assignments_encoded());
    registry.register("xds_assignments_encoded", "Lists of endpoints that were encoded", encoded);
    let mut by_type = |name, help, count: fn(&Stats, Kind) -> u64| {
        let family = Family::<[(&str, &str); 1], Counter>::default();
        for &kind in Kind::ALL {
            family.get_or_create(&[("type", kind.as_str())]).inc_by(count(stats, kind));
        }
        registry.register(name, help, family);
    };
    by_type("xds_pushes", "Responses sent to Envoys", Stats::pushes);
    by_type("xds_resources_sent", "Resources in those responses", Stats::resources_sent);
    by_type("xds_rejections", "Responses that an Envoy rejected", Stats::rejections);
}

fn add_peerings(registry: &mut Registry, peerings: &[PeeringStatus]) {
    registry.register("peerings", "Peerings on record", ConstGauge::new(peerings.len() as u64));
    let mut by_peer = |name, help, value: fn(&PeeringStatus) -> usize| {
        let family = Family::<[(&str, String); 1], Gauge>::default();
        for status in peerings {
            family
                .get_or_create(&[("peer", status.peering.name.clone())])
                .set(value(status) as i64);
        }
        registry.register(name, help, family);
    };
    by_peer("peering_connected", "Whether the stream is open", |it| it.stream.connected.into());
    by_peer("peering_healthy", "Whether no fault has lasted two minutes", |it| it.healthy.into());
    by_peer("peering_imported_services", "Names in the peer's last list", |it| {
        it.stream.imported_services.len()
    });
    by_peer("peering_exported_services", "Names in the last list sent to the peer", |it| {
        it.stream.exported_services.len()
    });
}
