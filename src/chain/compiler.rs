//! The compiler's state, its entry point, the router, and the checks on the whole chain.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::budget::Budget;
use super::entries::{Entries, Source, given_or};
use super::request::Customization;
use super::{
    Chain, ChainError, ChainNode, ChainRequest, ChainRoute, NodeKey, RouterNode, SplitterNode,
    Target, TargetId,
};
use crate::model::config::{
    ConfigEntry, ConfigKind, HttpMatch, Route, RouteDestination, RouteMatch, ServiceDefaults,
    ServiceRouter, ServiceSplitter, is_http_like,
};
use crate::model::{clip, folded};

/// Compiles a service's chain from the entries that `entries` finds by kind and name.
///
/// `entries` should ignore the case of the name. It is asked for each entry at most once, and only
/// for those that bear on the result, so watching its reads watches exactly the chain. The entries
/// need not have been validated. A service that nobody registered still has a chain.
///
/// A peer's service is final: no redirect, subset, failover or external SNI applies to it. It
/// takes its timeouts, load balancer and gateway mode from the local entries of its name.
///
/// # Errors
///
/// If the entries do not fit together, or pass a [`ChainLimit`](super::ChainLimit).
pub fn compile(
    request: &ChainRequest,
    entries: impl Fn(ConfigKind, &str) -> Option<ConfigEntry>,
) -> Result<Chain, ChainError> {
    Compiler::new(request, &entries).run()
}

/// Gives each name the spelling in which it was first met, so that IDs can compare exactly.
#[derive(Default)]
pub(super) struct Spellings(HashMap<String, String>);

impl Spellings {
    pub(super) fn of(&mut self, name: &str) -> String {
        self.0.entry(folded(name)).or_insert_with(|| name.to_owned()).clone()
    }
}

/// A splitter whose legs all lead to resolvers.
pub(super) struct Flattened {
    pub node: SplitterNode,
    /// How deep it was nested, itself included.
    pub levels: usize,
}

/// Adds only what the finished chain holds, so that nothing needs pruning.
pub(super) struct Compiler<'a> {
    pub request: &'a ChainRequest,
    pub entries: Entries<'a>,
    pub budget: Budget,
    pub services: Spellings,
    pub datacenters: Spellings,
    pub peers: Spellings,
    pub customization: Customization,
    pub flattened: HashMap<String, Rc<Flattened>>,
    pub nodes: BTreeMap<NodeKey, ChainNode>,
    pub targets: BTreeMap<TargetId, Target>,
    /// That of the first service met; empty until then.
    protocol: String,
}

impl<'a> Compiler<'a> {
    fn new(request: &'a ChainRequest, source: Source<'a>) -> Self {
        Self {
            request,
            entries: Entries::new(source),
            budget: Budget::new(clip(&request.service)),
            services: Spellings::default(),
            datacenters: Spellings::default(),
            peers: Spellings::default(),
            customization: Customization::default(),
            flattened: HashMap::new(),
            nodes: BTreeMap::new(),
            targets: BTreeMap::new(),
            protocol: String::new(),
        }
    }

    fn run(mut self) -> Result<Chain, ChainError> {
        let request = self.request;
        if request.service.is_empty() {
            return Err(ChainError::MissingServiceName);
        }
        // Met first, the request's spellings hold throughout.
        let root = self.local_target(&request.service, "");
        let start_node = self.start(&root)?;
        self.check_target_texts()?;

        let global = self.entries.proxy_defaults();
        let own = self.entries.get::<ServiceDefaults>(&root.service);
        let global_extensions = global.iter().flat_map(|it| &it.envoy_extensions);
        let own_extensions = own.iter().flat_map(|it| &it.envoy_extensions);
        Ok(Chain {
            default: matches!(
                self.nodes.get(&start_node),
                Some(ChainNode::Resolver(node)) if node.default && node.target == root
            ),
            service_name: root.service,
            datacenter: root.datacenter,
            customization_hash: self.customization.hash(),
            protocol: self.protocol,
            service_meta: own.as_ref().map(|it| it.meta.clone()).unwrap_or_default(),
            envoy_extensions: global_extensions.chain(own_extensions).cloned().collect(),
            virtual_ips: Vec::new(),
            start_node,
            nodes: self.nodes,
            targets: self.targets,
        })
    }

    /// Builds every node, settles the protocol, and returns the first node.
    fn start(&mut self, root: &TargetId) -> Result<NodeKey, ChainError> {
        let wanted = self.request.protocol.to_lowercase();
        let skips_routing = !wanted.is_empty() && !is_http_like(&wanted);
        let start = if skips_routing {
            self.add_resolver(root.clone())?
        } else if let Some(router) = self.entries.get::<ServiceRouter>(&root.service) {
            self.add_router(&root.service, &router)?
        } else {
            self.add_splitter_or_resolver(root.clone())?
        };
        if !matches!(start, NodeKey::Resolver(_)) && !is_http_like(&self.protocol) {
            let protocol = clip(&self.protocol);
            return Err(ChainError::NotHttp { chain: clip(&root.service), protocol });
        }
        // An override counts if it changes the protocol, or hides a router or a splitter. Those
        // are looked up last, so that a chain watches them only when its hash depends on them.
        if !wanted.is_empty()
            && (wanted != self.protocol || (skips_routing && self.has_routing(&root.service)))
        {
            self.customization.protocol.clone_from(&wanted);
            self.protocol = wanted;
        }
        Ok(start)
    }

    fn has_routing(&mut self, service: &str) -> bool {
        self.entries.get::<ServiceRouter>(service).is_some()
            || self.entries.get::<ServiceSplitter>(service).is_some()
    }

    fn add_router(&mut self, service: &str, router: &ServiceRouter) -> Result<NodeKey, ChainError> {
        self.check_protocol(service)?;
        let mut routes = Vec::with_capacity(router.routes.len() + 1);
        for definition in router.routes.iter().cloned().chain([catch_all(service)]) {
            let target = match &definition.destination {
                Some(to) => self.local_target(given_or(&to.service, service), &to.service_subset),
                None => self.local_target(service, ""),
            };
            let next_node = self.add_splitter_or_resolver(target)?;
            routes.push(ChainRoute { definition, next_node });
        }
        let key = NodeKey::Router(service.to_owned());
        self.nodes.insert(key.clone(), ChainNode::Router(RouterNode { routes }));
        Ok(key)
    }

    /// A target in the request's datacenter. Valid subset names are in lower case.
    pub(super) fn local_target(&mut self, service: &str, subset: &str) -> TargetId {
        TargetId::new(self.services.of(service), self.datacenters.of(&self.request.datacenter))
            .with_subset(folded(subset))
    }

    /// Requires the service to speak the protocol of those met before it.
    pub(super) fn check_protocol(&mut self, service: &str) -> Result<(), ChainError> {
        let found = self.entries.protocol(service);
        if self.protocol.is_empty() {
            self.protocol = found;
        } else if found != self.protocol {
            return Err(ChainError::InconsistentProtocols {
                chain: clip(&self.request.service),
                service: clip(service),
                found: clip(&found),
                expected: clip(&self.protocol),
            });
        }
        Ok(())
    }

    fn check_target_texts(&self) -> Result<(), ChainError> {
        let mut owners = HashMap::new();
        for id in self.targets.keys() {
            if let Some(other) = owners.insert(folded(&id.to_string()), id) {
                return Err(ChainError::AmbiguousTargets(other.clone().into(), id.clone().into()));
            }
        }
        Ok(())
    }
}

fn catch_all(service: &str) -> Route {
    let http = HttpMatch { path_prefix: "/".into(), ..HttpMatch::default() };
    let destination = RouteDestination { service: service.into(), ..RouteDestination::default() };
    Route { matcher: Some(RouteMatch { http: Some(http) }), destination: Some(destination) }
}
