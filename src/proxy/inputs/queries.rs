//! Each kind of input, and where it comes from.

use std::sync::Arc;

use super::shared::Shared;
use super::{Pooled, Query, Source};
use crate::acl::{AclError, Permissions};
use crate::catalog::CatalogView;
use crate::certificates::{Leaf, LeafRequest};
use crate::chain::{Chain, ChainRequest};
use crate::filter::Filter;
use crate::model::entry::{Intention, Mesh};
use crate::model::{
    CaRoots, Scope, SecretHash, ServiceHealth, ServiceKind, TrustBundle, clip, same_name,
};
use crate::proxy::{Endpoints, ExposedCheck, Fault, Ingress, ManagerOptions, UpstreamId};
use crate::runtime::{BoxFuture, Pool, SourceError, Updates};

/// Declares each query as `pool: Name(keys) -> Value = |options| source;`.
macro_rules! queries {
    ($(
        $pool:ident: $name:ident($($key:ident: $type:ty),*) -> $value:ty
            = |$options:pat_param| $source:expr;
    )*) => {
        #[derive(Default)]
        pub(in crate::proxy) struct Pools {
            $($pool: Pool<$name, Shared<$value>>,)*
        }

        impl Pools {
            pub(in crate::proxy) fn running(&self) -> usize {
                0 $(+ self.$pool.count())*
            }
        }

        $(
            #[derive(Clone, Debug, PartialEq, Eq, Hash)]
            pub(in crate::proxy) struct $name($(pub $type),*);

            impl Pooled for $name {
                fn pool(pools: &Pools) -> &Pool<Self, Shared<$value>> {
                    &pools.$pool
                }
            }

            impl Query for $name {
                type Value = $value;

                fn source(self, $options: &ManagerOptions) -> Source<$value> {
                    let Self($($key),*) = self;
                    $source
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
    callers: Caller(token: Option<SecretHash>) -> Result<Permissions, AclError> = |_| {
        local(move |view| Permissions::resolve(view, token).map(|found| found.value))
    };
    roots: Roots() -> Arc<CaRoots> = |options| {
        let certificates = Arc::clone(&options.certificates);
        outside(move || certificates.roots(), |roots| Ok(Arc::new(roots)))
    };
    leaves: LeafFor(request: LeafRequest) -> Arc<Leaf> = |options| {
        let certificates = Arc::clone(&options.certificates);
        outside(move || certificates.leaf(&request), |leaf| Ok(Arc::new(leaf)))
    };
    mesh: MeshSettings() -> (Option<Arc<Mesh>>, bool) = |_| {
        local(|view| (view.config(Mesh::NAME).value, view.allows_by_default().value))
    };
    intentions: IntentionsTo(service: String) -> Arc<[Intention]> = |_| {
        local(move |view| view.intentions_to(&service).value.into())
    };
    inbound_bundles: InboundBundles(service: String) -> Vec<Arc<TrustBundle>> = |_| {
        local(move |view| {
            let peers = view.peers_importing(&service).value;
            peers.iter().filter_map(|peer| view.trust_bundle(peer).value).collect()
        })
    };
    bundles: BundleOf(peer: String) -> Option<Arc<TrustBundle>> = |_| {
        local(move |view| view.trust_bundle(&peer).value)
    };
    checks: ChecksOf(node: String, id: String, service: String) -> Vec<ExposedCheck> = |_| {
        local(move |view| exposed_checks(view, &node, &id, &service))
    };
    allowed: AllowedFor(service: String) -> Arc<[UpstreamId]> = |_| {
        local(move |view| {
            let names = view.intention_upstreams(&service).value;
            names.iter().map(|name| UpstreamId::service(name, "")).collect()
        })
    };
    imported: Imported() -> Arc<[UpstreamId]> = |_| {
        local(|view| {
            let held = view.imported_virtual_ips().value;
            held.iter().map(|it| UpstreamId::service(&it.service, &it.peer)).collect()
        })
    };
    ingress: IngressOf(gateway: String) -> Arc<Ingress> = |_| {
        local(move |view| {
            let bindings = view.ingress_services(&gateway).value;
            Arc::new(Ingress { entry: view.config(&gateway).value, bindings })
        })
    };
    // With its bytes as JSON.
    chains: ChainFor(request: ChainRequest) -> (Arc<Chain>, usize) = |_| {
        Source::Catalog(Box::new(move |view| match view.discovery_chain(&request) {
            Ok(chain) => {
                let bytes = serde_json::to_vec(&chain.value).map_or(0, |json| json.len());
                Ok((Arc::new(chain.value), bytes))
            }
            Err(error) => Err(Fault::Invalid(error.to_string())),
        }))
    };
    instances: Instances(origin: Origin, service: String, filter: String) -> Endpoints = |options| {
        instances(options, origin, service, filter)
    };
    gateways: Gateways(datacenter: Option<String>) -> Endpoints = |options| match datacenter {
        None => local(|view| view.health_of_kind(ServiceKind::MeshGateway).value.into()),
        Some(datacenter) => {
            let others = Arc::clone(&options.datacenters);
            outside(move || others.mesh_gateways(&datacenter), |rows| Ok(rows.into()))
        }
    };
}

fn local<T>(read: impl Fn(CatalogView<'_, '_>) -> T + Send + Sync + 'static) -> Source<T> {
    Source::Catalog(Box::new(move |view| Ok(read(view))))
}

fn outside<S: 'static, T: 'static>(
    open: impl Fn() -> Box<dyn Updates<S>> + Send + Sync + 'static,
    convert: impl Fn(S) -> Result<T, Fault> + Clone + Send + Sync + 'static,
) -> Source<T> {
    struct Converted<S, F>(Box<dyn Updates<S>>, F);

    impl<S, T, F: Fn(S) -> Result<T, Fault> + Send> Updates<T> for Converted<S, F> {
        fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
            Box::pin(async move {
                let value = self.0.next().await?;
                self.1(value).map_err(SourceError::new)
            })
        }

        fn withheld(&self) -> Option<String> {
            self.0.withheld()
        }
    }

    Source::Outside(Box::new(move || Box::new(Converted(open(), convert.clone()))))
}

fn instances(
    options: &ManagerOptions,
    origin: Origin,
    service: String,
    filter: String,
) -> Source<Endpoints> {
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
    let scope = match origin {
        Origin::Local => Scope::local(),
        Origin::Peer(peer) => Scope::peer(peer),
        Origin::Datacenter(datacenter) => {
            let others = Arc::clone(&options.datacenters);
            return outside(move || others.connect_health(&datacenter, &service), subset);
        }
    };
    Source::Catalog(Box::new(move |view| {
        subset(view.in_scope(&scope).connect_health(&service).value)
    }))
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
