//! Instances as endpoints, encoded once for all the streams that see the same.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use envoy_types::pb::envoy::config::endpoint::v3::{
    ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints, cluster_load_assignment,
    lb_endpoint,
};
use watchpost::proxy::Endpoints;
use watchpost::runtime::{Member, Pool};
use watchpost::{CheckStatus, ServiceHealth};

use super::envoy::{self, core};
use crate::resource::{Kind, Resource, Uses};
use crate::stats::Stats;

const MOST_WEIGHT: u16 = 128;
/// In percent. With Envoy's 140, calls would fail over while most of the instances remain.
const OVERPROVISIONING: u32 = 100_000;

/// What the streams of one service have in common.
#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) stats: Stats,
    assignments: Pool<Key, Slot>,
}

pub(super) type Lease = Arc<Member<Key, Slot>>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    cluster: String,
    /// The address of the rows.
    rows: Option<usize>,
    reading: Reading,
}

pub(super) struct Slot {
    /// Keeps their address from being used again.
    _rows: Option<Endpoints>,
    made: OnceLock<Assignment>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Reading {
    pub(super) by_wan: bool,
    pub(super) only_passing: bool,
    /// The rows are gateways, and nothing behind them is healthy.
    pub(super) leads_nowhere: bool,
}

#[derive(Clone)]
pub(super) enum Assignment {
    /// With how many instances were left out for having no IP address and port.
    Eds(Arc<Resource>, usize),
    /// EDS takes no host names, so they go in the cluster.
    Dns(Arc<ClusterLoadAssignment>),
}

impl Shared {
    /// `rows` are `None` until their datacenter has answered.
    pub(super) fn assignment(
        &self,
        cluster: &str,
        rows: Option<&Endpoints>,
        reading: Reading,
    ) -> (Assignment, Lease) {
        let address = rows.map(|rows| Arc::as_ptr(rows).addr());
        let key = Key { cluster: cluster.to_owned(), rows: address, reading };
        let lease =
            self.assignments.join(&key, || Slot { _rows: rows.cloned(), made: OnceLock::new() });
        let made = lease.made.get_or_init(|| {
            self.stats.encoded();
            assign(cluster, rows, reading)
        });
        (made.clone(), lease)
    }
}

fn assign(cluster: &str, known: Option<&Endpoints>, reading: Reading) -> Assignment {
    let rows = known.map_or(&[][..], |rows| rows);
    let (mut by_address, mut by_name) = (Vec::new(), Vec::new());
    for row in rows {
        let best = row.best_address(reading.by_wan);
        let (weight, is_healthy) = weigh(row, reading);
        match ip_address(&best.address) {
            _ if best.port == 0 || best.address.is_empty() => {}
            Some(ip) => by_address.push((ip.to_string(), best.port, !is_healthy, weight)),
            None => by_name.push((best.address, best.port, !is_healthy, weight)),
        }
    }
    let uses_names = by_address.is_empty() && !by_name.is_empty();
    let mut chosen = if uses_names { by_name } else { by_address };
    let left_out = rows.len() - chosen.len();
    // Envoy heeds the first of two at one address, so the healthy one comes first.
    chosen.sort_unstable();
    chosen.dedup_by(|a, b| (&a.0, a.1) == (&b.0, b.1));
    let endpoints = chosen.into_iter().map(|(address, port, is_unhealthy, weight)| {
        let health =
            if is_unhealthy { core::HealthStatus::Unhealthy } else { core::HealthStatus::Healthy };
        LbEndpoint {
            health_status: health.into(),
            load_balancing_weight: Some(envoy::count(weight.into())),
            ..endpoint(envoy::socket(&address, port))
        }
    });
    let policy = Some(cluster_load_assignment::Policy {
        overprovisioning_factor: Some(envoy::count(OVERPROVISIONING)),
        ..Default::default()
    });
    let assignment = ClusterLoadAssignment { policy, ..listing(cluster, endpoints.collect()) };
    if uses_names {
        return Assignment::Dns(Arc::new(assignment));
    }
    let resource = Resource::new(Kind::Endpoint, cluster, &assignment, Uses::new());
    Assignment::Eds(Arc::new(resource.provisional_if(known.is_none())), left_out)
}

fn weigh(row: &ServiceHealth, reading: Reading) -> (u16, bool) {
    let weights = row.service.weights;
    let (weight, counts) = match row.status() {
        CheckStatus::Passing => (weights.passing, true),
        CheckStatus::Warning => (weights.warning, !reading.only_passing),
        _ => (weights.passing, false),
    };
    (weight.clamp(1, MOST_WEIGHT), counts && weight > 0 && !reading.leads_nowhere)
}

pub(super) fn ip_address(text: &str) -> Option<IpAddr> {
    text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text).parse().ok()
}

pub(super) fn endpoint(address: core::Address) -> LbEndpoint {
    let endpoint = Endpoint { address: Some(address), ..Default::default() };
    let host_identifier = Some(lb_endpoint::HostIdentifier::Endpoint(endpoint));
    LbEndpoint { host_identifier, ..Default::default() }
}

pub(super) fn listing(cluster: &str, lb_endpoints: Vec<LbEndpoint>) -> ClusterLoadAssignment {
    ClusterLoadAssignment {
        cluster_name: cluster.to_owned(),
        endpoints: vec![LocalityLbEndpoints { lb_endpoints, ..Default::default() }],
        ..Default::default()
    }
}
