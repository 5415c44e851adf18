//! Resolvers, which choose the instances that answer for a service.

use std::collections::BTreeMap;
use std::time::Duration;

use super::checked::{default_scope, unsupported};
use super::kind::entry;
use crate::model::InvalidRecord;
use crate::model::json::{keywords, record};

entry! {
    /// Which instances answer for a service.
    pub struct ServiceResolver {
        /// The service.
        "Name" (always) name: String,
        /// The subset for callers that name none; empty for all instances.
        "DefaultSubset" default_subset: String => with_default_subset,
        /// Groups of instances, each named by a lower-case DNS label.
        "Subsets" subsets: BTreeMap<String, Subset> => with_subset,
        /// What answers instead. This excludes `failover`.
        "Redirect" redirect: Option<Redirect> => with_redirect,
        /// What answers when no instance is healthy, by subset, or under `*` for any.
        "Failover" failover: BTreeMap<String, Failover> => with_failover,
        /// How long to wait for a connection.
        "ConnectTimeout" connect_timeout: Duration => with_connect_timeout,
        /// How long to wait for a response.
        "RequestTimeout" request_timeout: Duration => with_request_timeout,
        /// How an instance is picked.
        "LoadBalancer" load_balancer: Option<LoadBalancer> => with_load_balancer,
    }
    new(name: impl Into<String>);
    reads {
        "PrioritizeByLocality": unsupported,
    }
}

record! {
    /// Some of a service's instances.
    pub struct Subset (strict) {
        /// A [filter](crate::filter::Filter) on their health rows; empty for all.
        "Filter" filter: String,
        /// Whether instances with a warning are left out, as critical ones always are.
        "OnlyPassing" only_passing: bool => with_only_passing,
    }
    new(filter: impl Into<String>);
}

record! {
    /// What answers in place of a service. At least one field is set.
    pub struct Redirect (strict) {
        /// The service; empty for the same.
        "Service" service: String => with_service,
        /// One of its subsets. This needs `service`.
        "ServiceSubset" service_subset: String => with_service_subset,
        /// The datacenter; empty for the same.
        "Datacenter" datacenter: String => with_datacenter,
        /// The peer. This needs `service`, and excludes a subset and a datacenter.
        "Peer" peer: String => with_peer,
    }
    new();
    reads {
        "Namespace": default_scope,
        "Partition": default_scope,
        "SamenessGroup": unsupported,
    }
}

record! {
    /// What answers when no instance is healthy. At least one field is set.
    pub struct Failover (strict) {
        /// The service; empty for the same.
        "Service" service: String => with_service,
        /// One of its subsets.
        "ServiceSubset" service_subset: String => with_service_subset,
        /// The datacenters to try, in order.
        "Datacenters" datacenters: Vec<String> => with_datacenters,
        /// The targets to try, in order. This excludes the other fields.
        "Targets" targets: Vec<FailoverTarget> => with_target,
    }
    new();
    reads {
        "Namespace": default_scope,
        "Partition": default_scope,
        "SamenessGroup": unsupported,
        "Policy": unsupported,
    }
}

record! {
    /// One place to fail over to.
    pub struct FailoverTarget (strict) {
        /// The service; empty for the same.
        "Service" service: String => with_service,
        /// One of its subsets.
        "ServiceSubset" service_subset: String => with_service_subset,
        /// The datacenter; empty for the same.
        "Datacenter" datacenter: String => with_datacenter,
        /// The peer. This excludes a subset and a datacenter.
        "Peer" peer: String => with_peer,
    }
    new();
    reads {
        "Namespace": default_scope,
        "Partition": default_scope,
        "SamenessGroup": unsupported,
    }
}

record! {
    /// How a proxy picks an instance.
    pub struct LoadBalancer (strict) {
        /// The method.
        "Policy" policy: BalancerPolicy,
        /// Settings for [`BalancerPolicy::RingHash`] alone.
        "RingHashConfig" ring_hash_config: Option<RingHashConfig> => with_ring_hash_config,
        /// Settings for [`BalancerPolicy::LeastRequest`] alone.
        "LeastRequestConfig" least_request_config: Option<LeastRequestConfig>
            => with_least_request_config,
        /// What is hashed, for a hash-based method alone.
        "HashPolicies" hash_policies: Vec<HashPolicy> => with_hash_policy,
    }
    new(policy: BalancerPolicy);
}

impl LoadBalancer {
    /// Whether a hash of the request picks the instance.
    pub(crate) fn is_hash_based(&self) -> bool {
        matches!(self.policy, BalancerPolicy::RingHash | BalancerPolicy::Maglev)
    }
}

keywords! {
    /// A method of picking an instance.
    #[derive(Default)]
    pub enum BalancerPolicy as "load balancer policy" {
        /// Left to the proxy, and spelled as the empty string.
        #[default]
        Unset = "",
        /// Any one.
        Random = "random",
        /// Each in turn.
        RoundRobin = "round_robin",
        /// The least busy of a few.
        LeastRequest = "least_request",
        /// By hash, on a ring.
        RingHash = "ring_hash",
        /// By hash, in a Maglev table.
        Maglev = "maglev",
    }
}

record! {
    /// The size of a hash ring.
    pub struct RingHashConfig (strict) {
        /// The fewest entries.
        "MinimumRingSize" minimum_ring_size: u64,
        /// The most entries.
        "MaximumRingSize" maximum_ring_size: u64,
    }
    new(minimum_ring_size: u64, maximum_ring_size: u64);
}

record! {
    /// How the least busy instance is found.
    pub struct LeastRequestConfig (strict) {
        /// How many instances are compared.
        "ChoiceCount" choice_count: u32,
    }
    new(choice_count: u32);
}

record! {
    /// One input of a request's hash: the caller's address, or else a field and its name.
    pub struct HashPolicy (strict) {
        /// The part of the request.
        "Field" field: HashField => with_field,
        /// The name of the header, cookie or parameter.
        "FieldValue" field_value: String => with_field_value,
        /// The cookie to set when it is missing, for [`HashField::Cookie`] alone.
        "CookieConfig" cookie_config: Option<CookieConfig> => with_cookie_config,
        /// Whether the caller's address is hashed.
        "SourceIP" source_ip: bool => with_source_ip,
        /// Whether later policies are skipped once this one gives a hash.
        "Terminal" terminal: bool => with_terminal,
    }
    new();
}

keywords! {
    /// A part of a request that can be hashed.
    #[derive(Default)]
    pub enum HashField as "hash policy field" {
        /// None, and spelled as the empty string.
        #[default]
        Unset = "",
        /// A header.
        Header = "header",
        /// A cookie.
        Cookie = "cookie",
        /// A query parameter.
        QueryParameter = "query_parameter",
    }
}

record! {
    /// A cookie that a proxy sets, to keep a caller on one instance.
    pub struct CookieConfig (strict) {
        /// Whether it has no expiry. This excludes `ttl`.
        "Session" session: bool => with_session,
        /// How long it lasts.
        "TTL" (nanos) ttl: Duration => with_ttl,
        /// The path that it applies to.
        "Path" path: String => with_path,
    }
    new();
}
