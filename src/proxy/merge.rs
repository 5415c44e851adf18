//! Merges proxy-defaults and service-defaults into a proxy's registration.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::UpstreamId;
use crate::catalog::CatalogView;
use crate::model::config::{ProxyDefaults, ServiceDefaults, UpstreamConfig};
use crate::model::{
    ConfigValue, MeshGateway, Proxy, ProxyMode, Service, ServiceKind, Upstream, UpstreamType,
    WILDCARD, overlay,
};

const PROTOCOL: &str = "protocol";

/// The service whose identity a proxy has: a connect proxy's destination, or a gateway itself.
pub(super) fn identity(service: &Service) -> &str {
    match (service.kind, &service.proxy) {
        (ServiceKind::ConnectProxy, Some(proxy)) => &proxy.destination_service_name,
        _ => &service.name,
    }
}

/// Defaults are copied for each proxy and each upstream, so small records could multiply to gigabytes.
const MOST_COPIED_MIB: usize = 32;

/// Merges the defaults into any number of registrations, within one limit on what is copied.
#[derive(Debug)]
pub struct CentralConfig<'s, 'w> {
    view: CatalogView<'s, 'w>,
    bytes_left: Cell<usize>,
}

/// The defaults would be copied too often.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "merging proxy-defaults and service-defaults into each proxy and upstream would copy more than \
     the limit of {MOST_COPIED_MIB} MiB"
)]
#[non_exhaustive]
pub struct TooMuchToMerge;

impl<'s, 'w> CentralConfig<'s, 'w> {
    /// The defaults in `view`.
    pub fn new(view: CatalogView<'s, 'w>) -> Self {
        Self { view, bytes_left: Cell::new(MOST_COPIED_MIB << 20) }
    }

    /// Gives `service` itself back if the entries add nothing.
    ///
    /// # Errors
    ///
    /// Once the limit is passed.
    pub fn merge(&self, service: Arc<Service>) -> Result<Arc<Service>, TooMuchToMerge> {
        if !service.kind.is_proxy() {
            return Ok(service);
        }
        let unset = Proxy::default();
        let central = Central {
            all: self,
            global: self.view.config(ProxyDefaults::NAME).value.unwrap_or_default(),
            own: self.view.config(identity(&service)).value.unwrap_or_default(),
            registered: service.proxy.as_deref().unwrap_or(&unset),
        };
        self.charge(&(&central.global, &central.own))?;
        let mut merged = central.settings();
        if service.kind == ServiceKind::ConnectProxy {
            merged.upstreams = central.upstreams(merged.mode)?;
        }
        if merged == *central.registered {
            return Ok(service);
        }
        Ok(Arc::new(Service::clone(&service).with_proxy(merged)))
    }

    fn charge(&self, copied: &impl Serialize) -> Result<(), TooMuchToMerge> {
        let bytes = serde_json::to_vec(copied).map_or(0, |json| json.len());
        self.bytes_left.set(self.bytes_left.get().checked_sub(bytes).ok_or(TooMuchToMerge)?);
        Ok(())
    }
}

/// The layers for one proxy.
struct Central<'a, 's, 'w> {
    all: &'a CentralConfig<'s, 'w>,
    global: Arc<ProxyDefaults>,
    own: Arc<ServiceDefaults>,
    registered: &'a Proxy,
}

/// The last layer that sets anything.
fn topmost<'a, T: Clone + Default + PartialEq + 'a>(layers: impl IntoIterator<Item = &'a T>) -> T {
    let unset = T::default();
    layers.into_iter().filter(|layer| **layer != unset).last().cloned().unwrap_or(unset)
}

fn override_key(name: &str, peer: &str) -> UpstreamId {
    UpstreamId::service(name, peer).folded()
}

impl Central<'_, '_, '_> {
    fn settings(&self) -> Proxy {
        let Self { global, own, registered, .. } = self;
        let mut merged = Proxy { config: global.config.clone(), ..Proxy::clone(registered) };
        let mut own_config = BTreeMap::new();
        own.write_into(&mut own_config);
        overlay(&mut merged.config, own_config);
        overlay(&mut merged.config, registered.config.clone());
        merged.mode = topmost([&global.mode, &own.mode, &registered.mode]);
        merged.mesh_gateway =
            topmost([&global.mesh_gateway, &own.mesh_gateway, &registered.mesh_gateway]);
        let transparent =
            [&global.transparent_proxy, &own.transparent_proxy, &registered.transparent_proxy];
        merged.transparent_proxy.outbound_listener_port =
            topmost(transparent.map(|it| &it.outbound_listener_port));
        merged.transparent_proxy.dialed_directly =
            topmost(transparent.map(|it| &it.dialed_directly));
        let expose = [&global.expose, &own.expose, &registered.expose];
        merged.expose.checks = topmost(expose.map(|it| &it.checks));
        merged.expose.paths = topmost(expose.map(|it| &it.paths));
        merged.access_logs = topmost([&global.access_logs, &registered.access_logs]);
        merged.envoy_extensions =
            [&global.envoy_extensions, &own.envoy_extensions, &registered.envoy_extensions]
                .into_iter()
                .flatten()
                .cloned()
                .collect();
        merged
    }

    fn upstreams(&self, mode: ProxyMode) -> Result<Vec<Upstream>, TooMuchToMerge> {
        let mut upstreams = self.registered.upstreams.clone();
        // Backwards, so that of two for one upstream the first stays.
        let overrides = self.overrides().rev().map(|it| (override_key(&it.name, &it.peer), it));
        let overrides: HashMap<_, _> = overrides.collect();
        if mode == ProxyMode::Transparent {
            let listed: HashSet<_> =
                upstreams.iter().map(|it| UpstreamId::of(it).folded()).collect();
            let has_defaults = self.defaults().is_some()
                || self.gateway(None, &MeshGateway::default()) != MeshGateway::default();
            let overridden = self.overrides().map(|it| UpstreamId::service(&it.name, &it.peer));
            let wanted = overridden.chain(has_defaults.then(|| UpstreamId::service(WILDCARD, "")));
            let mut added = BTreeMap::new();
            let by_key = wanted.map(|id| (id.clone().folded(), id));
            added.extend(by_key.filter(|(key, _)| !listed.contains(key)));
            upstreams.extend(added.into_values().map(|id| Upstream {
                centrally_configured: true,
                ..Upstream::new(id.name).with_destination_peer(id.peer)
            }));
        }
        let services =
            upstreams.iter_mut().filter(|it| it.destination_type == UpstreamType::Service);
        for upstream in services {
            let key = override_key(&upstream.destination_name, &upstream.destination_peer);
            self.merge_upstream(upstream, overrides.get(&key).copied())?;
        }
        Ok(upstreams)
    }

    fn merge_upstream(
        &self,
        upstream: &mut Upstream,
        overridden: Option<&UpstreamConfig>,
    ) -> Result<(), TooMuchToMerge> {
        let (name, peer) = (&upstream.destination_name, &upstream.destination_peer);
        let mut config = BTreeMap::new();
        if name != WILDCARD && peer.is_empty() {
            config.extend(self.protocol_of(name).map(|it| (PROTOCOL.to_owned(), it)));
        }
        self.defaults().into_iter().chain(overridden).for_each(|it| it.write_into(&mut config));
        // The exporting side says which protocol a peer's service speaks.
        if !peer.is_empty() && !upstream.centrally_configured {
            config.remove(PROTOCOL);
        }
        self.all.charge(&config)?;
        overlay(&mut config, std::mem::take(&mut upstream.config));
        upstream.config = config;
        upstream.mesh_gateway = self.gateway(overridden, &upstream.mesh_gateway);
        Ok(())
    }

    fn protocol_of(&self, service: &str) -> Option<ConfigValue> {
        let entry = self.all.view.config::<ServiceDefaults>(service).value;
        let own = entry.as_ref().map(|it| &*it.protocol).filter(|it| !it.is_empty());
        own.or(self.global.protocol()).map(|protocol| protocol.to_ascii_lowercase().into())
    }

    fn gateway(&self, overridden: Option<&UpstreamConfig>, own: &MeshGateway) -> MeshGateway {
        let layers = [
            Some(&self.global.mesh_gateway),
            Some(&self.own.mesh_gateway),
            self.defaults().map(|it| &it.mesh_gateway),
            Some(&self.registered.mesh_gateway),
            overridden.map(|it| &it.mesh_gateway),
            Some(own),
        ];
        topmost(layers.into_iter().flatten())
    }

    fn defaults(&self) -> Option<&UpstreamConfig> {
        self.own.upstream_config.as_ref()?.defaults.as_ref()
    }

    fn overrides(&self) -> impl DoubleEndedIterator<Item = &UpstreamConfig> {
        self.own.upstream_config.iter().flat_map(|it| &it.overrides)
    }
}
