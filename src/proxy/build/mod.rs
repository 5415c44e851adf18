//! Makes a snapshot from a registration and the inputs that it leads to.
//!
//! Each part is made from nothing and asks for all that it needs, so a snapshot depends on the
//! present state alone, and what is no longer asked for is no longer watched.

mod connect;
mod ingress;
mod overrides;
mod passthrough;
#[cfg(test)]
mod tests;
mod upstream;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::inputs::queries::{Caller, Gateways, LeafFor, MeshSettings, Roots};
use super::inputs::{Inputs, Query};
use super::merge::identity;
use super::{Fault, ManagerOptions, ProxyError, ProxyId, ProxySnapshot, UpstreamState};
use crate::acl::{AclError, Authorizer, Permissions};
use crate::catalog::CatalogView;
use crate::certificates::{Leaf, LeafRequest};
use crate::model::{Access, Resource, SecretHash, Service, ServiceKind, clip};

/// What a proxy was registered with.
#[derive(Clone, PartialEq)]
pub(super) struct Claim {
    pub(super) service: Arc<Service>,
    pub(super) token: Option<SecretHash>,
}

pub(super) enum Built {
    Ready(Arc<ProxySnapshot>),
    /// Certificates are awaited. If their source has failed, this says why.
    Pending(Option<Fault>),
}

impl Claim {
    pub(super) fn check(&self, view: CatalogView<'_, '_>) -> Result<(), ProxyError> {
        self.check_for(&Permissions::resolve(view, self.token)?.value)
    }

    /// A snapshot holds the service's private key, so reading is not enough.
    fn check_for(&self, caller: &Permissions) -> Result<(), ProxyError> {
        let id = || clip(&self.service.id);
        if caller.access(Resource::Service(identity(&self.service))) < Access::Write {
            let resource = format!("the service that {:?} stands for", id());
            return Err(AclError::Denied { needed: Access::Write, resource }.into());
        }
        if self.service.kind.is_proxy() { Ok(()) } else { Err(ProxyError::NotAProxy(id())) }
    }
}

pub(super) fn build(
    id: &ProxyId,
    claim: &Claim,
    options: &ManagerOptions,
    inputs: &mut impl Inputs,
) -> Result<Built, ProxyError> {
    let caller = inputs.read(Caller(claim.token)).value.ok_or(ProxyError::Shutdown)??;
    claim.check_for(&caller)?;
    let roots = inputs.read(Roots());
    let Some(known_roots) = roots.value else { return Ok(Built::Pending(roots.fault)) };
    let (mesh, intention_default_allow) = inputs.read(MeshSettings()).value.unwrap_or_default();
    let mut snapshot = ProxySnapshot {
        id: id.clone(),
        service: Arc::clone(&claim.service),
        datacenter: options.datacenter.clone(),
        roots: Arc::clone(&known_roots),
        leaf: None,
        mesh,
        intention_default_allow,
        intentions: Arc::default(),
        inbound_trust_bundles: Vec::new(),
        exposed_checks: Vec::new(),
        upstreams: Vec::new(),
        local_gateways: None,
        ingress: None,
        faults: Vec::new(),
    };
    let mut pass = Pass {
        inputs,
        options,
        caller,
        trust_domain: &known_roots.trust_domain,
        faults: Vec::from_iter(roots.fault),
        wants_local_gateways: false,
        chain_bytes: 0,
    };
    let needs_leaf = pass.fill(&mut snapshot);
    if needs_leaf && snapshot.leaf.is_none() {
        let is_failure = |fault: &Fault| matches!(fault, Fault::Unavailable(_));
        return Ok(Built::Pending(snapshot.faults.into_iter().rfind(is_failure)));
    }
    Ok(Built::Ready(Arc::new(snapshot)))
}

/// What [`build`] would give, when only the inputs of some upstreams have changed since `old`.
/// `None` if one has another chain, which can bear on the rest.
pub(super) fn rebuild_upstreams(
    old: &ProxySnapshot,
    outdated: &BTreeSet<usize>,
    token: Option<SecretHash>,
    options: &ManagerOptions,
    inputs: &mut impl Inputs,
) -> Option<ProxySnapshot> {
    let caller = inputs.read(Caller(token)).value?.ok()?;
    let (trust_domain, faults) = (&*old.roots.trust_domain, Vec::new());
    let mut pass = Pass {
        inputs,
        options,
        caller,
        trust_domain,
        faults,
        wants_local_gateways: false,
        chain_bytes: 0,
    };
    let (mut snapshot, transparent) = (old.clone(), connect::is_transparent(&old.service));
    for &position in outdated {
        let UpstreamState { ref config, explicit, implicit, ref chain, .. } =
            *old.upstreams[position];
        let wanted = upstream::Wanted { config: config.clone(), explicit, implicit };
        let new = pass.upstream(position, wanted, transparent);
        snapshot.upstreams[position] = Some(new).filter(|new| new.chain == *chain)?;
    }
    if transparent {
        passthrough::assign(&mut snapshot.upstreams, &options.datacenter);
    }
    Some(snapshot)
}

struct Pass<'a, I> {
    inputs: &'a mut I,
    options: &'a ManagerOptions,
    caller: Permissions,
    trust_domain: &'a str,
    /// Those of the part that is being made.
    faults: Vec<Fault>,
    wants_local_gateways: bool,
    /// Of the upstreams so far, as JSON.
    chain_bytes: usize,
}

impl<I: Inputs> Pass<'_, I> {
    /// Returns whether the snapshot is of no use without a leaf.
    fn fill(&mut self, snapshot: &mut ProxySnapshot) -> bool {
        match snapshot.service.kind {
            ServiceKind::ConnectProxy => self.fill_connect_proxy(snapshot),
            ServiceKind::IngressGateway => self.fill_ingress_gateway(snapshot),
            kind => self.note(Fault::Unsupported(format!("the routes of a {kind}"))),
        }
        if self.wants_local_gateways {
            snapshot.local_gateways = self.endpoints(Gateways(None));
        }
        snapshot.faults = std::mem::take(&mut self.faults);
        snapshot.service.kind == ServiceKind::ConnectProxy || !snapshot.upstreams.is_empty()
    }

    fn read<Q: Query>(&mut self, query: Q) -> Option<Q::Value> {
        let reading = self.inputs.read(query);
        reading.fault.into_iter().for_each(|fault| self.note(fault));
        reading.value
    }

    fn note(&mut self, fault: Fault) {
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    fn leaf(&mut self, service: &Service, dns_names: Vec<String>) -> Option<Arc<Leaf>> {
        let request = LeafRequest::new(identity(service), &self.options.datacenter);
        self.read(LeafFor(request.with_dns_names(dns_names)))
    }

    fn may_read(&self, service: &str) -> bool {
        crate::acl::may_read(&self.caller, None, Some(service))
    }
}
