//! The kinds of cluster, and what tunes them.

use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::cluster::{
    self, ClusterDiscoveryType, DiscoveryType, LbConfig, LbPolicy,
};
use envoy_types::pb::envoy::config::cluster::v3::{
    CircuitBreakers, Cluster, OutlierDetection, circuit_breakers,
};
use envoy_types::pb::envoy::extensions::clusters::aggregate::v3::ClusterConfig;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::{
    HttpProtocolOptions, http_protocol_options,
};
use envoy_types::pb::google::protobuf::UInt64Value;
use watchpost::config::{BalancerPolicy, LoadBalancer, PassiveHealthCheck, UpstreamLimits};
use watchpost::proxy::Endpoints;
use watchpost::unstable::{EnvoyPiece, envoy_objection};

use super::endpoints::{self, Assignment, Reading};
use super::envoy::{self, core};
use super::part::{Context, Part};
use super::settings::Settings;
use crate::resource::{Kind, Resource, Uses};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Envoy counts these in milliseconds, and would never rest with none.
const LEAST_INTERVAL: Duration = Duration::from_millis(1);

/// With no endpoints, and so it is complete as it is. A `connect_timeout` of zero is the default.
pub(super) fn plain(name: &str, connect_timeout: Duration, protocol: &str) -> Cluster {
    use http_protocol_options::explicit_http_config::ProtocolConfig;
    use http_protocol_options::{ExplicitHttpConfig, UpstreamProtocolOptions};
    const OPTIONS: &str = "upstreams.http.v3.HttpProtocolOptions";

    let timeout = if connect_timeout.is_zero() { CONNECT_TIMEOUT } else { connect_timeout };
    let connect_timeout = Some(envoy::duration(timeout));
    let mut cluster = Cluster { name: name.to_owned(), connect_timeout, ..Default::default() };
    if envoy::is_http2(protocol) {
        let protocol_config = Some(ProtocolConfig::Http2ProtocolOptions(Default::default()));
        let http2 =
            UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig { protocol_config });
        let options =
            HttpProtocolOptions { upstream_protocol_options: Some(http2), ..Default::default() };
        let (key, options) =
            (format!("envoy.extensions.{OPTIONS}"), envoy::extension(OPTIONS, &options));
        cluster.typed_extension_protocol_options.insert(key, options);
    }
    cluster
}

pub(super) fn resource(cluster: &Cluster) -> Resource {
    Resource::new(Kind::Cluster, &cluster.name, cluster, Uses::new())
}

/// The application beside the proxy.
pub(super) fn local(mut cluster: Cluster, host: &str, port: u16) -> Resource {
    let address = match endpoints::ip_address(host) {
        Some(address) => address.to_string(),
        None if host.is_empty() => "127.0.0.1".to_owned(),
        None => {
            resolve_names(&mut cluster);
            host.to_owned()
        }
    };
    at(cluster, envoy::socket(&address, port))
}

pub(super) fn at(mut cluster: Cluster, address: core::Address) -> Resource {
    cluster.load_assignment =
        Some(endpoints::listing(&cluster.name, vec![endpoints::endpoint(address)]));
    resource(&cluster)
}

/// Dials whatever address the application did.
pub(super) fn original_destination(mut cluster: Cluster) -> Resource {
    cluster.cluster_discovery_type =
        Some(ClusterDiscoveryType::Type(DiscoveryType::OriginalDst.into()));
    cluster.lb_policy = LbPolicy::ClusterProvided.into();
    resource(&cluster)
}

/// Calls go to the first member that has a healthy endpoint.
pub(super) fn aggregate(mut cluster: Cluster, members: Vec<String>) -> Resource {
    let uses = members.iter().map(|name| (Kind::Cluster, name.as_str().into())).collect();
    let config = ClusterConfig { clusters: members };
    cluster.cluster_discovery_type =
        Some(ClusterDiscoveryType::ClusterType(cluster::CustomClusterType {
            name: "envoy.clusters.aggregate".to_owned(),
            typed_config: Some(envoy::extension("clusters.aggregate.v3.ClusterConfig", &config)),
        }));
    cluster.lb_policy = LbPolicy::ClusterProvided.into();
    Resource::new(Kind::Cluster, &cluster.name, &cluster, uses)
}

/// Adds the cluster, with `rows` as its endpoints.
pub(super) fn add_discovered(
    context: Context<'_>,
    mut cluster: Cluster,
    rows: Option<&Endpoints>,
    reading: Reading,
    out: &mut Part,
) {
    // Or Envoy would call unhealthy instances once they are more than half.
    let healthy_panic_threshold = Some(Default::default());
    cluster.common_lb_config =
        Some(cluster::CommonLbConfig { healthy_panic_threshold, ..Default::default() });
    let (assignment, lease) = context.shared.assignment(&cluster.name, rows, reading);
    out.leases.push(lease);
    let mut uses = Uses::new();
    match assignment {
        Assignment::Dns(assignment) => {
            resolve_names(&mut cluster);
            cluster.load_assignment = Some((*assignment).clone());
        }
        Assignment::Eds(assignment, left_out) => {
            if left_out > 0 {
                let name = &cluster.name;
                out.invalid(format!("some instances of {name:?} have no IP address and port"));
            }
            cluster.cluster_discovery_type =
                Some(ClusterDiscoveryType::Type(DiscoveryType::Eds.into()));
            let eds_config = Some(envoy::from_ads());
            cluster.eds_cluster_config =
                Some(cluster::EdsClusterConfig { eds_config, ..Default::default() });
            uses.push((Kind::Endpoint, assignment.name.clone()));
            out.add(assignment);
        }
    }
    out.add(
        Resource::new(Kind::Cluster, &cluster.name, &cluster, uses).provisional_if(rows.is_none()),
    );
}

fn resolve_names(cluster: &mut Cluster) {
    cluster.cluster_discovery_type =
        Some(ClusterDiscoveryType::Type(DiscoveryType::StrictDns.into()));
    cluster.dns_lookup_family = cluster::DnsLookupFamily::V4Preferred.into();
}

pub(super) fn balance(cluster: &mut Cluster, balancer: Option<&LoadBalancer>, out: &mut Part) {
    let Some(balancer) = balancer else { return };
    if let Some(cause) = envoy_objection(EnvoyPiece::Balancer(balancer)) {
        return out.invalid(format!("the balancer of {:?} is left out: {cause}", cluster.name));
    }
    let size = |value| (value != 0).then_some(UInt64Value { value });
    let (policy, config) = match balancer.policy {
        BalancerPolicy::Random => (LbPolicy::Random, None),
        BalancerPolicy::Maglev => (LbPolicy::Maglev, None),
        BalancerPolicy::LeastRequest => {
            let choices = balancer.least_request_config.as_ref().filter(|it| it.choice_count != 0);
            let config = choices.map(|it| cluster::LeastRequestLbConfig {
                choice_count: Some(envoy::count(it.choice_count)),
                ..Default::default()
            });
            (LbPolicy::LeastRequest, config.map(LbConfig::LeastRequestLbConfig))
        }
        BalancerPolicy::RingHash => {
            let config = balancer.ring_hash_config.as_ref().map(|it| cluster::RingHashLbConfig {
                minimum_ring_size: size(it.minimum_ring_size),
                maximum_ring_size: size(it.maximum_ring_size),
                ..Default::default()
            });
            (LbPolicy::RingHash, config.map(LbConfig::RingHashLbConfig))
        }
        _ => (LbPolicy::RoundRobin, None),
    };
    (cluster.lb_policy, cluster.lb_config) = (policy.into(), config);
}

/// How much a proxy asks of an upstream, and when it gives up on an instance.
#[derive(Default)]
pub(super) struct Tuning {
    pub(super) limits: UpstreamLimits,
    pub(super) outliers: PassiveHealthCheck,
}

impl Tuning {
    pub(super) fn of(settings: Settings<'_>, out: &mut Part) -> Self {
        let (limits, check) = (settings.block("limits"), settings.block("passive_health_check"));
        let mut tuning = Self::default();
        tuning.limits.max_connections = limits.number("max_connections", out);
        tuning.limits.max_pending_requests = limits.number("max_pending_requests", out);
        tuning.limits.max_concurrent_requests = limits.number("max_concurrent_requests", out);
        let outliers = &mut tuning.outliers;
        outliers.interval = check.duration("interval", out).unwrap_or_default();
        outliers.base_ejection_time = check.duration("base_ejection_time", out).unwrap_or_default();
        outliers.max_failures = check.number("max_failures", out).unwrap_or_default();
        outliers.enforcing_consecutive_5xx = check.percent("enforcing_consecutive_5xx", out);
        outliers.max_ejection_percent = check.percent("max_ejection_percent", out);
        tuning
    }

    pub(super) fn limit(&self, cluster: &mut Cluster) {
        // Zero would refuse every call, and means "unset" wherever else a limit is given.
        let limit = |value: Option<u32>| value.filter(|it| *it > 0).map(envoy::count);
        let thresholds = circuit_breakers::Thresholds {
            max_connections: limit(self.limits.max_connections),
            max_pending_requests: limit(self.limits.max_pending_requests),
            max_requests: limit(self.limits.max_concurrent_requests),
            ..Default::default()
        };
        cluster.circuit_breakers = (thresholds != Default::default())
            .then(|| CircuitBreakers { thresholds: vec![thresholds], ..Default::default() });
    }

    pub(super) fn outlier_detection(&self, is_peer: bool) -> OutlierDetection {
        let check = &self.outliers;
        let time =
            |time: Duration| (!time.is_zero()).then(|| envoy::duration(time.max(LEAST_INTERVAL)));
        OutlierDetection {
            interval: time(check.interval),
            base_ejection_time: time(check.base_ejection_time),
            consecutive_5xx: (check.max_failures > 0).then(|| envoy::count(check.max_failures)),
            enforcing_consecutive_5xx: check.enforcing_consecutive_5xx.map(envoy::count),
            // A peer's few gateways stand for all its instances, so failover needs them all ejected.
            max_ejection_percent: check
                .max_ejection_percent
                .or(is_peer.then_some(100))
                .map(envoy::count),
            ..Default::default()
        }
    }
}
