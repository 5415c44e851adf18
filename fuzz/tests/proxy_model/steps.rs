//! Generates runs. Names and addresses are few, so that proxies keep meeting the same records.

use std::fmt;

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, from_value, json};
use watchpost::acl::{Access, Rules, SecretHash, Token};
use watchpost::certificates::TrustBundle;
use watchpost::config::{ConfigEntry, ConfigKind, Intention, IntentionAction, IntentionOp};
use watchpost::mesh::VirtualIp;
use watchpost::{
    Check, CheckDefinition, CheckStatus, Command, Deregistration, Node, Registration, Scope,
    Service,
};

pub const HOME: &str = "dc1";
pub const AWAY: &str = "dc2";
pub const PEER: &str = "east";

const SECRET: &str = "secret";
const NODES: &[&str] = &["n1", "n2", "n3"];
const INSTANCES: &[&str] = &["a", "b", "c"];
/// The instance that every sidecar says it runs beside.
const BESIDE: &str = "app";
const SERVICES: &[&str] = &["web", "web", "api", "api", "db", "DB"];
const GATEWAY_MODES: &[&str] = &["", "", "", "none", "local", "remote"];

#[derive(Clone, Debug)]
pub struct Run {
    pub has_grace_period: bool,
    pub has_burst_window: bool,
    /// Each with whether a check point follows it.
    pub steps: Vec<(Step, bool)>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Home(Write),
    Away(Write),
    Save,
    RestoreHome,
    RestoreAway,
    RotateRoot,
    Watch(Key),
    /// Counts around the watchers that there are.
    Cancel(usize),
    /// As `Cancel`, and then watches the same proxy again.
    Reconnect(usize),
    /// Watches again each proxy whose watch has ended, while that watch is still held.
    Retry,
    OutlastGrace,
}

/// Prints as JSON, which keeps a failing run short.
#[derive(Clone)]
pub struct Write(pub Command);

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).expect("commands are plain data"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub node: &'static str,
    pub id: &'static str,
    pub has_token: bool,
}

impl Key {
    pub fn token(self) -> Option<SecretHash> {
        self.has_token.then(|| SecretHash::of(SECRET))
    }
}

pub fn run() -> impl Strategy<Value = Run> {
    let opening = prop_oneof![
        8 => registration(HOME).prop_map(home),
        3 => registration(AWAY).prop_map(away),
        2 => import().prop_map(home),
        3 => entry().prop_map(home),
        1 => Just(home(virtual_ips("on"))),
    ];
    let parts = (
        vec(opening, 0..40),
        vec(key().prop_map(Step::Watch), 0..10),
        vec((step(), prop::bool::weighted(0.6)), 0..60),
    );
    (any::<[bool; 2]>(), parts).prop_map(|(flags, (opening, watches, rest))| {
        let [has_grace_period, has_burst_window] = flags;
        let start = opening.into_iter().chain([Step::Save]).chain(watches);
        let steps = start.map(|step| (step, false)).chain(rest).collect();
        Run { has_grace_period, has_burst_window, steps }
    })
}

fn step() -> impl Strategy<Value = Step> {
    let writes = prop_oneof![
        12 => registration(HOME).prop_map(home),
        4 => deregistration(Scope::local()).prop_map(home),
        5 => registration(AWAY).prop_map(away),
        1 => deregistration(Scope::local()).prop_map(away),
        5 => import().prop_map(home),
        1 => deregistration(Scope::peer(PEER)).prop_map(home),
        14 => entry().prop_map(home),
        4 => intention().prop_map(home),
        6 => tokens().prop_map(home),
        1 => select(&["on", "on", ""][..]).prop_map(virtual_ips).prop_map(home),
    ];
    prop_oneof![
        50 => writes,
        2 => Just(Step::Save),
        2 => Just(Step::RestoreHome),
        1 => Just(Step::RestoreAway),
        1 => Just(Step::RotateRoot),
        6 => key().prop_map(Step::Watch),
        2 => (0..12_usize).prop_map(Step::Cancel),
        3 => (0..12_usize).prop_map(Step::Reconnect),
        3 => Just(Step::Retry),
        1 => Just(Step::OutlastGrace),
    ]
}

fn home(command: Command) -> Step {
    Step::Home(Write(command))
}

fn away(command: Command) -> Step {
    Step::Away(Write(command))
}

fn key() -> impl Strategy<Value = Key> {
    let parts = (select(&NODES[..2]), select(INSTANCES), any::<bool>());
    parts.prop_map(|(node, id, has_token)| Key { node, id, has_token })
}

fn node() -> impl Strategy<Value = Node> {
    (0..NODES.len(), prop::bool::weighted(0.1)).prop_map(|(number, has_moved)| {
        let address = format!("10.0.0.{}", if has_moved { 9 } else { number });
        Node::new(NODES[number], address).with_tagged_address("wan", "198.51.100.1")
    })
}

fn registration(datacenter: &'static str) -> impl Strategy<Value = Command> {
    let addresses = &["", "", "10.0.0.1", "10.0.0.9"][..];
    let statuses = select(&[CheckStatus::Passing, CheckStatus::Warning, CheckStatus::Critical][..]);
    let parts = (node(), weighted(0.85, service(addresses)), weighted(0.7, statuses));
    parts.prop_map(move |(node, service, status)| {
        let mut request = Registration::new(node.with_datacenter(datacenter));
        let owner = service.as_ref().map_or("", |it| &it.id);
        request.checks.extend(status.map(|status| check(owner, status)));
        request.service = service;
        request.into()
    })
}

fn import() -> impl Strategy<Value = Command> {
    let addresses = &["", "10.0.0.1", "lb.example.com"][..];
    let instance = (node(), service(addresses)).prop_map(|(node, service)| {
        let request = Registration::new(node.with_peer(PEER));
        Command::import(request.with_service(service.with_peer(PEER)))
    });
    let bundle = select(&["old", "new"][..])
        .prop_map(|pem| TrustBundle::new(PEER, "east.test", vec![pem.to_owned()]).into());
    let no_bundle = Just(Command::delete_trust_bundle(PEER));
    prop_oneof![6 => instance, 3 => bundle, 1 => no_bundle]
}

fn deregistration(scope: Scope) -> impl Strategy<Value = Command> {
    (select(NODES), select(INSTANCES), 0..6).prop_map(move |(node, id, which)| {
        let request = match which {
            0 => Deregistration::node(node),
            1 => Deregistration::check(node, format!("check-{id}")),
            _ => Deregistration::service(node, id),
        };
        request.in_scope(&scope).into()
    })
}

fn check(owner: &str, status: CheckStatus) -> Check {
    let definition = CheckDefinition::new().with_http("http://localhost/health");
    Check::new(format!("check-{owner}"), status).with_definition(definition).for_service(owner)
}

fn service(addresses: &'static [&'static str]) -> impl Strategy<Value = Service> {
    let sidecar = (select(SERVICES), proxy()).prop_map(|(name, mut proxy)| {
        proxy["DestinationServiceName"] = json!(name);
        json!({"Kind": "connect-proxy", "Service": format!("{name}-proxy"), "Proxy": proxy})
    });
    let typical = (select(SERVICES), any::<bool>())
        .prop_map(|(name, native)| json!({"Service": name, "Connect": {"Native": native}}));
    let kind = prop_oneof![
        12 => sidecar,
        2 => typical,
        3 => select(SERVICES).prop_map(|name| json!({"Service": name, "ID": BESIDE})),
        2 => Just(json!({"Kind": "ingress-gateway", "Service": "front"})),
        2 => Just(json!({"Kind": "mesh-gateway", "Service": "border"})),
    ];
    let parts = (kind, select(INSTANCES), select(addresses), select(&["1", "2"][..]));
    parts.prop_map(|(kind, id, address, version)| {
        let service: Service = from_value(kind).expect("it is a service");
        let id = if service.id == BESIDE { BESIDE } else { id };
        service.with_id(id).with_port(80).with_address(address).with_meta("version", version)
    })
}

fn proxy() -> impl Strategy<Value = Value> {
    let modes = select(&["", "direct", "transparent", "transparent"][..]);
    let parts = (modes, select(GATEWAY_MODES), any::<[bool; 2]>());
    (parts, vec(upstream(), 0..4)).prop_map(|((mode, gateway, flags), mut upstreams)| {
        for (port, upstream) in (9000..).zip(&mut upstreams) {
            upstream["LocalBindPort"] = json!(port);
        }
        json!({
            "Mode": mode,
            "MeshGateway": {"Mode": gateway},
            "TransparentProxy": {"DialedDirectly": flags[0]},
            "Expose": {"Checks": flags[1]},
            "DestinationServiceID": BESIDE,
            "Upstreams": upstreams,
        })
    })
}

fn upstream() -> impl Strategy<Value = Value> {
    let oddity = prop_oneof![
        5 => Just(json!({})),
        3 => Just(json!({"Datacenter": AWAY})),
        2 => Just(json!({"DestinationPeer": PEER})),
        1 => Just(json!({"Config": {"protocol": "tcp"}})),
    ];
    (oddity, select(SERVICES), select(GATEWAY_MODES)).prop_map(|(mut upstream, name, gateway)| {
        upstream["DestinationName"] = json!(name);
        upstream["MeshGateway"] = json!({"Mode": gateway});
        upstream
    })
}

/// Many break a chain, and must then be refused and change nothing.
fn entry() -> impl Strategy<Value = Command> {
    let names = [select(SERVICES), select(SERVICES)];
    let parts = (names, select(GATEWAY_MODES), any::<bool>(), any::<prop::sample::Index>());
    (parts, prop::bool::weighted(0.15)).prop_map(|((names, gateway, flag, which), deletes)| {
        let (kind, name, mut body) = which.get(&entries(names, gateway, flag)).clone();
        if deletes {
            return Command::delete_config(kind, name, None);
        }
        body["Kind"] = json!(kind);
        if kind != ConfigKind::Mesh {
            body["Name"] = json!(name);
        }
        from_value::<ConfigEntry>(body).expect("it is an entry").into()
    })
}

fn entries<'a>(
    [name, other]: [&'a str; 2],
    gateway: &str,
    flag: bool,
) -> Vec<(ConfigKind, &'a str, Value)> {
    use ConfigKind::*;
    let (gateway, direct) = (json!({"Mode": gateway}), json!({"DialedDirectly": flag}));
    let (http, mode) = (json!({"protocol": "http"}), if flag { "transparent" } else { "" });
    let subsets = json!({
        "v1": {"Filter": "Service.Meta.version == 1"},
        "v2": {"Filter": "Service.Meta.version == 2"},
    });
    let failover = |to| json!({"Failover": {"*": {"Targets": to}}});
    let to_v1 = json!({"v2": {"ServiceSubset": "v1"}});
    let both_subsets = json!({"Subsets": subsets, "DefaultSubset": "v2", "Failover": to_v1});
    let listener = |protocol, service| {
        let listener = json!({"Port": 80, "Protocol": protocol, "Services": [{"Name": service}]});
        json!({"TLS": {"Enabled": flag}, "Listeners": [listener]})
    };
    let overrides = json!([{"Name": other, "MeshGateway": gateway, "Protocol": "tcp"}]);
    let splits = json!([{"Weight": 50}, {"Weight": 50, "Service": other}]);
    let route = json!({"Match": {"HTTP": {"PathPrefix": "/x"}}, "Destination": {"Service": other}});
    let export = json!({"Name": if flag { "*" } else { name }, "Consumers": [{"Peer": PEER}]});
    vec![
        (ProxyDefaults, "global", json!({"Config": http, "MeshGateway": gateway})),
        (ProxyDefaults, "global", json!({"Config": http, "Mode": mode})),
        (ProxyDefaults, "global", json!({"Config": http, "TransparentProxy": direct})),
        (ServiceDefaults, name, json!({"Mode": mode, "MeshGateway": gateway})),
        (ServiceDefaults, name, json!({"Protocol": "http", "TransparentProxy": direct})),
        (ServiceDefaults, name, json!({"UpstreamConfig": {"Overrides": overrides}})),
        (ServiceDefaults, name, json!({"UpstreamConfig": {"Defaults": {"MeshGateway": gateway}}})),
        (ServiceResolver, name, json!({"Subsets": subsets, "DefaultSubset": "v1"})),
        (ServiceResolver, name, both_subsets.clone()),
        (ServiceResolver, other, both_subsets),
        (ServiceResolver, name, json!({"Redirect": {"Service": other}})),
        (ServiceResolver, name, failover(json!([{"Datacenter": AWAY}, {"Service": other}]))),
        (ServiceResolver, name, failover(json!([{"Peer": PEER}]))),
        (ServiceSplitter, name, json!({"Splits": splits})),
        (ServiceRouter, name, json!({"Routes": [route]})),
        (IngressGateway, "front", listener("tcp", name)),
        (IngressGateway, "front", listener("http", name)),
        (IngressGateway, "front", listener("http", "*")),
        (ExportedServices, "default", json!({"Services": [export]})),
        (Mesh, "mesh", json!({"TransparentProxy": {"MeshDestinationsOnly": flag}})),
    ]
}

fn intention() -> impl Strategy<Value = Command> {
    let name = || select(&["web", "api", "db", "*", "*"][..]);
    (name(), name(), 0..5).prop_map(|(source, destination, which)| {
        let set = |action| IntentionOp::Set(Intention::new(source, destination, action));
        Command::from(match which {
            0 | 1 => set(IntentionAction::Allow),
            2 | 3 => set(IntentionAction::Deny),
            _ => IntentionOp::remove(source, "", destination),
        })
    })
}

fn tokens() -> impl Strategy<Value = Command> {
    let all = || Rules::everything(Access::Write);
    let anonymous = move || Token::anonymous(all());
    let rules = prop_oneof![
        3 => select(NODES).prop_map(move |node| all().with_node(node, Access::Deny)),
        3 => select(SERVICES).prop_map(move |name| all().with_service(name, Access::Deny)),
        2 => select(SERVICES).prop_map(move |name| all().with_service(name, Access::Read)),
        1 => Just(all().with_service("api-proxy", Access::Deny)),
    ];
    let tokens = prop_oneof![
        8 => rules.prop_map(move |rules| vec![anonymous(), Token::new("limited", SECRET, rules)]),
        1 => Just(vec![anonymous()]),
        3 => Just(Vec::new()),
    ];
    tokens.prop_map(Command::ReplaceTokens)
}

fn virtual_ips(value: &str) -> Command {
    Command::set_system_metadata(VirtualIp::SWITCH, value)
}
