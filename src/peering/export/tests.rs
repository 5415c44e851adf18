//! The exporter, round by round.

use serde_json::{Value, json};

use super::*;
use crate::catalog::{Catalog, Command, VirtualIp};
use crate::model::config::{ConfigEntry, Consumer, ExportedService, ExportedServices};
use crate::model::{
    CaRoot, Check, CheckStatus, Connect, Deregistration, Node, PeerMeta, Registration, Service,
    ServiceAddress, ServiceHealth, ServiceKind, Timestamp, Weights,
};

const LIST: &str = "exported-service-list";

struct Rig {
    catalog: Catalog,
    facts: Facts,
    exporter: Exporter,
    now: Duration,
}

impl Rig {
    /// With the peer `west` subscribed to services.
    fn exporting(names: &[&str]) -> Self {
        let exporter = Exporter::new(Parties { datacenter: "dc1".into(), peer: "west".into() });
        let mut rig = Self {
            catalog: Catalog::new(),
            facts: Facts::default(),
            exporter,
            now: Duration::ZERO,
        };
        rig.facts.roots.set(Some(roots("pem-1")));
        rig.exporter.subscribe(ResourceType::Service);
        rig.export(names);
        rig
    }

    fn apply(&self, command: impl Into<Command>) {
        self.catalog.apply(command).expect("the command is valid");
    }

    fn configure(&self, entry: Value) {
        self.apply(serde_json::from_value::<ConfigEntry>(entry).expect("the entry is valid"));
    }

    fn export(&self, names: &[&str]) {
        let to = |name, peer| ExportedService::new(name).with_consumer(Consumer::new(peer));
        let entry = ExportedServices::new().with_service(to("for-another", "north"));
        self.apply(names.iter().fold(entry, |entry, name| entry.with_service(to(name, "WEST"))));
    }

    fn round(&mut self) -> Vec<Response> {
        let (snapshot, facts, now) = (&self.catalog.read(), &self.facts, self.now);
        self.exporter.round(&Round { snapshot, facts, now })
    }

    fn sent(&mut self) -> Vec<String> {
        self.round().into_iter().map(|it| it.resource_id).collect()
    }

    fn content(&mut self, id: &str) -> Option<Content> {
        self.round().into_iter().find(|it| it.resource_id == id)?.content
    }

    fn rows(&mut self, id: &str) -> Vec<ServiceHealth> {
        match self.content(id) {
            Some(Content::Service(rows)) => rows,
            other => panic!("{id} was not sent: {other:?}"),
        }
    }
}

fn roots(pem: &str) -> CaRoots {
    let root = CaRoot::new("root", pem, Timestamp::default(), Timestamp::default());
    CaRoots::new("east.consul", vec![root])
}

fn on(node: &str, service: Service) -> Registration {
    Registration::new(Node::new(node, "10.0.0.1")).with_service(service)
}

fn web() -> Registration {
    on("n1", Service::new("web").with_id("web-1"))
}

fn sidecar() -> Registration {
    on("n1", Service::connect_proxy("web-sidecar-proxy", "web").with_port(21000))
}

fn gateway(address: &str) -> Service {
    Service::new("gateway").with_kind(ServiceKind::MeshGateway).with_address(address).with_port(443)
}

fn list(names: &[&str]) -> Option<Content> {
    Some(Content::ServiceList(names.iter().map(ToString::to_string).collect()))
}

#[test]
fn each_type_is_sent_only_once_it_is_subscribed_to() {
    let mut rig = Rig::exporting(&["web"]);
    rig.exporter = Exporter::new(Parties { datacenter: "dc1".into(), peer: "west".into() });
    assert!(rig.sent().is_empty());
    rig.exporter.subscribe(ResourceType::ServiceList);
    assert_eq!(rig.sent(), [LIST]);
    rig.exporter.subscribe(ResourceType::Service);
    assert_eq!(rig.sent(), ["web", "web-sidecar-proxy"]);
    rig.exporter.subscribe(ResourceType::TrustBundle);
    assert_eq!(rig.sent(), ["roots"]);
}

#[test]
fn nonces_count_across_types_in_hexadecimal() {
    let mut rig = Rig::exporting(&["a", "b", "c", "d"]);
    rig.exporter.subscribe(ResourceType::TrustBundle);
    let nonces = Vec::from_iter(rig.round().into_iter().map(|it| it.nonce));
    assert_eq!((nonces.len(), &*nonces[0], &*nonces[9]), (10, "00000001", "0000000a"));
}

#[test]
fn an_instance_s_checks_collapse_into_the_worst() {
    use CheckStatus::{Critical, Maintenance, Passing, Warning};
    let cases = [
        (("disk", Critical), ("http", Passing), Critical),
        (("disk", Passing), ("http", Warning), Warning),
        (("disk", Passing), ("http", Passing), Passing),
        (("_node_maintenance", Critical), ("http", Critical), Maintenance),
        (("disk", Passing), ("_service_maintenance:web-1", Passing), Maintenance),
    ];
    for (of_node, of_service, expected) in cases {
        let mut rig = Rig::exporting(&["web"]);
        rig.apply(web());
        assert_eq!(rig.rows("web")[0].checks, []);
        let own = Check::new(of_service.0, of_service.1).for_service("web-1").with_output("hush");
        rig.apply(web().with_check(Check::new(of_node.0, of_node.1)).with_check(own));
        let rows = rig.rows("web");
        let [check] = &*rows[0].checks else { panic!("{rows:?}") };
        assert_eq!(
            (&*check.id, &*check.name, &*check.service_id, &*check.output, check.status),
            ("web-1:overall-check", "overall-check", "web-1", "", expected)
        );
    }
}

#[test]
fn a_change_that_the_peer_would_not_see_is_not_sent() {
    let mut rig = Rig::exporting(&["web"]);
    let check = Check::new("http", CheckStatus::Passing).for_service("web-1");
    rig.apply(web().with_check(check.clone()));
    assert_eq!(rig.sent(), [LIST, "web", "web-sidecar-proxy"]);
    rig.apply(web().with_check(check.clone().with_output("200 OK")));
    rig.apply(on("n1", Service::new("db")));
    assert!(rig.sent().is_empty());
    rig.apply(web().with_check(check.with_status(CheckStatus::Critical)));
    assert_eq!(rig.sent(), ["web"]);
}

#[test]
fn what_means_something_only_here_is_stripped() {
    let mut rig = Rig::exporting(&["web"]);
    rig.apply(Command::SetSystemMetadata { key: VirtualIp::SWITCH.into(), value: "on".into() });
    let plain = Service::new("web").with_id("web-1").with_port(80).with_tags(["v1"]);
    rig.apply(on("n1", plain.clone().with_connect(Connect::new().with_native(true))));
    rig.apply(on("n2", Service::connect_proxy("web", "db").with_port(21000)));
    let stored = rig.catalog.read().view().health("web").value;
    assert!(stored[0].service.tagged_addresses.contains_key(VirtualIp::TAG));
    assert_eq!(rig.rows("web"), [ServiceHealth::new(Node::new("n1", "10.0.0.1"), plain, vec![])]);
}

#[test]
fn a_star_follows_local_typical_services_and_chains() {
    let mut rig = Rig::exporting(&["*", "consul", "planned"]);
    assert_eq!(rig.content(LIST), list(&["planned"]));
    rig.apply(on("n1", Service::new("Consul")));
    rig.apply(on("n1", Service::new("odd-sidecar-proxy")));
    rig.apply(on("n1", gateway("10.0.0.9")));
    let imported = Registration::new(Node::new("n1", "10.0.0.1").with_peer("north"));
    rig.apply(Command::import(imported.with_service(Service::new("theirs"))));
    assert!(rig.sent().is_empty());

    rig.apply(web());
    assert_eq!(rig.sent(), [LIST, "web", "web-sidecar-proxy"]);
    rig.configure(json!({"Kind": "service-resolver", "Name": "alias"}));
    rig.apply(Deregistration::service("n1", "web-1"));
    assert_eq!(rig.content(LIST), list(&["alias", "planned"]));
}

#[test]
fn mesh_gateways_pose_as_a_mesh_service_s_sidecars() {
    let mut rig = Rig::exporting(&["web"]);
    let wan = ServiceAddress::new("203.0.113.1", 8443);
    let first =
        gateway("10.0.0.8").with_tagged_address("wan", wan).with_weights(Weights::new(5, 2));
    rig.apply(on("g1", first));
    rig.apply(on("g2", gateway("10.0.0.9")).with_check(Check::new("disk", CheckStatus::Critical)));
    assert_eq!(rig.rows("web-sidecar-proxy"), []);

    rig.apply(sidecar());
    let rows = rig.rows("web-sidecar-proxy");
    let seen = rows.iter().map(|it| {
        let to = &it.service.proxy.as_ref().unwrap().destination_service_id;
        format!("{} {} {} {to} {}", it.node.name, it.service.id, it.best_address(true), it.status())
    });
    let expected = [
        "g1 web-sidecar-proxy-instance-0 203.0.113.1:8443 web-instance-0 passing",
        "g2 web-sidecar-proxy-instance-1 10.0.0.9:443 web-instance-1 critical",
    ];
    assert_eq!(Vec::from_iter(seen), expected);
    assert_eq!(rows[0].service.connect_name(), Some("web"));
    assert_eq!(rows[0].service.weights, Weights::new(5, 2));

    rig.apply(Deregistration::node("n1"));
    assert_eq!(rig.rows("web-sidecar-proxy"), []);
}

#[test]
fn an_instance_with_a_stand_in_s_id_is_left_out_only_on_a_gateway_s_node() {
    let mut rig = Rig::exporting(&["odd"]);
    for node in ["g1", "n1"] {
        rig.apply(on(node, Service::new("odd").with_id("Web-sidecar-proxy-instance-0")));
    }
    assert_eq!(rig.rows("odd").len(), 2);
    rig.apply(on("g1", gateway("10.0.0.8")));
    assert_eq!(Vec::from_iter(rig.rows("odd").iter().map(|it| &it.node.name)), ["n1"]);
}

#[test]
fn peer_meta_names_the_other_targets_unless_the_protocol_is_http() {
    let mut rig = Rig::exporting(&[]);
    rig.apply(on("g1", gateway("10.0.0.8")));
    let failover = json!({"*": {"Service": "spare"}});
    rig.configure(json!({"Kind": "service-resolver", "Name": "web", "Failover": failover}));
    rig.export(&["web"]);
    let identities = [
        "spiffe://east.consul/ns/default/dc/dc1/svc/web",
        "spiffe://east.consul/gateway/mesh/dc/dc1",
        "spiffe://east.consul/ns/default/dc/dc1/svc/spare",
    ];
    for (protocol, count) in [("tcp", 3), ("http", 2)] {
        let config = json!({"protocol": protocol});
        rig.configure(json!({"Kind": "proxy-defaults", "Name": "global", "Config": config}));
        let expected = PeerMeta::new(protocol)
            .with_sni(["web.default.default.west.external.east.consul"])
            .with_spiffe_id(identities.into_iter().take(count));
        let rows = rig.rows("web-sidecar-proxy");
        assert_eq!(rows[0].service.connect.peer_meta.as_deref(), Some(&expected));
    }
}

#[test]
fn a_service_that_returns_to_the_list_is_sent_again() {
    let mut rig = Rig::exporting(&["web"]);
    rig.apply(web());
    let first = rig.rows("web");
    rig.export(&[]);
    assert_eq!(rig.content(LIST), list(&[]));
    rig.export(&["web"]);
    assert_eq!(rig.rows("web"), first);
}

#[test]
fn a_refused_resource_is_sent_again_after_a_growing_pause() {
    let mut rig = Rig::exporting(&["web"]);
    let mut last = rig.round().remove(1);
    for pause in [1, 2, 4, 8, 16, 32, 64, 64].map(Duration::from_secs) {
        rig.exporter.answered(&last.nonce, false, rig.now);
        let due = rig.now + pause;
        assert_eq!(rig.exporter.next_resend(), Some(due));
        rig.now = due - Duration::from_millis(1);
        assert!(rig.sent().is_empty());
        rig.now = due;
        let [again] = <[Response; 1]>::try_from(rig.round()).unwrap();
        assert_eq!((&*again.resource_id, &again.content), ("web", &last.content));
        assert_ne!(again.nonce, last.nonce);
        last = again;
    }
    rig.exporter.answered(&last.nonce, true, rig.now);
    rig.apply(web());
    let next = rig.round().remove(0);
    rig.exporter.answered(&next.nonce, false, rig.now);
    assert_eq!(rig.exporter.next_resend(), Some(rig.now + Duration::from_secs(1)));
}

#[test]
fn a_refusal_of_what_is_replaced_or_withdrawn_is_forgotten() {
    let mut rig = Rig::exporting(&["web"]);
    let old = rig.round().remove(1);
    rig.apply(web());
    let new = rig.round().remove(0);
    rig.exporter.answered(&old.nonce, false, rig.now);
    assert_eq!(rig.exporter.next_resend(), None);
    rig.exporter.answered(&new.nonce, false, rig.now);
    rig.export(&[]);
    assert_eq!(rig.sent(), [LIST]);
    assert_eq!(rig.exporter.next_resend(), None);
}

#[test]
fn roots_and_addresses_are_sent_as_they_change_and_never_empty() {
    let mut rig = Rig::exporting(&[]);
    rig.exporter.subscribe(ResourceType::TrustBundle);
    rig.exporter.subscribe(ResourceType::ServerAddresses);
    rig.facts.addresses.set(Vec::new());
    assert_eq!(rig.sent(), [LIST, "roots"]);

    rig.facts.roots.set(Some(roots("pem-2")));
    let bundle = TrustBundle::new("", "east.consul", vec!["pem-2".into()]);
    assert_eq!(rig.content("roots"), Some(Content::TrustBundle(bundle)));
    let (one, none) = (vec!["a:1".to_owned()], Vec::new());
    for (addresses, responses) in [(&one, 1), (&one, 0), (&none, 0), (&one, 0)] {
        rig.facts.addresses.set(addresses.clone());
        assert_eq!(rig.sent().len(), responses);
    }
}

#[test]
fn a_round_looks_at_as_little_among_a_thousand_exports_as_among_a_hundred() {
    let work = |exports: usize| {
        let mut rig = Rig::exporting(&["*"]);
        let instance = |number: usize, port| {
            on(&format!("n{number}"), Service::new(format!("s{number}")).with_port(port))
        };
        (0..exports).for_each(|number| rig.apply(instance(number, 80)));
        let first = rig.round();
        assert_eq!(first.len(), 1 + 2 * exports);
        rig.exporter.answered(&first[1].nonce, false, rig.now);

        let mut step = |change: &dyn Fn(&mut Rig)| {
            change(&mut rig);
            let before = rig.exporter.looked_at;
            (rig.round().len(), rig.exporter.looked_at - before)
        };
        [
            step(&|rig| rig.apply(Registration::new(Node::new("idle", "10.0.0.2")))),
            step(&|rig| rig.apply(instance(7, 81))),
            step(&|rig| rig.now += Duration::from_secs(1)),
            step(&|rig| rig.apply(instance(exports, 80))),
            step(&|rig| rig.apply(Deregistration::node("n7"))),
        ]
    };
    // The responses, and the resources that were looked at.
    let expected = [(0, 0), (1, 1), (1, 1), (3, 3), (1, 3)];
    assert_eq!([work(100), work(1000)], [expected; 2]);
}

#[test]
fn a_job_that_was_taken_before_its_service_left_the_list_sends_nothing() {
    let mut rig = Rig::exporting(&["web"]);
    rig.round();
    rig.apply(web());
    let job = rig.exporter.queue().recv().unwrap();
    rig.exporter.schedule(job);
    rig.export(&[]);
    assert_eq!(rig.sent(), [LIST]);
    rig.export(&["WEB"]);
    assert_eq!(rig.sent(), [LIST, "WEB", "WEB-sidecar-proxy"]);
}
