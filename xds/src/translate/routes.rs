//! Routers and splitters as routes.

use std::collections::BTreeMap;
use std::time::Duration;

use envoy_types::pb::envoy::config::route::v3::query_parameter_matcher::QueryParameterMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_action::{
    self, ClusterSpecifier, hash_policy,
};
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{
    QueryParameterMatcher, RetryPolicy, Route, RouteAction, RouteConfiguration, RouteMatch,
    VirtualHost, WeightedCluster, route, weighted_cluster,
};
use envoy_types::pb::google::protobuf::BoolValue;
use watchpost::chain::{Chain, ChainNode, ChainRoute, NodeKey, TargetId};
use watchpost::config::{
    BalancerPolicy, HashField, HashPolicy, HeaderModifiers, HttpMatch, LoadBalancer,
    RouteDestination,
};
use watchpost::unstable::{EnvoyPiece, envoy_objection};

use super::envoy::{self, core};
use super::matchers;
use super::part::Part;

type Clusters<'a> = BTreeMap<&'a TargetId, String>;

pub(super) fn of_chain(chain: &Chain, clusters: &Clusters<'_>, out: &mut Part) -> Vec<Route> {
    let start = chain.nodes.get(&chain.start_node);
    if let Some(ChainNode::Router(router)) = start {
        return router.routes.iter().filter_map(|it| routed(chain, it, clusters, out)).collect();
    }
    let mut action = action(chain, &chain.start_node, clusters, out);
    if let (Some(ChainNode::Resolver(resolver)), Some(action)) = (start, &mut action) {
        action.timeout = envoy::unless_zero(resolver.request_timeout);
    }
    action.into_iter().map(everything_to).collect()
}

pub(super) fn to_cluster(name: &str) -> RouteAction {
    let cluster_specifier = Some(ClusterSpecifier::Cluster(name.to_owned()));
    RouteAction { cluster_specifier, ..Default::default() }
}

pub(super) fn everything_to(action: RouteAction) -> Route {
    matching(&HttpMatch::new(), action)
}

pub(super) fn matching(http: &HttpMatch, action: RouteAction) -> Route {
    let path = match (&*http.path_exact, &*http.path_prefix, &*http.path_regex) {
        ("", "", "") => PathSpecifier::Prefix("/".to_owned()),
        ("", "", regex) => PathSpecifier::SafeRegex(matchers::regex(regex)),
        ("", prefix, _) => PathSpecifier::Prefix(prefix.to_owned()),
        (exact, ..) => PathSpecifier::Path(exact.to_owned()),
    };
    let query_parameters = http.query_param.iter().map(|it| {
        use QueryParameterMatchSpecifier::{PresentMatch, StringMatch};
        let test = matchers::first_of(&it.exact, "", "", &it.regex)
            .map_or(PresentMatch(true), StringMatch);
        QueryParameterMatcher { name: it.name.clone(), query_parameter_match_specifier: Some(test) }
    });
    let test = RouteMatch {
        path_specifier: Some(path),
        headers: matchers::headers(&http.header, &http.methods),
        query_parameters: query_parameters.collect(),
        ..Default::default()
    };
    Route { r#match: Some(test), action: Some(route::Action::Route(action)), ..Default::default() }
}

pub(super) fn for_any_host(name: &str, routes: Vec<Route>) -> RouteConfiguration {
    let domains = vec!["*".to_owned()];
    table(name, vec![VirtualHost { name: name.to_owned(), domains, routes, ..Default::default() }])
}

pub(super) fn table(name: &str, virtual_hosts: Vec<VirtualHost>) -> RouteConfiguration {
    // A cluster that is being replaced may be warming, which is no reason to reject a listener.
    let validate_clusters = Some(BoolValue { value: false });
    RouteConfiguration {
        name: name.to_owned(),
        virtual_hosts,
        validate_clusters,
        ..Default::default()
    }
}

/// The headers to add, and those to remove.
pub(super) fn edits(
    edits: Option<&HeaderModifiers>,
    out: &mut Part,
) -> (Vec<core::HeaderValueOption>, Vec<String>) {
    use core::header_value_option::HeaderAppendAction::{
        AppendIfExistsOrAdd, OverwriteIfExistsOrAdd,
    };
    let Some(edits) = edits else { return Default::default() };
    if let Some(cause) = envoy_objection(EnvoyPiece::Edits(edits)) {
        out.invalid(format!("some edits of headers are left out: {cause}"));
        return Default::default();
    }
    let lists = [(&edits.add, AppendIfExistsOrAdd), (&edits.set, OverwriteIfExistsOrAdd)];
    let added = lists.into_iter().flat_map(|(headers, action)| {
        headers.iter().map(move |(key, value)| core::HeaderValueOption {
            header: Some(core::HeaderValue {
                key: key.clone(),
                value: value.clone(),
                ..Default::default()
            }),
            append_action: action.into(),
            keep_empty_value: value.is_empty(),
            ..Default::default()
        })
    });
    (added.collect(), edits.remove.clone())
}

fn routed(
    chain: &Chain,
    from: &ChainRoute,
    clusters: &Clusters<'_>,
    out: &mut Part,
) -> Option<Route> {
    if let Some(cause) = envoy_objection(EnvoyPiece::Route(&from.definition)) {
        out.invalid(format!("a route of {:?} is left out: {cause}", chain.service_name));
        return None;
    }
    let (anything, unset) = (HttpMatch::new(), RouteDestination::default());
    let http = from.definition.matcher.as_ref().and_then(|it| it.http.as_ref());
    let to = from.definition.destination.as_ref().unwrap_or(&unset);
    let action = RouteAction {
        prefix_rewrite: to.prefix_rewrite.clone(),
        timeout: envoy::unless_zero(to.request_timeout),
        idle_timeout: envoy::unless_zero(to.idle_timeout),
        retry_policy: retries(to),
        ..action(chain, &from.next_node, clusters, out)?
    };
    let mut route = matching(http.unwrap_or(&anything), action);
    (route.request_headers_to_add, route.request_headers_to_remove) =
        edits(to.request_headers.as_ref(), out);
    (route.response_headers_to_add, route.response_headers_to_remove) =
        edits(to.response_headers.as_ref(), out);
    Some(route)
}

fn retries(to: &RouteDestination) -> Option<RetryPolicy> {
    let mut conditions = Vec::from_iter(to.retry_on.iter().map(String::as_str));
    let implied = [
        ("connect-failure", to.retry_on_connect_failure),
        ("retriable-status-codes", !to.retry_on_status_codes.is_empty()),
    ];
    for (condition, is_asked_for) in implied {
        if is_asked_for && !conditions.contains(&condition) {
            conditions.push(condition);
        }
    }
    (!conditions.is_empty() || to.num_retries > 0).then(|| RetryPolicy {
        retry_on: conditions.join(","),
        num_retries: (to.num_retries > 0).then(|| envoy::count(to.num_retries)),
        retriable_status_codes: to.retry_on_status_codes.clone(),
        ..Default::default()
    })
}

fn action(
    chain: &Chain,
    node: &NodeKey,
    clusters: &Clusters<'_>,
    out: &mut Part,
) -> Option<RouteAction> {
    let (action, balancer) = match chain.nodes.get(node)? {
        ChainNode::Resolver(it) => (to_cluster(clusters.get(&it.target)?), &it.load_balancer),
        ChainNode::Splitter(splitter) => {
            let legs = splitter.splits.iter().filter_map(|split| {
                let ChainNode::Resolver(resolver) = chain.nodes.get(&split.next_node)? else {
                    return None;
                };
                let mut leg = weighted_cluster::ClusterWeight {
                    name: clusters.get(&resolver.target)?.clone(),
                    weight: Some(envoy::count(split.weight.hundredths())),
                    ..Default::default()
                };
                (leg.request_headers_to_add, leg.request_headers_to_remove) =
                    edits(split.definition.request_headers.as_ref(), out);
                (leg.response_headers_to_add, leg.response_headers_to_remove) =
                    edits(split.definition.response_headers.as_ref(), out);
                Some(leg)
            });
            let legs = WeightedCluster { clusters: legs.collect(), ..Default::default() };
            let cluster_specifier = Some(ClusterSpecifier::WeightedClusters(legs));
            (RouteAction { cluster_specifier, ..Default::default() }, &splitter.load_balancer)
        }
        _ => return None,
    };
    let hashing = balancer.iter().filter(|it| hashes(it)).flat_map(|it| &it.hash_policies);
    Some(RouteAction { hash_policy: hashing.filter_map(hash_policy).collect(), ..action })
}

fn hashes(balancer: &LoadBalancer) -> bool {
    matches!(balancer.policy, BalancerPolicy::RingHash | BalancerPolicy::Maglev)
        && envoy_objection(EnvoyPiece::Balancer(balancer)).is_none()
}

fn hash_policy(policy: &HashPolicy) -> Option<route_action::HashPolicy> {
    use hash_policy::PolicySpecifier as By;
    let name = policy.field_value.clone();
    let by = match policy.field {
        _ if policy.source_ip => {
            By::ConnectionProperties(hash_policy::ConnectionProperties { source_ip: true })
        }
        HashField::Header => {
            By::Header(hash_policy::Header { header_name: name, ..Default::default() })
        }
        HashField::QueryParameter => By::QueryParameter(hash_policy::QueryParameter { name }),
        HashField::Cookie => {
            let config = policy.cookie_config.clone().unwrap_or_default();
            let session = config.session.then(|| envoy::duration(Duration::ZERO));
            let ttl = session.or(envoy::unless_zero(config.ttl));
            By::Cookie(hash_policy::Cookie { name, ttl, path: config.path, ..Default::default() })
        }
        _ => return None,
    };
    Some(route_action::HashPolicy { terminal: policy.terminal, policy_specifier: Some(by) })
}
