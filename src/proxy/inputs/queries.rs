//! Each kind of input, and where it comes from.

use std::sync::Arc;

use super::exports::{self, PeersByService, Routed};
use super::provider::Provider;
use crate::acl::{AclError, Permissions};
use crate::catalog::CatalogView;
use crate::certificates::{Leaf, LeafRequest};
use crate::chain::{Chain, ChainRequest};
use crate::filter::Filter;
use crate::model::config::{Intention, Mesh, ServiceResolver};
use crate::model::{
    CaRoots, Scope, SecretHash, ServiceHealth, ServiceKind, TrustBundle, clip, same_name,
};
use crate::proxy::{Endpoints, ExposedCheck, Fault, Ingress, ManagerOptions, UpstreamId};

/// One kind of input. The kinds share one [`Key`] and one [`Value`], so that there is one pool of
/// running queries, whose code is compiled once.
pub(in crate::proxy) trait Query: Into<Key> {
    /// Cheap to clone.
    type Value;

    /// `value` is what this kind's provider gave.
    fn unwrap(value: Value) -> Self::Value;
}

/// Declares each kind as `Name(keys) -> Value = |options| provider;`.
macro_rules! queries {
    ($($name:ident($($key:ident: $type:ty),*) -> $value:ty = |$options:pat_param| $provider:expr;)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub(in crate::proxy) enum Key {
            $($name($($type),*),)*
        }

        #[derive(Clone, PartialEq)]
        pub(in crate::proxy) enum Value {
            $($name($value),)*
        }

        impl Key {
            pub(in crate::proxy) fn provider(self, options: &ManagerOptions) -> Provider<Value> {
                match self {
                    $(Self::$name($($key),*) => {
                        let $options = options;
                        let provider: Provider<$value> = $provider;
                        provider.and_then(|value| Ok(Value::$name(value)))
                    })*
                }
            }
        }

        $(
            pub(in crate::proxy) struct $name($(pub $type),*);

            impl From<$name> for Key {
                fn from($name($($key),*): $name) -> Self {
                    Self::$name($($key),*)
                }
            }

            impl Query for $name {
                type Value = $value;

                fn unwrap(value: Value) -> $value {
                    let Value::$name(value) = value else { unreachable!("it is of another kind") };
                    value
                }
            }
        )*
    };
}

/// Whose catalog an instance is in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::proxy) enum Origin {
    Local,
    Datacenter(String),
    Peer(String),
}

queries! {
    Caller(token: Option<SecretHash>) -> Result<Permissions, AclError> = |_| {
        Provider::local(move |view| Permissions::resolve(view, token).map(|found| found.value))
    };
    Roots() -> Arc<CaRoots> = |options| {
        let certificates = Arc::clone(&options.certificates);
        Provider::outside(move || certificates.roots()).and_then(|roots| Ok(Arc::new(roots)))
    };
    LeafFor(request: LeafRequest) -> Arc<Leaf> = |options| {
        let certificates = Arc::clone(&options.certificates);
        Provider::outside(move || certificates.leaf(&request)).and_then(|leaf| Ok(Arc::new(leaf)))
    };
    MeshSettings() -> (Option<Arc<Mesh>>, bool) = |_| {
        Provider::local(|view| (view.config(Mesh::NAME).value, view.allows_by_default().value))
    };
    IntentionsTo(service: String) -> Arc<[Intention]> = |_| {
        Provider::local(move |view| view.intentions_to(&service).value.into())
    };
    // With the other exports that may lead to it.
    InboundBundles(service: String) -> (Vec<Arc<TrustBundle>>, Arc<[String]>) = |_| {
        Provider::local(move |view| {
            let peers = view.peers_importing(&service).value;
            let bundles = peers.iter().filter_map(|peer| view.trust_bundle(peer).value);
            (bundles.collect(), view.exported_referrers(&service).into())
        })
    };
    // Apart, so that all the targets of a chain share one compiling of it.
    RoutedExport(service: String) -> Arc<Routed> = |options| {
        let datacenter = options.datacenter.clone();
        Provider::local(move |view| Arc::new(exports::routed(view, &service, &datacenter)))
    };
    Exports() -> Arc<PeersByService> = |_| {
        Provider::local(|view| Arc::new(exports::all(view)))
    };
    MeshServices() -> Arc<[UpstreamId]> = |_| {
        Provider::local(|view| {
            let bundles = view.trust_bundles().value;
            let places = [""].into_iter().chain(bundles.iter().map(|it| &*it.peer));
            let of = |peer| view.connect_names(peer).into_iter().map(move |it| (it, peer));
            places.flat_map(of).map(|(name, peer)| UpstreamId::service(&name, peer)).collect()
        })
    };
    ResolverOf(service: String) -> Option<Arc<ServiceResolver>> = |_| {
        Provider::local(move |view| view.config(&service).value)
    };
    RootsOf(datacenter: String) -> Option<Arc<CaRoots>> = |options| {
        let others = Arc::clone(&options.datacenters);
        Provider::outside(move || others.roots(&datacenter)).and_then(|it| Ok(it.map(Arc::new)))
    };
    BundleOf(peer: String) -> Option<Arc<TrustBundle>> = |_| {
        Provider::local(move |view| view.trust_bundle(&peer).value)
    };
    ChecksOf(node: String, id: String, service: String) -> Vec<ExposedCheck> = |_| {
        Provider::local(move |view| exposed_checks(view, &node, &id, &service))
    };
    AllowedFor(service: String) -> Arc<[UpstreamId]> = |_| {
        Provider::local(move |view| {
            let names = view.intention_upstreams(&service).value;
            names.iter().map(|name| UpstreamId::service(name, "")).collect()
        })
    };
    Imported() -> Arc<[UpstreamId]> = |_| {
        Provider::local(|view| {
            let held = view.imported_virtual_ips().value;
            held.iter().map(|it| UpstreamId::service(&it.service, &it.peer)).collect()
        })
    };
    IngressOf(gateway: String) -> Arc<Ingress> = |_| {
        Provider::local(move |view| {
            let bindings = view.ingress_services(&gateway).value;
            Arc::new(Ingress { entry: view.config(&gateway).value, bindings })
        })
    };
    // With its bytes as JSON.
    ChainFor(request: ChainRequest) -> (Arc<Chain>, usize) = |_| {
        Provider::Catalog(Box::new(move |view| match view.discovery_chain(&request) {
            Ok(chain) => {
                let bytes = serde_json::to_vec(&chain.value).map_or(0, |json| json.len());
                Ok((Arc::new(chain.value), bytes))
            }
            Err(error) => Err(Fault::Invalid(error.to_string())),
        }))
    };
    Instances(origin: Origin, service: String, filter: String) -> Endpoints = |options| {
        instances(options, origin, service, filter)
    };
    Gateways(datacenter: Option<String>) -> Endpoints = |options| match datacenter {
        None => Provider::local(|view| view.health_of_kind(ServiceKind::MeshGateway).value.into()),
        Some(datacenter) => {
            let others = Arc::clone(&options.datacenters);
            Provider::outside(move || others.mesh_gateways(&datacenter))
                .and_then(|rows| Ok(rows.into()))
        }
    };
}

fn instances(
    options: &ManagerOptions,
    origin: Origin,
    service: String,
    filter: String,
) -> Provider<Endpoints> {
    // Compiled on first use, which is outside the pool's lock.
    let filter = Arc::new(std::sync::LazyLock::new(move || {
        Filter::<ServiceHealth>::parse(&filter).map_err(|error| {
            Fault::Invalid(format!("the subset filter {:?} is invalid: {error}", clip(&filter)))
        })
    }));
    let subset = move |rows: Vec<ServiceHealth>| {
        let filter = Result::as_ref(&filter).map_err(Fault::clone)?;
        Ok(rows.into_iter().filter(|row| filter.matches(row)).collect())
    };
    let in_scope = |scope: Scope, service: String| {
        Provider::local(move |view| view.in_scope(&scope).connect_health(&service).value)
    };
    let all = match origin {
        Origin::Local => in_scope(Scope::local(), service),
        Origin::Peer(peer) => in_scope(Scope::peer(peer), service),
        Origin::Datacenter(datacenter) => {
            let others = Arc::clone(&options.datacenters);
            Provider::outside(move || others.connect_health(&datacenter, &service))
        }
    };
    all.and_then(subset)
}

fn exposed_checks(
    view: CatalogView<'_, '_>,
    node: &str,
    id: &str,
    service: &str,
) -> Vec<ExposedCheck> {
    let checks = view.node_checks(node).value;
    let own = checks
        .iter()
        .filter(|it| same_name(&it.service_id, id) && same_name(&it.service_name, service));
    own.filter_map(|check| {
        let definition = check.definition.as_ref()?;
        let (http, grpc) = (definition.http.clone(), definition.grpc.clone());
        let (id, exposed_port) = (check.id.clone(), check.exposed_port);
        (!http.is_empty() || !grpc.is_empty()).then_some(ExposedCheck {
            id,
            http,
            grpc,
            exposed_port,
        })
    })
    .collect()
}
