//! The pass, run without threads on inputs that note what they are asked for.

mod access;
mod ingress;
mod mesh_gateway;
mod passthroughs;
mod peers;
mod readiness;
mod routing;
mod upstreams;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use futures_lite::future::{block_on, pending, poll_once};
use serde_json::{Value, json};

use super::{Built, Claim, build};
use crate::acl::AclError;
use crate::catalog::*;
use crate::certificates::{Certificates, Leaf, LeafRequest};
use crate::datacenters::*;
use crate::model::config::{ConfigEntry, ConfigKind, Intention, IntentionAction};
use crate::model::*;
use crate::proxy::inputs::queries::{self, Key};
use crate::proxy::inputs::{Inputs, Provider, Reading};
use crate::proxy::*;
use crate::runtime::{BoxFuture, SourceError, Updates};

/// What a source outside the catalog says first; `None` while it is silent.
type Answer<T> = Option<Result<T, SourceError>>;

struct Once<T>(Answer<T>);

impl<T: Send> Updates<T> for Once<T> {
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
        Box::pin(async move {
            match self.0.take() {
                Some(answer) => answer,
                None => pending().await,
            }
        })
    }
}

/// A leaf's "certificate" is its datacenter and DNS names, in plain text.
#[derive(Clone)]
struct ScriptedCa {
    roots: Answer<()>,
    leaf: Answer<()>,
}

impl Certificates for ScriptedCa {
    fn roots(&self) -> Box<dyn Updates<CaRoots>> {
        let roots = CaRoots::new("test.consul", Vec::new());
        Box::new(Once(self.roots.clone().map(|answer| answer.map(|()| roots))))
    }

    fn leaf(&self, request: &LeafRequest) -> Box<dyn Updates<Leaf>> {
        let text = format!("{} [{}]", request.datacenter, request.dns_names.join(" "));
        let epoch = SystemTime::UNIX_EPOCH.into();
        let leaf = Leaf::new(text, Secret::new("key"), epoch, epoch).with_service(&request.service);
        Box::new(Once(self.leaf.clone().map(|answer| answer.map(|()| leaf))))
    }
}

struct Recorder<'a> {
    catalog: CatalogSnapshot,
    options: &'a ManagerOptions,
    asked: BTreeSet<String>,
}

impl Inputs for Recorder<'_> {
    fn read_key(&mut self, key: Key) -> Reading<queries::Value> {
        self.asked.insert(format!("{key:?}").replace('"', "'"));
        match key.provider(self.options) {
            Provider::Catalog(read) => read(self.catalog.view()).into(),
            Provider::Outside(open) => match block_on(poll_once(open().next())) {
                Some(answer) => answer.map_err(|it| Fault::Unavailable(it.to_string())).into(),
                None => Reading { value: None, fault: None },
            },
        }
    }
}

/// The proxies are in `dc1`, which can reach `dc2`.
struct World {
    dc1: Catalog,
    dc2: Catalog,
    options: ManagerOptions,
    token: Option<SecretHash>,
    /// The queries of the last pass, which are what would be watched.
    asked: BTreeSet<String>,
}

impl World {
    fn new() -> Self {
        let (dc1, dc2) = (Catalog::new(), Catalog::new());
        let ca = ScriptedCa { roots: Some(Ok(())), leaf: Some(Ok(())) };
        let options = ManagerOptions::new("dc1", Arc::new(ca))
            .with_datacenters(Arc::new(LinkedCatalogs::new().with_catalog("dc2", &dc2)));
        let (token, asked) = Default::default();
        let world = Self { dc1, dc2, options, token, asked };
        world.apply(Command::SetSystemMetadata {
            key: VirtualIp::SWITCH.into(),
            value: "on".into(),
        });
        world
    }

    fn apply(&self, command: impl Into<Command>) -> u64 {
        self.dc1.apply(command).unwrap().index
    }

    fn configure(&self, entry: Value) {
        self.apply(serde_json::from_value::<ConfigEntry>(entry).unwrap());
    }

    fn resolve(&self, service: &str, mut resolver: Value) {
        (resolver["Kind"], resolver["Name"]) = (json!("service-resolver"), json!(service));
        self.configure(resolver);
    }

    fn delete(&self, kind: ConfigKind, name: &str) {
        self.apply(Command::DeleteConfig { kind, name: name.to_owned(), cas: None });
    }

    fn intend(&self, source: &str, destination: &str, action: IntentionAction) {
        self.apply(IntentionOp::Set(Intention::new(source, destination, action)));
    }

    fn add(&self, node: &str, service: Service) -> u64 {
        self.apply(on(node, service))
    }

    fn import(&self, peer: &str, node: &str, service: Service) {
        let node = Node::new(node, "10.9.0.1").with_peer(peer);
        self.apply(Command::import(Registration::new(node).with_service(service)));
    }

    fn trust(&self, peer: &str, pem: &str) {
        self.apply(TrustBundle::new(peer, format!("{peer}.consul"), vec![pem.to_owned()]));
    }

    fn act_with(&mut self, rules: Rules) {
        self.apply(Token::new("caller", "secret", rules));
        self.token = Some(SecretHash::of("secret"));
    }

    fn pass(&mut self, service: &Service) -> Result<Built, ProxyError> {
        let claim = Claim { service: Arc::new(service.clone()), token: self.token };
        let id = ProxyId::new("home", &service.name, self.token);
        let options = &self.options;
        let mut inputs = Recorder { catalog: self.dc1.read(), options, asked: BTreeSet::new() };
        let built = build(&id, &claim, options, &mut inputs);
        self.asked = inputs.asked;
        built
    }

    fn snapshot(&mut self, service: &Service) -> ProxySnapshot {
        match self.pass(service).unwrap() {
            Built::Ready(snapshot) => Arc::unwrap_or_clone(snapshot),
            Built::Pending(fault) => panic!("still pending: {fault:?}"),
        }
    }

    fn only_upstream(&mut self, service: &Service) -> UpstreamState {
        let [upstream] = self.snapshot(service).upstreams.try_into().unwrap();
        Arc::unwrap_or_clone(upstream)
    }

    /// The keys of the queries of one kind that the last pass asked for.
    fn watched(&self, kind: &str) -> Vec<&str> {
        let of_kind = self.asked.iter().filter_map(|query| query.strip_prefix(kind));
        of_kind.map(|keys| keys.get(1..keys.len().saturating_sub(1)).unwrap_or("")).collect()
    }
}

fn on(node: &str, service: Service) -> Registration {
    Registration::new(Node::new(node, "10.0.0.1")).with_service(service)
}

fn sidecar(service: &str) -> Service {
    Service::connect_proxy(format!("{service}-proxy"), service).with_port(21000)
}

fn mesh_gateway() -> Service {
    Service::new("gateway").with_kind(ServiceKind::MeshGateway).with_port(8443)
}

fn bound(name: &str) -> Upstream {
    Upstream::new(name).with_local_bind_port(9000)
}

fn web_in(mode: ProxyMode, upstreams: impl IntoIterator<Item = Upstream>) -> Service {
    let proxy = upstreams.into_iter().fold(Proxy::new("web"), Proxy::with_upstream);
    sidecar("web").with_proxy(proxy.with_mode(mode))
}

fn direct(upstreams: impl IntoIterator<Item = Upstream>) -> Service {
    web_in(ProxyMode::Direct, upstreams)
}

fn transparent(upstreams: impl IntoIterator<Item = Upstream>) -> Service {
    web_in(ProxyMode::Transparent, upstreams)
}

fn names(snapshot: &ProxySnapshot) -> Vec<String> {
    snapshot.upstreams.iter().map(|upstream| upstream.id.to_string()).collect()
}

fn nodes(endpoints: &[ServiceHealth]) -> String {
    Vec::from_iter(endpoints.iter().map(|row| &*row.node.name)).join(" ")
}

/// Each target, with the nodes of its endpoints or `?` if they are not known.
fn targets(upstream: &UpstreamState) -> Vec<String> {
    let line = |target: &TargetState| {
        let id = target.id.to_string().replace(".default.default.", "..");
        format!("{id}: {}", target.endpoints.as_deref().map_or("?".to_owned(), nodes))
    };
    upstream.targets.iter().map(line).collect()
}

const NOTHING: [&str; 0] = [];
