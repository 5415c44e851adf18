//! A snapshot as Envoy's resources.

mod chain;
mod clusters;
mod endpoints;
mod envoy;
mod exposed;
mod filters;
mod inbound;
mod ingress;
mod matchers;
mod mesh_gateway;
mod names;
mod outbound;
mod part;
mod paths;
mod rbac;
mod routes;
mod settings;
#[cfg(test)]
mod tests;
mod tls;
mod trust;

use std::collections::HashMap;
use std::sync::Arc;

use watchpost::ServiceKind;
use watchpost::proxy::{ProxySnapshot, UpstreamState};

pub(crate) use self::endpoints::Shared;
use self::part::{Context, Part};
use self::trust::Trust;
use crate::resource::Resources;

impl Resources {
    /// What the proxy's Envoy is to hold. Equal snapshots give equal bytes.
    pub fn of(snapshot: &ProxySnapshot) -> Self {
        Translator::default().translate(&Arc::new(snapshot.clone()), &Shared::default())
    }
}

/// Gives what [`Resources::of`] would, and makes again only the parts that a change bears on.
#[derive(Default)]
pub(crate) struct Translator(Option<Made>);

struct Made {
    /// Keeps the addresses in `upstreams` from being used again.
    snapshot: Arc<ProxySnapshot>,
    trust: Trust,
    own: Part,
    /// By the address of the upstream's state.
    upstreams: HashMap<usize, Part>,
}

impl Translator {
    pub(crate) fn translate(
        &mut self,
        snapshot: &Arc<ProxySnapshot>,
        shared: &Shared,
    ) -> Resources {
        // What is outdated is dropped last, so that the assignments that it holds are found.
        let kept = self.0.take_if(|old| differ_only_in_upstreams(&old.snapshot, snapshot));
        let Made { trust, own, upstreams: mut known, snapshot: _old } = kept.unwrap_or_else(|| {
            let mut own = Part::default();
            let trust = Trust::of(snapshot, &mut own);
            own_part(Context { snapshot, trust: &trust, shared }, &mut own);
            Made { snapshot: Arc::clone(snapshot), trust, own, upstreams: HashMap::new() }
        });
        let context = Context { snapshot, trust: &trust, shared };
        let upstreams = Vec::from_iter(snapshot.upstreams.iter().map(|upstream| {
            let address = Arc::as_ptr(upstream).addr();
            (address, known.remove(&address).unwrap_or_else(|| upstream_part(context, upstream)))
        }));
        let parts = || upstreams.iter().map(|(_, part)| part);
        let mut joined = Part::default();
        match snapshot.service.kind {
            ServiceKind::ConnectProxy => {
                outbound::transparent_listener(context, parts(), &mut joined);
            }
            ServiceKind::IngressGateway => ingress::listeners(context, parts(), &mut joined),
            ServiceKind::MeshGateway => mesh_gateway::listener(context, parts(), &mut joined),
            _ => {}
        }
        let resources = part::gather([&own].into_iter().chain(parts()).chain([&joined]));
        let upstreams = upstreams.into_iter().collect();
        self.0 = Some(Made { snapshot: Arc::clone(snapshot), trust, own, upstreams });
        resources
    }
}

fn own_part(context: Context<'_>, out: &mut Part) {
    tls::own_secrets(context, out);
    match context.snapshot.service.kind {
        ServiceKind::ConnectProxy => {
            inbound::public_listener(context, out);
            exposed::listeners(context, out);
        }
        ServiceKind::MeshGateway => mesh_gateway::clusters(context, out),
        _ => {}
    }
}

fn upstream_part(context: Context<'_>, upstream: &UpstreamState) -> Part {
    let mut out = Part::default();
    match context.snapshot.service.kind {
        ServiceKind::ConnectProxy => outbound::upstream(context, upstream, &mut out),
        ServiceKind::IngressGateway => ingress::upstream(context, upstream, &mut out),
        ServiceKind::MeshGateway => mesh_gateway::upstream(context, upstream, &mut out),
        _ => {}
    }
    out
}

/// Shared values compare by address first, so this is quick when it holds.
fn differ_only_in_upstreams(old: &ProxySnapshot, new: &ProxySnapshot) -> bool {
    let (mut old, upstreams) = (old.clone(), &new.upstreams);
    old.upstreams.clone_from(upstreams);
    old == *new
}
