//! Random runs, over so few names that everything collides.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use watchpost::config::{ConfigKind, Consumer, ExportedService, ExportedServices, ServiceResolver};
use watchpost::mesh::Connect;
use watchpost::{
    Check, CheckStatus, Command, Deregistration, Node, NodeId, Registration, Service, ServiceKind,
};

/// Always exported, so that a change to it shows when the peer has caught up.
pub const MARKER: &str = "marker";

const NODES: &[&str] = &["n1", "N1", "n2", "n3"];
const IDS: &[&str] = &["i1", "I1", "i2", "i3"];
const NAMES: &[&str] = &["api", "API", "db", "db", "web", "consul", "db-sidecar-proxy"];
const CHECKS: &[&str] = &["c1", "C1", "c2", "_node_maintenance", "_service_maintenance:i1"];

/// A number is that of a side.
#[derive(Clone, Debug)]
pub enum Step {
    Write(usize, Command),
    Save(usize),
    Restore(usize),
    Disconnect,
    /// Reconnects if need be, waits until all is quiet, and compares.
    Settle,
}

pub fn run() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        32 => (0..2_usize, command()).prop_map(|(side, command)| Step::Write(side, command)),
        1 => (0..2_usize).prop_map(Step::Save),
        1 => (0..2_usize).prop_map(Step::Restore),
        1 => Just(Step::Disconnect),
        5 => Just(Step::Settle),
    ];
    vec(step, 1..120)
}

/// For both sides. `north` also gets `db`.
pub fn exports(names: &[&str]) -> Command {
    let to = |name: &str, peer| ExportedService::new(name).with_consumer(Consumer::new(peer));
    let names = names.iter().chain(&[MARKER]);
    let listed = names.map(|name| to(name, "east").with_consumer(Consumer::new("West")));
    let entry = ExportedServices::new().with_service(to("db", "north"));
    listed.fold(entry, ExportedServices::with_service).into()
}

fn command() -> impl Strategy<Value = Command> {
    let resolver = (select(NAMES), any::<bool>()).prop_map(|(name, set)| match set {
        true => ServiceResolver::new(name).into(),
        false => Command::delete_config(ConfigKind::ServiceResolver, name, None),
    });
    prop_oneof![
        14 => registration().prop_map(Command::from),
        2 => (select(NODES), select(IDS)).prop_map(|(at, id)| Deregistration::service(at, id).into()),
        2 => (select(NODES), select(CHECKS)).prop_map(|(at, id)| Deregistration::check(at, id).into()),
        1 => select(NODES).prop_map(|node| Deregistration::node(node).into()),
        2 => subsequence(&["*", "Api", "db", "web", "consul"], 0..4).prop_map(|it| exports(&it)),
        2 => resolver,
    ]
}

pub fn node(names: &'static [&'static str]) -> impl Strategy<Value = Node> {
    (select(names), 0..6_u128, 1..3).prop_map(|(name, id, host)| {
        let mut node = Node::new(name, format!("10.0.0.{host}"));
        node.id = (id > 2).then(|| NodeId::from_u128(id));
        node
    })
}

pub fn status() -> impl Strategy<Value = CheckStatus> {
    select(&[CheckStatus::Passing, CheckStatus::Warning, CheckStatus::Critical])
}

fn registration() -> impl Strategy<Value = Registration> {
    let service =
        (select(NAMES), select(IDS), 0..8, 1..3_u16).prop_map(|(name, id, kind, port)| {
            let service = match kind {
                0 => Service::connect_proxy("proxy", name),
                1 => Service::new(name).with_connect(Connect::new().with_native(true)),
                2 | 3 => Service::new(name).with_kind(ServiceKind::MeshGateway),
                _ => Service::new(name),
            };
            service.with_id(id).with_port(port).with_tags([format!("v{port}")])
        });
    let check = proptest::option::weighted(0.4, (select(CHECKS), status(), any::<bool>()));
    (node(NODES), any::<bool>(), service, check).prop_map(|(node, skip, service, check)| {
        let mut request = Registration::new(node).with_skip_node_update(skip);
        request.checks.extend(check.map(|(id, status, owned)| {
            Check::new(id, status).for_service(if owned { &*service.id } else { "" })
        }));
        request.with_service(service)
    })
}
