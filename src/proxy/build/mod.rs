//! Makes a snapshot from a registration and the inputs that it leads to.
//!
//! Each part is made from nothing and asks for all that it needs, so a snapshot depends on the
//! present state alone, and what is no longer asked for is no longer watched.

mod connect;
mod ingress;
mod mesh_gateway;
mod overrides;
mod pass;
mod passthrough;
#[cfg(test)]
mod tests;
mod upstream;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::pass::Pass;
use super::inputs::Inputs;
use super::inputs::queries::{Caller, Gateways, MeshSettings, Roots, RootsOf};
use super::merge::identity;
use super::{Fault, ManagerOptions, ProxyError, ProxyId, ProxySnapshot, UpstreamState};
use crate::acl::{AclError, Authorizer, Permissions};
use crate::catalog::CatalogView;
use crate::model::{
    Access, CaRoots, Resource, SecretHash, Service, ServiceKind, clip, folded, same_name,
};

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
    let caller = caller(inputs, claim.token)?;
    claim.check_for(&caller)?;
    let roots = inputs.read(Roots());
    let Some(known_roots) = roots.value else { return Ok(Built::Pending(roots.fault)) };
    let (mesh, intention_default_allow) = inputs.read(MeshSettings()).value.unwrap_or_default();
    let mut snapshot = ProxySnapshot {
        id: id.clone(),
        service: Arc::clone(&claim.service),
        datacenter: options.datacenter.clone(),
        roots: Arc::clone(&known_roots),
        datacenter_roots: datacenter_roots(options, inputs),
        leaf: None,
        mesh,
        intention_default_allow,
        intentions: Arc::default(),
        inbound_trust_bundles: Vec::new(),
        exposed_checks: Vec::new(),
        upstreams: Vec::new(),
        local_gateways: None,
        ingress: None,
        mesh_gateway: None,
        faults: Vec::new(),
    };
    let mut pass = Pass::new(inputs, options, caller, &known_roots.trust_domain);
    pass.faults.extend(roots.fault);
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
    let caller = caller(inputs, token).ok()?;
    let mut pass = Pass::new(inputs, options, caller, &old.roots.trust_domain);
    let (mut snapshot, transparent) = (old.clone(), connect::is_transparent(&old.service));
    for &position in outdated {
        let UpstreamState { ref config, explicit, implicit, ref chain, .. } =
            *old.upstreams[position];
        let wanted = upstream::Wanted { config: config.clone(), explicit, implicit };
        let new = pass.upstream(position, wanted, transparent);
        if new.chain != *chain {
            return None;
        }
        snapshot.upstreams[position] = new;
    }
    if transparent {
        passthrough::assign(&mut snapshot.upstreams, &options.datacenter);
    }
    Some(snapshot)
}

/// A datacenter that fails is a fault only of the upstreams that lead there.
fn datacenter_roots(
    options: &ManagerOptions,
    inputs: &mut impl Inputs,
) -> BTreeMap<String, Option<Arc<CaRoots>>> {
    let names = options.datacenters.names();
    let others = names.iter().filter(|it| !same_name(it, &options.datacenter)).map(|it| folded(it));
    others.map(|name| (name.clone(), inputs.read(RootsOf(name)).value.flatten())).collect()
}

fn caller(inputs: &mut impl Inputs, token: Option<SecretHash>) -> Result<Permissions, AclError> {
    inputs.read(Caller(token)).value.expect("the catalog always answers")
}

impl<I: Inputs> Pass<'_, I> {
    /// Returns whether the snapshot is of no use without a leaf.
    fn fill(&mut self, snapshot: &mut ProxySnapshot) -> bool {
        match snapshot.service.kind {
            ServiceKind::ConnectProxy => self.fill_connect_proxy(snapshot),
            ServiceKind::IngressGateway => self.fill_ingress_gateway(snapshot),
            ServiceKind::MeshGateway => self.fill_mesh_gateway(snapshot),
            kind => self.note(Fault::Unsupported(format!("the routes of a {kind}"))),
        }
        if self.wants_local_gateways {
            snapshot.local_gateways = self.endpoints(Gateways(None));
        }
        snapshot.faults = std::mem::take(&mut self.faults);
        match snapshot.service.kind {
            ServiceKind::ConnectProxy => true,
            ServiceKind::MeshGateway => self.caller.access(Resource::Mesh) >= Access::Write,
            _ => !snapshot.upstreams.is_empty(),
        }
    }
}
