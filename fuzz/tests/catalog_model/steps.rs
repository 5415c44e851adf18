//! Generates runs. Names are few and in mixed case, so that commands keep meeting the same records.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use watchpost::mesh::{Connect, Proxy};
use watchpost::{
    Check, CheckStatus, Command, Deregistration, Node, NodeId, Registration, Scope, Service,
    ServiceKind, TxnOp, Verb,
};

use crate::query::Lens;

/// The first two share a prefix, which is also a node's name.
pub const IDS: [NodeId; 3] = [
    NodeId::from_u128(0xab1 << 116),
    NodeId::from_u128(0xab2 << 116),
    NodeId::from_u128(0xcd << 120),
];

const NODES: &[&str] = &["ab", "AB", "birch", "birch", "Cedar", "cedar"];
const SERVICES: &[&str] = &["web", "web", "Web", "api", "API", "db"];
const INSTANCES: &[&str] = &["i1", "I1", "i2"];
const CHECKS: &[&str] = &["c1", "c1", "C1", "serfHealth", "SERFHEALTH"];

/// The spellings of each peer, partition and namespace.
type Spellings = &'static [&'static str];
const PEERS: &[Spellings] = &[&[""], &[""], &[""], &[""], &["east", "East"], &["west"]];
const PARTITIONS: &[Spellings] = &[&["", "", "Default"], &["eu", "eu", "EU"]];
const NAMESPACES: &[Spellings] = &[&["", "", "default"], &["shop", "shop", "Shop"]];

#[derive(Clone, Debug)]
pub struct Run {
    pub lenses: [Lens; 3],
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    /// How many indexes to skip. With none, the catalog picks the index.
    pub gap: u64,
    /// Whether the watch sets wait during the command, or only ask afterwards.
    pub armed: bool,
}

#[derive(Clone, Debug)]
pub enum Action {
    Apply(Command),
    /// The expected indexes are filled in when the records are known.
    Transact(Vec<(TxnOp, Guess)>),
    Repeat,
}

#[derive(Clone, Copy, Debug)]
pub enum Guess {
    Right,
    TooHigh,
    Zero,
}

/// Where most of a run's commands go.
type Home = [Spellings; 3];
type Place = [&'static str; 3];

pub fn run() -> impl Strategy<Value = Run> {
    [select(PEERS), select(PARTITIONS), select(NAMESPACES)].prop_flat_map(|home| {
        let step = (action(home), select(&[0, 0, 1, 7][..]), any::<bool>())
            .prop_map(|(action, gap, armed)| Step { action, gap, armed });
        (lenses(home), vec(step, 1..70)).prop_map(|(lenses, steps)| Run { lenses, steps })
    })
}

fn place([peer, partition, namespace]: Home) -> impl Strategy<Value = Place> {
    let near = |home: Spellings, all: &[Spellings], odds| prop_oneof![odds => select(home), 1 => select(all.concat())];
    [near(peer, PEERS, 6), near(partition, PARTITIONS, 4), near(namespace, NAMESPACES, 3)]
}

fn scope([peer, partition, namespace]: Place) -> Scope {
    Scope::peer(peer).with_partition(partition).with_namespace(namespace)
}

/// The home scope as it is, a wildcard over it, and a selection nearby.
fn lenses(home: Home) -> impl Strategy<Value = [Lens; 3]> {
    let [peer, partition, namespace] = home.map(|spellings| spellings[0]);
    let wild = select(vec![[peer, "*", "*"], [peer, "*", namespace], [peer, partition, "*"]]);
    let anywhere = prop_oneof![place(home), wild.clone()];
    let selected = (anywhere, subsequence(&["V1", "v2"], 0..=2), any::<[bool; 2]>());
    (wild, selected).prop_map(move |(wild, (place, tags, [in_zone_a, passing]))| {
        [
            Lens::of(scope([peer, partition, namespace])),
            Lens::of(scope(wild)),
            Lens { scope: scope(place), tags, in_zone_a, passing },
        ]
    })
}

fn node() -> impl Strategy<Value = Node> {
    let zone = select(&["a", "a", "A"][..]);
    (select(NODES), weighted(0.6, select(&IDS[..])), zone).prop_map(|(name, id, zone)| {
        let mut node = Node::new(name, "10.0.0.1").with_meta("zone", zone);
        node.id = id;
        node
    })
}

fn service() -> impl Strategy<Value = Service> {
    let plain =
        (select(SERVICES), select(INSTANCES), subsequence(&["v1", "V2"], 0..=2), 80..82_u16)
            .prop_map(|(name, id, tags, port)| {
                Service::new(name).with_id(id).with_tags(tags).with_port(port)
            });
    (plain, select(SERVICES), 0..7).prop_map(|(service, destination, role)| match role {
        0 | 1 => service,
        2 => service.with_connect(Connect::new().with_native(true)),
        3 => service.with_kind(ServiceKind::MeshGateway),
        _ => service.with_kind(ServiceKind::ConnectProxy).with_proxy(Proxy::new(destination)),
    })
}

fn check() -> impl Strategy<Value = Check> {
    use CheckStatus::{Critical, Passing, Warning};
    let status = select(&[Passing, Passing, Warning, Critical][..]);
    (select(CHECKS), status, weighted(0.5, select(INSTANCES)))
        .prop_map(|(id, status, owner)| Check::new(id, status).for_service(owner.unwrap_or("")))
}

fn registration(home: Home) -> impl Strategy<Value = Command> {
    let records = (node(), weighted(0.75, service()), vec(check(), 0..3));
    (place(home), records, prop::bool::weighted(0.4), prop::bool::weighted(0.02)).prop_map(
        |([peer, partition, namespace], (node, service, checks), skip, wrong_command)| {
            let mut request = Registration::new(node.with_peer(peer).with_partition(partition));
            request.skip_node_update = skip;
            request.service = service.map(|service| service.with_namespace(namespace));
            request.checks = checks.into_iter().map(|it| it.with_namespace(namespace)).collect();
            if peer.is_empty() == wrong_command {
                Command::Import(Box::new(request))
            } else {
                request.into()
            }
        },
    )
}

fn deregistration(home: Home) -> impl Strategy<Value = Command> {
    let ids = (weighted(0.4, select(INSTANCES)), weighted(0.6, select(CHECKS)));
    (place(home), select(NODES), ids).prop_map(|(place, node, (service, check))| {
        let mut request = Deregistration::service(node, service.unwrap_or(""));
        request.check_id = check.unwrap_or("").to_owned();
        request.in_scope(&scope(place)).into()
    })
}

fn operation(home: Home, verb: impl Strategy<Value = Verb>) -> impl Strategy<Value = TxnOp> {
    (place(home), verb, 0..5, node(), service(), check()).prop_map(
        |([_, partition, namespace], verb, record, node, service, check)| match record {
            0 => TxnOp::node(verb, node.with_partition(partition)),
            1 | 2 => {
                let service = service.with_partition(partition).with_namespace(namespace);
                TxnOp::service(verb, node.name, service)
            }
            _ => {
                let check = check.with_partition(partition).with_namespace(namespace);
                TxnOp::check(verb, check.with_node(node.name))
            }
        },
    )
}

fn transaction(home: Home) -> impl Strategy<Value = Vec<(TxnOp, Guess)>> {
    use Guess::{Right, TooHigh, Zero};
    use Verb::{Cas, Delete, DeleteCas, Get, Set};
    let verb = || select(&[Get, Set, Set, Cas, Cas, Delete, DeleteCas][..]);
    let guess = || select(&[Right, Right, Right, Right, TooHigh, Zero][..]);
    let any = |count| vec((operation(home, verb()), guess()), count);
    // Chance alone seldom comes back to a record that the transaction has just written.
    let revisit = (operation(home, Just(Set)), any(0..2), select(&[Delete, DeleteCas, Cas][..]))
        .prop_map(|(first, between, then)| {
            let mut last = first.clone();
            if let TxnOp::Node { verb, .. }
            | TxnOp::Service { verb, .. }
            | TxnOp::Check { verb, .. } = &mut last
            {
                *verb = then;
            }
            [vec![(first, Right)], between, vec![(last, Right)]].concat()
        });
    prop_oneof![2 => any(0..4), 1 => revisit]
}

fn metadata() -> impl Strategy<Value = Command> {
    (select(&["k", "K", "m"][..]), weighted(0.7, select(&["x", "y"][..]))).prop_map(
        |(key, value)| match value {
            Some(value) => Command::set_system_metadata(key, value),
            None => Command::delete_system_metadata(key),
        },
    )
}

fn action(home: Home) -> impl Strategy<Value = Action> {
    prop_oneof![
        14 => registration(home).prop_map(Action::Apply),
        4 => deregistration(home).prop_map(Action::Apply),
        7 => transaction(home).prop_map(Action::Transact),
        1 => metadata().prop_map(Action::Apply),
        1 => Just(Action::Repeat),
    ]
}
