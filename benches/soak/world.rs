//! What the catalog should hold, and the commands that write each part of it.
//!
//! The world keeps its shape: whatever leaves is replaced in the same place, under a name that has
//! never been used. So the data stays the same size, and anything kept by name piles up.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use watchpost::config::{
    ConfigKind, Consumer, ExportedService, ExportedServices, Intention, IntentionAction,
    IntentionOp, ServiceDefaults, ServiceResolver,
};
use watchpost::mesh::{Proxy, Upstream};
use watchpost::{
    Check, CheckStatus, Command, Deregistration, Node, Registration, Service, TxnOp, Verb,
};
use watchpost_benches::Random;

use crate::peer::IMPORTER;

const PER_NODE: usize = 10;
const PER_SERVICE: usize = 100;
const SERVICES_PER_JOB: usize = 5;
const SERVICES_PER_EXPORT: usize = 10;
const UPSTREAMS: usize = 5;

#[derive(Clone, Copy)]
pub struct Size {
    pub instances: usize,
    pub proxies: usize,
    /// One service in this many has subscribers and blocking readers.
    pub read_one_in: usize,
}

impl Size {
    /// Enough services to choose upstreams from.
    pub const FEWEST_INSTANCES: usize = 1_000;

    fn nodes(self) -> usize {
        self.instances.div_ceil(PER_NODE)
    }

    /// The services that keep their names.
    pub fn services(self) -> usize {
        self.instances / PER_SERVICE
    }

    /// The services that come and go, each with one instance and one sidecar.
    pub fn jobs(self) -> Range<usize> {
        self.services()..self.services() + self.services() / SERVICES_PER_JOB
    }

    pub fn read_services(self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.jobs().end).step_by(self.read_one_in)
    }

    pub fn exports(self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.jobs().end).step_by(SERVICES_PER_EXPORT)
    }

    /// The jobs' sidecars follow the others, and these come first among the instances.
    pub fn sidecars(self) -> usize {
        self.proxies + self.jobs().len()
    }

    /// A job's sidecar and its instance.
    pub fn members_of(self, job: usize) -> [usize; 2] {
        [self.proxies, self.sidecars() + self.instances].map(|first| first + job - self.services())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { instances, proxies, .. } = self;
        let (services, nodes) = (self.services(), self.nodes());
        let (jobs, exports) = (self.jobs().len(), self.exports().len());
        write!(f, "{instances} instances of {services} services on {nodes} nodes, ")?;
        write!(f, "{proxies} proxies, {jobs} short-lived services; ")?;
        write!(f, "{} services read, {exports} exported", self.read_services().len())
    }
}

/// What makes a name unique. All have one length, and successive ones lie far apart.
#[derive(Clone, Copy)]
pub struct Suffix(u32);

impl Suffix {
    pub fn fresh(&mut self) -> Self {
        // The step is odd, so no value comes twice.
        self.0 = self.0.wrapping_add(0x9e37_79b9);
        *self
    }

    fn after(self, stem: &str) -> String {
        format!("{stem}-{:08x}", self.0)
    }
}

#[derive(Clone)]
pub struct World {
    pub size: Size,
    pub suffixes: Suffix,
    pub hosts: Vec<Host>,
    pub services: Vec<Named>,
    pub instances: Vec<Instance>,
}

#[derive(Clone)]
pub struct Host {
    pub suffix: Suffix,
    pub is_up: bool,
    pub instances: Vec<usize>,
}

/// A service, with its defaults, its resolver and its one intention.
#[derive(Clone)]
pub struct Named {
    pub suffix: Suffix,
    pub connection_limit: u32,
    pub timeout_ms: u64,
    pub caller: Suffix,
}

#[derive(Clone)]
pub struct Instance {
    pub suffix: Suffix,
    pub port: u16,
    pub is_up: bool,
    host: usize,
    service: usize,
    /// Only a sidecar has any.
    upstreams: Vec<usize>,
}

impl World {
    pub fn new(size: Size) -> Self {
        let (mut suffixes, mut random) = (Suffix(0), Random::new());
        let host = |_| Host { suffix: suffixes.fresh(), is_up: true, instances: Vec::new() };
        let mut hosts = Vec::from_iter((0..size.nodes()).map(host));
        let services = Vec::from_iter((0..size.jobs().end).map(|_| {
            let suffix = suffixes.fresh();
            Named { suffix, connection_limit: 100, timeout_ms: 1_000, caller: suffix }
        }));
        let lasting = |count| (0..count).map(move |number| number % size.services());
        let sidecars = lasting(size.proxies).chain(size.jobs()).enumerate();
        let typical = lasting(size.instances).chain(size.jobs()).enumerate();
        let placed = sidecars
            .map(|(number, service)| (number, service, UPSTREAMS))
            .chain(typical.map(|(number, service)| (number / PER_NODE, service, 0)));
        let mut instances = Vec::new();
        for (host, service, calls) in placed {
            let (host, mut upstreams) = (host % size.nodes(), Vec::new());
            while upstreams.len() < calls {
                let called = random.below(size.services());
                if called != service && !upstreams.contains(&called) {
                    upstreams.push(called);
                }
            }
            hosts[host].instances.push(instances.len());
            let suffix = suffixes.fresh();
            instances.push(Instance { suffix, port: 8080, is_up: true, host, service, upstreams });
        }
        Self { size, suffixes, hosts, services, instances }
    }

    /// The commands that take an empty catalog to this world.
    pub fn commands(&self) -> impl Iterator<Item = Command> {
        let hosts = (0..self.hosts.len()).map(|host| self.register_host(host));
        let instances = (0..self.instances.len()).map(|instance| self.register(instance));
        let entries = (0..self.services.len())
            .flat_map(|it| [self.set_defaults(it), self.set_resolver(it), self.allow_caller(it)]);
        hosts.chain(instances).chain(entries).chain([self.set_exports()])
    }

    pub fn service_name(&self, service: usize) -> String {
        self.services[service].suffix.after("service")
    }

    /// The instance's node and ID.
    pub fn locate(&self, instance: usize) -> (String, String) {
        let instance = &self.instances[instance];
        (self.node(instance.host).name, instance.suffix.after("instance"))
    }

    pub fn register_host(&self, host: usize) -> Command {
        let alive = Check::new("serfHealth", status(self.hosts[host].is_up));
        Registration::new(self.node(host)).with_check(alive).into()
    }

    pub fn deregister_host(&self, host: usize) -> Command {
        Deregistration::node(self.node(host).name).into()
    }

    pub fn register(&self, instance: usize) -> Command {
        let Instance { port, host, service, upstreams, .. } = &self.instances[instance];
        let (name, check) = (self.service_name(*service), self.check(instance));
        let service = if upstreams.is_empty() {
            Service::new(name).with_tags(["v1"])
        } else {
            let ports = upstreams.iter().zip(9000..);
            let proxy = ports.fold(Proxy::new(&name), |proxy, (&called, port)| {
                let upstream = Upstream::new(self.service_name(called));
                proxy.with_upstream(upstream.with_local_bind_port(port))
            });
            Service::connect_proxy(format!("{name}-proxy"), name).with_proxy(proxy)
        };
        let service = service.with_id(&check.service_id).with_port(*port);
        Registration::new(self.node(*host)).with_service(service).with_check(check).into()
    }

    pub fn deregister(&self, instance: usize) -> Command {
        let (node, id) = self.locate(instance);
        Deregistration::service(node, id).into()
    }

    pub fn report(&self, instance: usize) -> Command {
        vec![TxnOp::check(Verb::Set, self.check(instance))].into()
    }

    pub fn set_defaults(&self, service: usize) -> Command {
        let defaults = ServiceDefaults::new(self.service_name(service));
        defaults.with_max_inbound_connections(self.services[service].connection_limit).into()
    }

    pub fn set_resolver(&self, service: usize) -> Command {
        let timeout = Duration::from_millis(self.services[service].timeout_ms);
        ServiceResolver::new(self.service_name(service)).with_connect_timeout(timeout).into()
    }

    pub fn delete_entry(&self, kind: ConfigKind, service: usize) -> Command {
        Command::delete_config(kind, self.service_name(service), None)
    }

    pub fn allow_caller(&self, service: usize) -> Command {
        let (source, destination) = self.call_to(service);
        IntentionOp::Set(Intention::new(source, destination, IntentionAction::Allow)).into()
    }

    pub fn forget_caller(&self, service: usize) -> Command {
        let (source, destination) = self.call_to(service);
        IntentionOp::remove(source, "", destination).into()
    }

    pub fn set_exports(&self) -> Command {
        let exports = self.size.exports().map(|service| {
            ExportedService::new(self.service_name(service)).with_consumer(Consumer::new(IMPORTER))
        });
        exports.fold(ExportedServices::new(), ExportedServices::with_service).into()
    }

    fn node(&self, host: usize) -> Node {
        let address = std::net::Ipv4Addr::from((10 << 24) + host as u32);
        Node::new(self.hosts[host].suffix.after("node"), address.to_string())
    }

    fn check(&self, instance: usize) -> Check {
        let (node, id) = self.locate(instance);
        let check = Check::new(format!("service:{id}"), status(self.instances[instance].is_up));
        check.with_node(node).for_service(id)
    }

    fn call_to(&self, service: usize) -> (String, String) {
        (self.services[service].caller.after("caller"), self.service_name(service))
    }
}

fn status(is_up: bool) -> CheckStatus {
    if is_up { CheckStatus::Passing } else { CheckStatus::Critical }
}
