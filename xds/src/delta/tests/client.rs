//! A model of Envoy, which learns what a resource refers to by reading it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use envoy_types::pb::envoy::config::cluster::v3::{Cluster, cluster};
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::config::route::v3::{RouteConfiguration, route};
use envoy_types::pb::envoy::extensions::clusters::aggregate::v3::ClusterConfig;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::RouteSpecifier;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::{TcpProxy, tcp_proxy};
use envoy_types::pb::envoy::service::discovery::v3::Resource;
use envoy_types::pb::google::rpc::Status;
use prost::Message;

use crate::Kind;
use crate::testing::{chains, filters};
use crate::wire::{Request, Response};

/// It rejects a listener at this port, a cluster with this timeout and a route with this path.
pub(super) const POISON: u16 = 666;

type Key = (Kind, String);

#[derive(Default)]
pub(super) struct Client {
    /// With its version, and what it refers to.
    held: BTreeMap<Key, (String, Vec<Key>)>,
    subscribed: BTreeSet<Key>,
    /// Clusters that wait for their endpoints.
    warming: BTreeSet<String>,
    /// Nothing is said of clusters until then.
    postponed: Option<Request>,
    /// It rejects the next response for a reason that passes, unless it has done so to any of that.
    pub(super) is_moody: bool,
    rejected_once: BTreeSet<(Key, String)>,
    pub(super) outbox: VecDeque<Request>,
}

impl Client {
    pub(super) fn versions(&self) -> BTreeMap<Key, String> {
        self.held.iter().map(|(key, held)| (key.clone(), held.0.clone())).collect()
    }

    pub(super) fn is_warm(&self) -> bool {
        self.warming.is_empty()
    }

    pub(super) fn connect(&mut self, first: usize) {
        (self.outbox, self.postponed) = Default::default();
        for &kind in Kind::ALL.iter().cycle().skip(first).take(Kind::ALL.len()) {
            let held = self.held.iter().filter(|it| it.0.0 == kind);
            let request = Request {
                subscribe: names(&self.subscribed, kind),
                initial_versions: held.map(|(key, held)| (key.1.clone(), held.0.clone())).collect(),
                ..request(kind)
            };
            if matches!(kind, Kind::Cluster | Kind::Listener) || !request.subscribe.is_empty() {
                self.send(request);
            }
        }
    }

    pub(super) fn receive(&mut self, response: &Response) {
        let kind = Kind::of(&response.type_url).unwrap();
        let resources = response.resources.iter().map(|it| Resource::decode(&**it).unwrap());
        let resources = Vec::from_iter(resources);
        let marks = resources.iter().map(|it| ((kind, it.name.clone()), it.version.clone()));
        let marks = BTreeSet::from_iter(marks);
        let mut is_rejected = std::mem::take(&mut self.is_moody)
            && !marks.is_empty()
            && marks.is_disjoint(&self.rejected_once);
        let applied = if is_rejected { resources.len() / 2 } else { resources.len() };
        for name in &response.removed {
            if matches!(kind, Kind::Cluster | Kind::Listener) {
                self.held.remove(&(kind, name.clone()));
            }
            if matches!(kind, Kind::Cluster | Kind::Endpoint) {
                self.warming.remove(name);
            }
        }
        for resource in &resources[..applied] {
            is_rejected |= !self.apply(kind, resource);
        }
        if is_rejected {
            self.rejected_once.extend(marks);
        }
        self.resubscribe();
        let error = is_rejected.then(|| Status { message: "no".to_owned(), ..Default::default() });
        self.send(Request { nonce: response.nonce.clone(), error, ..request(kind) });
        if self.warming.is_empty() {
            self.outbox.extend(self.postponed.take());
        }
        self.assert_that_nothing_dangles();
    }

    fn send(&mut self, request: Request) {
        if request.type_url == Kind::Cluster.type_url() && !self.warming.is_empty() {
            assert!(self.postponed.replace(request).is_none(), "two responses are unanswered");
        } else {
            self.outbox.push_back(request);
        }
    }

    fn apply(&mut self, kind: Kind, resource: &Resource) -> bool {
        let key = (kind, resource.name.clone());
        let Some(uses) = references(kind, &resource.resource.as_ref().unwrap().value) else {
            return false;
        };
        if !matches!(kind, Kind::Cluster | Kind::Listener) && !self.subscribed.contains(&key) {
            return true;
        }
        let is_same = self.held.get(&key).is_some_and(|it| it.0 == resource.version);
        match kind {
            Kind::Cluster if is_same => {}
            Kind::Cluster if uses.iter().any(|it| it.0 == Kind::Endpoint) => {
                _ = self.warming.insert(key.1.clone());
            }
            Kind::Cluster | Kind::Endpoint => _ = self.warming.remove(&key.1),
            _ => {}
        }
        self.held.insert(key, (resource.version.clone(), uses));
        true
    }

    fn resubscribe(&mut self) {
        let uses = self.held.values().flat_map(|it| &it.1);
        let needed = BTreeSet::from_iter(uses.filter(|it| it.0 != Kind::Cluster).cloned());
        let (new, old) = (&needed - &self.subscribed, &self.subscribed - &needed);
        self.held.retain(|key, _| !old.contains(key));
        for &kind in Kind::ALL.iter().filter(|kind| new.union(&old).any(|it| it.0 == **kind)) {
            self.outbox.push_back(Request {
                subscribe: names(&new, kind),
                unsubscribe: names(&old, kind),
                ..request(kind)
            });
        }
        self.subscribed = needed;
    }

    fn assert_that_nothing_dangles(&self) {
        for (key, (_, uses)) in self.held.iter().filter(|it| it.0.0 != Kind::Cluster) {
            let lacking =
                uses.iter().find(|it| it.0 == Kind::Cluster && !self.held.contains_key(it));
            assert_eq!(lacking, None, "{key:?} leads to a cluster that the client lacks");
        }
    }
}

pub(super) fn request(kind: Kind) -> Request {
    Request { type_url: kind.type_url().to_owned(), ..Request::default() }
}

fn names(keys: &BTreeSet<Key>, kind: Kind) -> Vec<String> {
    keys.iter().filter(|it| it.0 == kind).map(|it| it.1.clone()).collect()
}

/// `None` if it is rejected.
fn references(kind: Kind, bytes: &[u8]) -> Option<Vec<Key>> {
    let secrets = |names: [&str; 2]| names.map(|it| (Kind::Secret, it.to_owned()));
    let mut uses = Vec::new();
    match kind {
        Kind::Cluster => {
            let it = Cluster::decode(bytes).unwrap();
            it.connect_timeout.filter(|it| it.seconds != i64::from(POISON))?;
            uses.extend(it.transport_socket.iter().flat_map(|_| secrets(["leaf", "roots"])));
            uses.extend(it.eds_cluster_config.map(|_| (Kind::Endpoint, it.name)));
            if let Some(cluster::ClusterDiscoveryType::ClusterType(custom)) =
                it.cluster_discovery_type
            {
                let members = ClusterConfig::decode(&*custom.typed_config.unwrap().value).unwrap();
                uses.extend(members.clusters.into_iter().map(|it| (Kind::Cluster, it)));
            }
        }
        Kind::Listener => {
            let it = Some(Listener::decode(bytes).unwrap())
                .filter(|it| !it.name.ends_with(&format!(":{POISON}")))?;
            let with_tls = chains(&it).filter(|it| it.transport_socket.is_some());
            uses.extend(with_tls.flat_map(|_| secrets(["leaf", "inbound-roots"])));
            for proxy in filters::<TcpProxy>(&it, "tcp_proxy") {
                let Some(tcp_proxy::ClusterSpecifier::Cluster(name)) = proxy.cluster_specifier
                else {
                    panic!()
                };
                uses.push((Kind::Cluster, name));
            }
            for manager in filters::<HttpConnectionManager>(&it, "http_connection_manager") {
                match manager.route_specifier.unwrap() {
                    RouteSpecifier::Rds(rds) => uses.push((Kind::Route, rds.route_config_name)),
                    RouteSpecifier::RouteConfig(table) => uses.extend(routed(table)?),
                    other => panic!("{other:?}"),
                }
            }
        }
        Kind::Route => uses = routed(RouteConfiguration::decode(bytes).unwrap())?,
        _ => {}
    }
    Some(uses)
}

fn routed(table: RouteConfiguration) -> Option<Vec<Key>> {
    let mut clusters = Vec::new();
    for it in table.virtual_hosts.into_iter().flat_map(|it| it.routes) {
        it.r#match
            .filter(|it| !format!("{:?}", it.path_specifier).contains(&format!("/{POISON}")))?;
        let Some(route::Action::Route(action)) = it.action else { panic!() };
        match action.cluster_specifier.unwrap() {
            ClusterSpecifier::Cluster(name) => clusters.push(name),
            ClusterSpecifier::WeightedClusters(legs) => {
                clusters.extend(legs.clusters.into_iter().map(|it| it.name));
            }
            other => panic!("{other:?}"),
        }
    }
    Some(clusters.into_iter().map(|it| (Kind::Cluster, it)).collect())
}
