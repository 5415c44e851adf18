//! The version 1 fixture that has rows in every table. It was saved in the middle of a migration,
//! so it has both legacy intentions and `service-intentions` entries. Its keys guard nothing.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures_lite::future::block_on;
use watchpost::acl::{Access, Authorizer, Resource, SecretHash};
use watchpost::certificates::{BuiltinCa, Certificates, LeafRequest};
use watchpost::chain::{ChainNode, ChainRequest, NodeKey};
use watchpost::config::{
    IntentionCheck, Mesh, MutualTlsMode, ProxyDefaults, ServiceDefaults, ServiceIntentions,
};
use watchpost::federation::IntentionFormat;
use watchpost::peering::{LocalTransport, PeeringOptions, PeeringState, Peerings};
use watchpost::runtime::ManualClock;
use watchpost::{
    Catalog, CheckStatus, Node, NodeId, Registration, Scope, Secret, Service, ServiceKind, Weights,
};

use crate::support::fixture;

/// On a clock that stands at the day on which its roots were made.
fn full() -> Catalog {
    let time = ManualClock::new();
    time.set_now(UNIX_EPOCH + Duration::from_secs(1_767_225_600));
    let catalog = Catalog::with_clock(time.clock());
    let saved = Catalog::read_from(&fixture("snapshot-v1-full")[..]);
    catalog.restore(&saved.expect("a fixture stays readable").read());
    catalog
}

#[test]
fn it_has_its_nodes_instances_and_checks() {
    let snapshot = full().read();
    let view = snapshot.view();
    let web = view.health("web").value.remove(0);
    assert_eq!((&*web.node.name, web.node.id), ("Host-1", Some(NodeId::from_u128(1))));
    assert_eq!(web.best_address(true).to_string(), "198.51.100.2:8443");
    assert_eq!((web.service.weights, web.status()), (Weights::new(10, 2), CheckStatus::Warning));
    let [alive, up] = &web.checks[..] else { panic!("{web:?}") };
    assert_eq!((&*alive.id, up.timeout), ("serfHealth", Duration::from_millis(1500)));
    assert_eq!(up.definition.as_ref().unwrap().header["Accept"], ["text/plain"]);

    let proxy = view.connect_health("web").value[0].service.proxy.clone().unwrap();
    let upstreams = Vec::from_iter(proxy.upstreams.iter().map(|it| &it.destination_name));
    assert_eq!(upstreams, ["db", "mail", "ledger", "nearest"]);
    assert_eq!(proxy.config["share"], 0.1.into());

    let everywhere = Scope::local().with_partition("*").with_namespace("*");
    let ledger = view.in_scope(&everywhere).health("ledger").value.remove(0);
    assert_eq!((&*ledger.service.partition, &*ledger.service.namespace), ("finance", "billing"));
    assert_eq!(ledger.status(), CheckStatus::Maintenance);

    let east = Scope::peer("east");
    let mail = view.in_scope(&east).connect_health("mail").value.remove(0);
    assert_eq!(mail.service.connect.peer_meta.as_ref().unwrap().sni, ["mail.east"]);
}

/// The counters are stored by number, so this is what keeps each number's meaning.
#[test]
fn each_query_has_the_index_that_it_had() {
    let snapshot = full().read();
    let view = snapshot.view();
    let indexes = [
        ("everything", snapshot.last_index(), 352),
        ("one service", view.health("web").index, 20),
        ("one destination", view.connect_health("web").index, 30),
        ("one kind", view.health_of_kind(ServiceKind::MeshGateway).index, 40),
        ("one node", view.node_services("host-1").index, 40),
        ("entries", view.all_config_entries().index, 210),
        ("legacy intentions", view.legacy_intentions().index, 200),
        ("system metadata", view.all_system_metadata().index, 190),
        ("trust bundles", view.trust_bundle("east").index, 240),
        ("peerings", view.peerings().index, 320),
        ("a service that has gone", view.health("gone").index, 330),
        ("a node that has gone", view.node_services("brief").index, 330),
        ("nodes", view.nodes().index, 330),
        ("services", view.services().index, 330),
        ("service names", view.typical_service_names().index, 330),
        ("checks", view.checks().index, 330),
        ("virtual IPs", view.virtual_ips().index, 330),
        ("tokens", view.tokens().index, 350),
        ("roots", view.ca_roots().index, 352),
    ];
    for (what, found, saved) in indexes {
        assert_eq!(found, saved, "{what}");
    }
}

#[test]
fn it_has_its_config_entries() {
    let snapshot = full().read();
    let view = snapshot.view();
    assert_eq!(view.all_config_entries().value.len(), 13);
    let mesh = view.config::<Mesh>(Mesh::NAME).value.unwrap();
    assert!(mesh.transparent_proxy.mesh_destinations_only);
    let global = view.config::<ProxyDefaults>(ProxyDefaults::NAME).value.unwrap();
    assert_eq!((global.protocol(), &*global.access_logs.path), (Some("http"), "/var/log/proxy"));
    let web = view.config::<ServiceDefaults>("web").value.unwrap();
    assert_eq!((web.mutual_tls_mode, web.modify_index), (MutualTlsMode::Permissive, 90));
    assert_eq!(view.peers_importing("cache").value, ["east", "west"]);
    let edge = view.ingress_services("edge").value.remove(0);
    assert_eq!((edge.port, &*edge.service, &*edge.hosts[0]), (443, "web", "shop.example"));

    let chain = view.discovery_chain(&ChainRequest::new("web", "dc1", "consul")).unwrap().value;
    let ChainNode::Router(router) = &chain.nodes[&chain.start_node] else { panic!("{chain:?}") };
    assert_eq!(router.routes[0].next_node.to_string(), "resolver:v2.web.default.default.dc1");
    let ChainNode::Splitter(splitter) = &chain.nodes[&NodeKey::Splitter("web".into())] else {
        panic!("{chain:?}")
    };
    assert_eq!(
        Vec::from_iter(splitter.splits.iter().map(|it| it.weight.hundredths())),
        [8750, 1250]
    );
    let v1 = chain.resolvers().find(|it| it.target.subset == "v1").unwrap();
    let failover = Vec::from_iter(v1.failover.iter().map(ToString::to_string));
    assert_eq!(failover, ["v2.web.default.default.dc2", "web.default.default.external.east"]);
}

#[test]
fn it_has_its_intentions_in_both_formats() {
    let snapshot = full().read();
    let view = snapshot.view();
    assert_eq!(view.intention_format().value, IntentionFormat::Legacy);
    let allows = |source| view.decide(&IntentionCheck::new(source, "db")).value.allowed;
    assert_eq!((allows("web"), allows("api")), (false, true));
    let row = view.legacy_intentions().value.remove(0);
    assert_eq!(row.updated_at.unwrap().to_string(), "2026-01-02T03:04:05.5Z");

    let sources = |name| view.config::<ServiceIntentions>(name).value.unwrap().sources.clone();
    let staged = sources("db").remove(0);
    assert_eq!((staged.legacy_id, &*staged.legacy_meta["ticket"]), (row.id, "7"));
    let web = sources("web");
    assert_eq!((&*web[0].peer, web[1].permissions.len()), ("east", 3));
}

#[test]
fn it_has_its_virtual_ips_and_gives_out_the_freed_one_first() {
    let catalog = full();
    let address = |name| catalog.read().view().virtual_ip(name).value;
    assert_eq!(address("web"), Some(Ipv4Addr::new(240, 0, 0, 1)));
    for (name, last_byte) in [("first", 3), ("second", 5)] {
        let sidecar = Service::connect_proxy("new", name).with_id(name).with_port(1);
        catalog.apply(Registration::new(Node::new("new", "::1")).with_service(sidecar)).unwrap();
        assert_eq!(address(name), Some(Ipv4Addr::new(240, 0, 0, last_byte)));
    }
}

#[test]
fn it_has_its_tokens() {
    let snapshot = full().read();
    let deploy = snapshot.view().token(Some(SecretHash::of("an example secret"))).value.unwrap();
    let resources =
        [Resource::Node("a"), Resource::Service("db"), Resource::Service("web-1"), Resource::Mesh];
    let granted = [Access::Read, Access::Deny, Access::Write, Access::Write];
    assert_eq!(resources.map(|resource| deploy.rules.access(resource)), granted);
}

#[test]
fn its_authority_still_signs_with_its_key() {
    let catalog = full();
    let roots = catalog.read().view().ca_roots().value.unwrap();
    assert_eq!(Vec::from_iter(roots.roots.iter().map(|root| root.active)), [true, false]);
    let leaf = block_on(BuiltinCa::new(&catalog).leaf(&LeafRequest::new("web", "dc1")).next());
    assert_eq!(
        leaf.unwrap().service_uri,
        "spiffe://7730dc1a-f0bf-43b4-97b8-6719a429d85c.consul/ns/default/dc/dc1/svc/web"
    );
    assert_eq!(catalog.read().view().ca_roots().value, Some(roots));
}

#[test]
fn it_has_its_peerings_and_a_token_from_before_is_still_good() {
    let catalog = full();
    let snapshot = catalog.read();
    let view = snapshot.view();
    let [east, _north, south, west] = &view.peerings().value[..] else { panic!("there are four") };
    assert!(east.dials() && !west.dials());
    assert_eq!(east.manual_server_addresses, ["balancer:8502"]);
    assert_eq!((south.state, &*west.peer_datacenter), (PeeringState::Deleting, "dc-west"));
    assert_eq!(view.trust_bundle("east").value.unwrap().root_pems, ["east's mesh root"]);

    let (network, ca) = (Arc::new(LocalTransport::new()), Arc::new(BuiltinCa::new(&catalog)));
    let peerings = Peerings::start(&catalog, PeeringOptions::new("dc1", network, ca));
    let takes = |secret| block_on(peerings.exchange_secret(&west.id, &Secret::new(secret))).is_ok();
    assert_eq!((takes("a guess"), takes("west's token")), (false, true));
}
