//! Resolvers: redirects, subsets, failover, and the settings of the targets that they end at.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::compiler::Compiler;
use super::entries::given_or;
use super::{ChainError, ChainLimit, ChainNode, NodeKey, ResolverNode, Target, TargetId};
use crate::model::config::{Failover, ServiceDefaults, ServiceResolver, Subset};
use crate::model::{
    MeshGateway, MeshGatewayMode, TransparentProxy, WILDCARD, clip, folded, same_name,
};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a redirect or a failover points. An empty part keeps the current target's.
#[derive(Clone, Copy, Default)]
struct Rewrite<'a> {
    service: &'a str,
    subset: &'a str,
    datacenter: &'a str,
    peer: &'a str,
}

impl Compiler<'_> {
    pub(super) fn add_resolver(&mut self, start: TargetId) -> Result<NodeKey, ChainError> {
        let (target, resolver) = self.follow(start)?;
        let key = NodeKey::Resolver(target.clone());
        if self.nodes.contains_key(&key) {
            return Ok(key);
        }
        self.add_target(&target, &resolver)?;
        let node = ResolverNode {
            default: sets_nothing(&resolver),
            connect_timeout: self.connect_timeout(&resolver),
            request_timeout: resolver.request_timeout,
            failover: self.add_failover(&target, &resolver)?,
            load_balancer: resolver.load_balancer.clone(),
            target,
        };
        self.nodes.insert(key.clone(), ChainNode::Resolver(node));
        Ok(key)
    }

    /// Applies redirects and default subsets until the target is final, and gives its resolver.
    fn follow(
        &mut self,
        mut target: TargetId,
    ) -> Result<(TargetId, Arc<ServiceResolver>), ChainError> {
        let mut path = Vec::new();
        let mut redirects = 0;
        loop {
            let resolver = self.entries.get::<ServiceResolver>(&target.service).unwrap_or_default();
            if target.is_imported() {
                return Ok((target, resolver));
            }
            self.check_protocol(&target.service)?;
            let earlier = path.iter().position(|step| *step == target);
            path.push(target.clone());
            if let Some(first) = earlier {
                return Err(ChainError::RedirectLoop(path.split_off(first)));
            }

            if let Some(next) = self.redirected(&target, &resolver) {
                redirects += 1;
                self.budget.check(ChainLimit::Redirects, redirects)?;
                target = next;
            } else if target.subset.is_empty() && !resolver.default_subset.is_empty() {
                target.subset = folded(&resolver.default_subset);
            } else {
                return Ok((target, resolver));
            }
        }
    }

    /// Where the resolver's redirect leads, if that is anywhere else.
    fn redirected(&mut self, from: &TargetId, resolver: &ServiceResolver) -> Option<TargetId> {
        let to = resolver.redirect.as_ref()?;
        let rewrite = Rewrite {
            service: &to.service,
            subset: &to.service_subset,
            datacenter: &to.datacenter,
            peer: &to.peer,
        };
        Some(self.rewrite(from, rewrite)).filter(|next| next != from)
    }

    fn rewrite(&mut self, from: &TargetId, to: Rewrite<'_>) -> TargetId {
        let service = self.services.of(given_or(to.service, &from.service));
        if !to.peer.is_empty() {
            return TargetId::imported(service, self.peers.of(to.peer));
        }
        let kept_subset = if service == from.service { from.subset.as_str() } else { "" };
        TargetId::new(service, self.datacenters.of(given_or(to.datacenter, &from.datacenter)))
            .with_subset(folded(given_or(to.subset, kept_subset)))
    }

    /// The failover targets' own failover is ignored, so two services may fail over to each other.
    fn add_failover(
        &mut self,
        from: &TargetId,
        resolver: &ServiceResolver,
    ) -> Result<Vec<TargetId>, ChainError> {
        if from.is_imported() {
            return Ok(Vec::new());
        }
        let sections = &resolver.failover;
        let section = by_subset(sections, &from.subset).or_else(|| sections.get(WILDCARD));
        let Some(section) = section else { return Ok(Vec::new()) };
        let mut targets = Vec::new();
        for rewrite in candidates(section) {
            let candidate = self.rewrite(from, rewrite);
            if candidate != *from {
                self.budget.spend(ChainLimit::Failovers, 1)?;
                let (target, resolver) = self.follow(candidate)?;
                self.add_target(&target, &resolver)?;
                targets.push(target);
            }
        }
        Ok(targets)
    }

    fn add_target(&mut self, id: &TargetId, resolver: &ServiceResolver) -> Result<(), ChainError> {
        if self.targets.contains_key(id) {
            return Ok(());
        }
        let subset = subset_of(id, resolver)?;
        let own = self.entries.get::<ServiceDefaults>(&id.service).unwrap_or_default();
        let global = self.entries.proxy_defaults().unwrap_or_default();
        let external = !id.is_imported() && !own.external_sni.is_empty();
        let mode = if external {
            check_external(id, resolver)?;
            MeshGatewayMode::Unset
        } else {
            self.gateway_mode(own.mesh_gateway.mode, global.mesh_gateway.mode)
        };
        let direct =
            own.transparent_proxy.dialed_directly || global.transparent_proxy.dialed_directly;
        let trust_domain = &self.request.trust_domain;
        let name = if id.is_imported() { String::new() } else { id.server_name(trust_domain) };
        let target = Target {
            id: id.clone(),
            subset,
            mesh_gateway: MeshGateway::new(mode),
            transparent_proxy: TransparentProxy::new().with_dialed_directly(direct),
            connect_timeout: self.connect_timeout(resolver),
            external,
            sni: if external { own.external_sni.clone() } else { name.clone() },
            name,
        };
        self.targets.insert(id.clone(), target);
        Ok(())
    }

    fn connect_timeout(&mut self, resolver: &ServiceResolver) -> Duration {
        let configured = set_or(resolver.connect_timeout, DEFAULT_CONNECT_TIMEOUT);
        let noted = &mut self.customization.connect_timeout;
        overridden(configured, self.request.connect_timeout, noted)
    }

    fn gateway_mode(&mut self, own: MeshGatewayMode, global: MeshGatewayMode) -> MeshGatewayMode {
        let noted = &mut self.customization.mesh_gateway;
        overridden(set_or(own, global), self.request.mesh_gateway, noted)
    }
}

fn set_or<T: Default + PartialEq>(value: T, otherwise: T) -> T {
    if value == T::default() { otherwise } else { value }
}

/// Applies an override, and notes it if it makes a difference.
fn overridden<T: Copy + Default + PartialEq>(configured: T, wanted: T, noted: &mut T) -> T {
    let value = set_or(wanted, configured);
    if value != configured {
        *noted = value;
    }
    value
}

fn candidates(section: &Failover) -> Vec<Rewrite<'_>> {
    let whole = Rewrite {
        service: &section.service,
        subset: &section.service_subset,
        ..Rewrite::default()
    };
    if !section.datacenters.is_empty() {
        section.datacenters.iter().map(|datacenter| Rewrite { datacenter, ..whole }).collect()
    } else if !section.targets.is_empty() {
        let rewrites = section.targets.iter().map(|to| Rewrite {
            service: &to.service,
            subset: &to.service_subset,
            datacenter: &to.datacenter,
            peer: &to.peer,
        });
        rewrites.collect()
    } else {
        vec![whole]
    }
}

/// Looks up a folded subset name. Only an unvalidated entry has keys in another case.
fn by_subset<'a, T>(map: &'a BTreeMap<String, T>, subset: &str) -> Option<&'a T> {
    if subset.is_empty() {
        return None;
    }
    let in_any_case = || map.iter().find_map(|(key, it)| same_name(key, subset).then_some(it));
    map.get(subset).or_else(in_any_case)
}

fn subset_of(id: &TargetId, resolver: &ServiceResolver) -> Result<Subset, ChainError> {
    match by_subset(&resolver.subsets, &id.subset) {
        Some(subset) => Ok(subset.clone()),
        None if id.subset.is_empty() => Ok(Subset::default()),
        None => {
            Err(ChainError::UnknownSubset { service: clip(&id.service), subset: clip(&id.subset) })
        }
    }
}

fn check_external(id: &TargetId, resolver: &ServiceResolver) -> Result<(), ChainError> {
    let setting = if resolver.redirect.is_some() {
        "redirects"
    } else if !resolver.subsets.is_empty() {
        "subsets"
    } else if !resolver.failover.is_empty() {
        "failover"
    } else {
        return Ok(());
    };
    Err(ChainError::ExternalSni { service: clip(&id.service), setting })
}

fn sets_nothing(resolver: &ServiceResolver) -> bool {
    resolver.default_subset.is_empty()
        && resolver.subsets.is_empty()
        && resolver.redirect.is_none()
        && resolver.failover.is_empty()
        && resolver.connect_timeout.is_zero()
        && resolver.request_timeout.is_zero()
        && resolver.load_balancer.is_none()
}
