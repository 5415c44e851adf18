//! The rules of `service-resolver`.

use super::{
    ITSELF, Rules, Verdict, duration, each, each_pair, ensure, expect, inside, is_label, required,
    unset,
};
use crate::model::config::EntryFault::{Excludes, Needs, Required, UnknownSubset};
use crate::model::config::{
    BalancerPolicy, Failover, HashField, HashPolicy, LoadBalancer, Redirect, ServiceResolver,
};
use crate::model::json::is_default;
use crate::model::{WILDCARD, clip, same_name};

impl Rules for ServiceResolver {
    fn name(&self) -> &str {
        &self.name
    }

    fn check(&self) -> Verdict {
        required("Name", &self.name)?;
        each_pair("Subsets", &self.subsets, |name, _| {
            let is_valid = is_label(name, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
            let rule = "a subset name: 1 to 63 of a-z, 0-9 and -, with no - at either end";
            expect(is_valid, ITSELF, rule, name)
        })?;
        self.check_subset("DefaultSubset", "", &self.default_subset)?;
        inside("Redirect", &self.redirect, |redirect| self.check_redirect(redirect))?;
        each_pair("Failover", &self.failover, |subset, failover| {
            let is_known = subset == WILDCARD || self.subsets.contains_key(subset);
            ensure(is_known, ITSELF, UnknownSubset(clip(subset)))?;
            self.check_failover(failover)
        })?;
        duration("ConnectTimeout", self.connect_timeout)?;
        duration("RequestTimeout", self.request_timeout)?;
        inside("LoadBalancer", &self.load_balancer, load_balancer)
    }
}

impl ServiceResolver {
    /// Only this service's subsets are known here. Those of others are checked with the graph.
    fn check_subset(&self, field: &str, service: &str, subset: &str) -> Verdict {
        let is_own = service.is_empty() || same_name(service, &self.name);
        let is_known = subset.is_empty() || self.subsets.contains_key(subset);
        ensure(!is_own || is_known, field, UnknownSubset(clip(subset)))
    }

    fn check_redirect(&self, to: &Redirect) -> Verdict {
        ensure(self.failover.is_empty(), ITSELF, Excludes("Failover"))?;
        ensure(!is_default(to), ITSELF, Required)?;
        peer_alone(&to.peer, &to.service_subset, &to.datacenter)?;
        if to.service.is_empty() {
            let fields =
                [("ServiceSubset", !to.service_subset.is_empty()), ("Peer", !to.peer.is_empty())];
            unset(fields, Needs("Service"))?;
        }
        self.check_subset("ServiceSubset", &to.service, &to.service_subset)
    }

    fn check_failover(&self, to: &Failover) -> Verdict {
        ensure(!is_default(to), ITSELF, Required)?;
        if !to.targets.is_empty() {
            let fields = [
                ("Datacenters", !to.datacenters.is_empty()),
                ("Service", !to.service.is_empty()),
                ("ServiceSubset", !to.service_subset.is_empty()),
            ];
            unset(fields, Excludes("Targets"))?;
        }
        self.check_subset("ServiceSubset", &to.service, &to.service_subset)?;
        each("Datacenters", &to.datacenters, |datacenter| required(ITSELF, datacenter))?;
        each("Targets", &to.targets, |target| {
            peer_alone(&target.peer, &target.service_subset, &target.datacenter)?;
            self.check_subset("ServiceSubset", &target.service, &target.service_subset)
        })
    }
}

/// A peer's subsets and datacenters are its own affair.
fn peer_alone(peer: &str, subset: &str, datacenter: &str) -> Verdict {
    if peer.is_empty() {
        return Ok(());
    }
    let fields = [("ServiceSubset", !subset.is_empty()), ("Datacenter", !datacenter.is_empty())];
    unset(fields, Excludes("Peer"))
}

fn load_balancer(balancer: &LoadBalancer) -> Verdict {
    let fits = balancer.ring_hash_config.is_none() || balancer.policy == BalancerPolicy::RingHash;
    ensure(fits, "RingHashConfig", Needs("the Policy \"ring_hash\""))?;
    let fits =
        balancer.least_request_config.is_none() || balancer.policy == BalancerPolicy::LeastRequest;
    ensure(fits, "LeastRequestConfig", Needs("the Policy \"least_request\""))?;
    let fits = balancer.hash_policies.is_empty() || balancer.is_hash_based();
    ensure(fits, "HashPolicies", Needs("a hash-based Policy: \"ring_hash\" or \"maglev\""))?;
    each("HashPolicies", &balancer.hash_policies, hash_policy)
}

fn hash_policy(policy: &HashPolicy) -> Verdict {
    let (has_field, has_value) = (policy.field != HashField::Unset, !policy.field_value.is_empty());
    if policy.source_ip {
        unset([("Field", has_field), ("FieldValue", has_value)], Excludes("SourceIP"))?;
    } else {
        ensure(has_field || has_value, ITSELF, Needs("SourceIP, or Field and FieldValue"))?;
        ensure(has_value, "Field", Needs("FieldValue"))?;
        ensure(has_field, "FieldValue", Needs("Field"))?;
    }
    inside("CookieConfig", &policy.cookie_config, |cookie| {
        ensure(policy.field == HashField::Cookie, ITSELF, Needs("the Field \"cookie\""))?;
        ensure(!cookie.session || cookie.ttl.is_zero(), "TTL", Excludes("Session"))?;
        duration("TTL", cookie.ttl)
    })
}
