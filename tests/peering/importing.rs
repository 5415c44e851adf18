//! What an update that is accepted does to the catalog.

use std::sync::Arc;

use watchpost::certificates::TrustBundle;
use watchpost::peering::{Content, Operation, ResourceType, Response};
use watchpost::unstable::Importer;
use watchpost::{
    Check, CheckStatus, Locality, Node, NodeId, Scope, Service, ServiceHealth, WatchSet,
};

use crate::support::{Cluster, accept, on, resource, row, rows, upsert};

fn importing() -> (Cluster, Importer) {
    let east = Cluster::alone();
    let importer = east.importer("west");
    (east, importer)
}

fn with_api_and_redis() -> (Cluster, Importer) {
    let (east, importer) = importing();
    accept(&importer, upsert("api", [row("n1", "api", "api-1", &["node-up", "api-up"])]));
    accept(&importer, upsert("redis", [row("n1", "redis", "redis-1", &["node-up"])]));
    assert_eq!(east.rows("west"), ["n1: api-1 redis-1 +api-up +node-up"]);
    (east, importer)
}

fn health(cluster: &Cluster, service: &str) -> Vec<ServiceHealth> {
    cluster.catalog.read().view().in_scope(&Scope::peer("west")).health(service).value
}

#[test]
fn an_update_is_stored_under_our_name_for_the_peer_whatever_it_claims() {
    let (east, importer) = importing();
    let locality = Locality::new("eu", "eu-1");
    let node = Node::new("n1", "::1").with_peer("north").with_partition("p");
    let service = Service::new("api").with_id("a").with_peer("north").with_namespace("n");
    let check = Check::new("up", CheckStatus::Passing).with_peer("north").with_partition("p");
    let node = node.with_locality(locality.clone());
    accept(&importer, upsert("api", [ServiceHealth::new(node, service, vec![Arc::new(check)])]));

    assert_eq!(east.rows("west"), ["n1: a +up"]);
    assert_eq!((east.rows(""), east.rows("north")), (vec![], vec![]));
    let ServiceHealth { node, service, checks, .. } = &health(&east, "api")[0];
    assert_eq!([&node.peer, &service.peer, &checks[0].peer], ["west"; 3]);
    assert_eq!([&node.partition, &service.namespace, &checks[0].partition], [""; 3]);
    assert_eq!(node.locality.as_deref(), Some(&locality));
}

#[test]
fn a_repeat_or_the_removal_of_an_unknown_service_changes_nothing() {
    let (east, importer) = with_api_and_redis();
    let (before, watch) = (east.catalog.read(), WatchSet::new());
    rows(before.watching(&watch), "west");
    accept(&importer, upsert("api", [row("n1", "api", "api-1", &["node-up", "api-up"])]));
    accept(&importer, upsert("unknown", []));
    accept(&importer, Response::new("", ResourceType::Service, "unknown", Operation::Delete));
    assert_eq!(east.catalog.read().last_index(), before.last_index());
    assert!(watch.fired().is_none());
}

#[test]
fn a_node_goes_with_its_last_instance() {
    let (east, importer) = importing();
    let both = ["n1", "n2"].map(|node| row(node, "api", "api", &["node-up", "api-up"]));
    accept(&importer, upsert("api", both.clone()));
    accept(&importer, upsert("api", &both[..1]));
    assert_eq!(east.rows("west"), ["n1: api +api-up +node-up"]);
    assert_eq!(east.catalog.read().view().in_scope(&Scope::peer("west")).checks().value.len(), 2);
}

#[test]
fn removing_a_service_leaves_its_neighbour_with_the_node_and_its_checks() {
    let delete = Response::new("", ResourceType::Service, "API", Operation::Delete);
    for removal in [upsert("api", []), delete] {
        let (east, importer) = with_api_and_redis();
        accept(&importer, removal);
        assert_eq!(east.rows("west"), ["n1: redis-1 +node-up"]);
    }
}

#[test]
fn replacing_an_instance_leaves_its_neighbour_untouched() {
    let (east, importer) = with_api_and_redis();
    let redis = health(&east, "redis");
    accept(&importer, upsert("api", [row("n1", "api", "api-2", &["node-up"])]));
    assert_eq!(east.rows("west"), ["n1: api-2 redis-1 +node-up"]);
    assert_eq!(health(&east, "redis"), redis);
}

#[test]
fn a_node_check_that_an_update_omits_goes_for_every_service() {
    let (east, importer) = with_api_and_redis();
    accept(&importer, upsert("api", [row("n1", "api", "api-1", &["api-up"])]));
    assert_eq!(east.rows("west"), ["n1: api-1 redis-1 +api-up"]);
}

#[test]
fn a_list_removes_what_is_neither_on_it_nor_a_sidecar_of_what_is() {
    let (east, importer) = importing();
    for name in ["api", "api-sidecar-proxy", "db", "db-sidecar-proxy"] {
        accept(&importer, upsert(name, [row(&name[..2], name, name, &[])]));
    }
    accept(
        &importer,
        resource(ResourceType::ServiceList, Content::ServiceList(vec!["API".into()])),
    );
    assert_eq!(east.rows("west"), ["ap: api api-sidecar-proxy"]);
}

#[test]
fn a_respelled_node_keeps_its_instance() {
    let (east, importer) = with_api_and_redis();
    let created = health(&east, "api")[0].service.create_index;
    accept(&importer, upsert("Api", [row("N1", "API", "API-1", &["node-up", "api-up"])]));
    assert_eq!(east.rows("west"), ["N1: API-1 redis-1 +api-up +node-up"]);
    assert_eq!(health(&east, "api")[0].service.create_index, created);
}

#[test]
fn of_duplicates_the_first_node_and_instance_and_the_last_check_count() {
    let (east, importer) = importing();
    let version = |address, port, status| {
        let service = Service::new("api").with_id("a").with_port(port);
        ServiceHealth::new(Node::new("n1", address), service, vec![Check::new("up", status).into()])
    };
    let both = [version("::1", 1, CheckStatus::Passing), version("::2", 2, CheckStatus::Warning)];
    accept(&importer, upsert("api", both));
    let stored = health(&east, "api");
    let stored =
        Vec::from_iter(stored.iter().map(|it| (it.best_address(false).to_string(), it.status())));
    assert_eq!(stored, [("[::1]:1".to_owned(), CheckStatus::Warning)]);
}

#[test]
fn nodes_may_trade_their_ids() {
    let (east, importer) = importing();
    for ids in [[1, 2], [2, 1]] {
        let rows = [("n1", ids[0]), ("n2", ids[1])].map(|(node, id)| {
            let mut row = row(node, "api", "api", &["serfHealth"]);
            Arc::make_mut(&mut row.node).id = Some(NodeId::from_u128(id));
            row
        });
        accept(&importer, upsert("api", rows));
        let stored = health(&east, "api");
        assert_eq!(Vec::from_iter(stored.iter().map(|it| it.node.id.unwrap().as_u128())), ids);
    }
}

#[test]
fn imports_on_nodes_without_ids_go_one_by_one_and_spare_their_namesakes() {
    let (east, importer) = importing();
    east.apply(on("n1", "ledger"));
    let both = ["n1", "n2"].map(|node| row(node, "ledger", "ledger", &[]));
    accept(&east.importer("north"), upsert("ledger", both.clone()));
    let watch = WatchSet::new();
    let snapshot = east.catalog.read();
    let view = snapshot.watching(&watch);
    let others = (rows(view, ""), rows(view, "north"), view.typical_service_names().value);
    assert_eq!((others.0.len(), others.1.len(), others.2), (1, 2, vec!["ledger".to_owned()]));

    for count in [2, 1, 0] {
        accept(&importer, upsert("ledger", &both[..count]));
        assert_eq!(east.rows("west"), ["n1: ledger", "n2: ledger"][..count]);
    }
    assert!(watch.fired().is_none());
}

#[test]
fn changing_one_instance_writes_only_its_rows() {
    let (east, importer) = importing();
    let mut all = Vec::from_iter((0..200).map(|n| row(&format!("n{n:03}"), "api", "api", &["up"])));
    accept(&importer, upsert("api", all.clone()));
    let first = east.catalog.read().last_index();
    Arc::make_mut(&mut all[77].service).port = 8080;
    Arc::make_mut(&mut all[77].checks[0]).status = CheckStatus::Critical;
    accept(&importer, upsert("api", all));

    let stored = health(&east, "api");
    assert_eq!(stored.len(), 200);
    for (position, it) in stored.iter().enumerate() {
        let written = first + u64::from(position == 77);
        let indexes = [it.node.modify_index, it.service.modify_index, it.checks[0].modify_index];
        assert_eq!(indexes, [first, written, written], "{position}");
    }
}

#[test]
fn a_trust_bundle_is_stored_under_our_name_for_the_peer() {
    let (east, importer) = importing();
    let bundle = TrustBundle::new("north", "west.consul", vec!["pem".into()]);
    accept(&importer, resource(ResourceType::TrustBundle, Content::TrustBundle(bundle)));
    let snapshot = east.catalog.read();
    assert_eq!(snapshot.view().trust_bundle("west").value.unwrap().root_pems, ["pem"]);
    assert_eq!(snapshot.view().trust_bundle("north").value, None);
}
