//! Two clusters: what crosses, and how it is repaired after an outage or a restore.

use std::sync::Arc;
use std::time::Duration;

use watchpost::certificates::BuiltinCa;
use watchpost::mesh::{Proxy, Upstream};
use watchpost::peering::{LocalTransport, PeeringOptions, PeeringState, Peerings};
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, SourceOptions};
use watchpost::{Catalog, Check, CheckStatus, Deregistration, Scope, Service, ServiceKind};

use crate::support::{Cluster, FIRST_REDIAL, on, options, peered};
use crate::waiting::GUARD;

#[test]
fn each_side_gets_the_other_s_services_roots_and_datacenter() {
    let (east, west) = peered();
    for (here, there) in [(&east, "west"), (&west, "east")] {
        here.until_status(there, |it| {
            it.stream.imported_services == ["web"] && it.stream.exported_services == ["web"]
        });
        let status = here.status(there);
        assert_eq!((status.peering.state, status.healthy), (PeeringState::Active, true));
        assert_eq!(status.peering.peer_datacenter, format!("dc-{there}"));
        assert_eq!((status.stream.last_nack, status.stream.last_receive_error), (None, None));
        let bundle = here.catalog.read().view().trust_bundle(there).value.unwrap();
        assert_eq!(bundle.trust_domain, format!("{there}.consul"));
        assert_eq!(bundle.root_pems, [format!("{there}-pem")]);
    }
}

#[test]
fn a_service_that_is_withdrawn_goes_and_comes_back_unchanged() {
    let (east, west) = peered();
    east.export("west", &[]);
    west.until_rows("east", &[]);
    east.export("west", &["web"]);
    west.until_rows("east", &["east: web"]);
}

#[test]
fn what_is_withdrawn_in_an_outage_goes_when_the_stream_is_back() {
    let (mut east, west) = peered();
    let check = Check::new("up", CheckStatus::Passing).for_service("ledger");
    east.apply(on("n1", "ledger").with_check(check));
    east.apply(on("n1", "mailer"));
    east.export("west", &["ledger", "mailer"]);
    let both = ["n1: ledger mailer +ledger:overall-check"];
    west.until_rows("east", &both);

    east.listening = None;
    east.until_state("west", PeeringState::Failing);
    east.export("west", &["mailer"]);
    for pause in [2, 4, 8, 16, 32, 64] {
        west.sit_out(Duration::from_secs(pause));
    }
    west.until_paused_for(Duration::from_secs(64));
    let status = west.status("east");
    assert_eq!((status.peering.state, status.healthy), (PeeringState::Failing, false));
    assert_eq!(west.rows("east"), both);

    east.listen();
    west.sit_out(Duration::from_secs(64));
    west.until_rows("east", &["n1: mailer"]);
    assert!(west.status("east").healthy);
    east.export("west", &[]);
    west.until_rows("east", &[]);
    east.listening = None;
    west.until_paused_for(FIRST_REDIAL);
}

#[test]
fn a_restore_on_either_side_is_repaired_in_both_directions() {
    for restores_east in [true, false] {
        let (east, west) = peered();
        let (restored, other) = if restores_east { (&east, &west) } else { (&west, &east) };
        let earlier = restored.catalog.read();
        for (from, to) in [(restored, other), (other, restored)] {
            from.apply(on("later", "web"));
            from.apply(Deregistration::node(from.name));
            to.until_rows(from.name, &["later: web"]);
        }
        restored.catalog.restore(&earlier);
        east.until_state("west", PeeringState::Failing);
        west.sit_out(FIRST_REDIAL);
        restored.until_rows(other.name, &["later: web"]);
        other.until_rows(restored.name, &[&format!("{}: web", restored.name)]);
    }
}

#[test]
fn the_stream_comes_back_when_both_sides_start_from_saved_snapshots() {
    let (east, west) = peered();
    let network = LocalTransport::new();
    let [east, west] = [east, west].map(|old| {
        let mut file = Vec::new();
        old.catalog.read().write_to(&mut file).unwrap();
        let new = Cluster::with(old.name, &network, |catalog, options| {
            catalog.restore(&Catalog::read_from(&*file).unwrap().read());
            options.with_own_snapshots()
        });
        assert_eq!(new.catalog.read().view().peerings(), old.catalog.read().view().peerings());
        new
    });
    east.apply(on("new", "web"));
    west.until_rows("east", &["east: web", "new: web"]);
    assert_eq!(east.status("west").peering.state, PeeringState::Active);
}

#[test]
fn a_peering_that_was_open_before_a_restart_reads_as_failing() {
    let (east, _west) = peered();
    let restarted = Peerings::start(&east.catalog, options("east", &LocalTransport::new()));
    let status = restarted.status(east.catalog.read().view(), "west").value.unwrap();
    assert_eq!(
        (status.peering.state, status.stream.ever_connected),
        (PeeringState::Failing, false)
    );
}

#[test]
fn a_proxy_s_peer_upstream_gets_the_gateways_and_the_bundle_and_shuns_maintenance() {
    let network = LocalTransport::new();
    let east = Cluster::new("east", &network);
    let mut authority = None;
    let west = Cluster::with("west", &network, |catalog, _| {
        let authority = authority.insert(Arc::new(BuiltinCa::new(catalog))).clone();
        PeeringOptions::new("dc-west", Arc::new(network.clone()), authority)
    });
    west.dial(&east);
    let gateway = Service::new("gateway").with_kind(ServiceKind::MeshGateway).with_port(8443);
    let gateway = on("edge", "").with_service(gateway);
    east.apply(gateway.clone());
    east.apply(on("n1", "").with_service(Service::connect_proxy("db-proxy", "db").with_port(1)));
    east.export("west", &["db"]);
    west.until_rows("east", &["edge: db-sidecar-proxy-instance-0"]);

    let db = Upstream::new("db").with_destination_peer("east").with_local_bind_port(5432);
    let web = Service::connect_proxy("web-proxy", "web").with_port(21000);
    west.apply(on("n1", "").with_service(web.with_proxy(Proxy::new("web").with_upstream(db))));
    let options = ManagerOptions::new("dc-west", authority.unwrap());
    let manager = Manager::new(&west.catalog, options.with_burst_window(Duration::ZERO));
    let source = ConfigSource::new(&manager, SourceOptions::new());
    let mut watch = source.watch("n1", "web-proxy", None).unwrap();
    let mut next = || watch.recv_timeout(GUARD).unwrap().expect("a snapshot comes");

    let snapshot = next();
    let [target] = *snapshot.upstreams[0].serving() else { panic!("{snapshot:#?}") };
    assert_eq!(target.trust_bundle.as_ref().unwrap().root_pems, ["east-pem"]);
    let endpoint = &target.endpoints.as_ref().unwrap()[0];
    assert_eq!(endpoint.best_address(true).to_string(), "10.0.0.1:8443");
    let meta = endpoint.service.connect.peer_meta.as_ref().unwrap();
    assert_eq!(meta.sni, ["db.default.default.west.external.east.consul"]);

    east.apply(gateway.with_check(Check::new("_node_maintenance", CheckStatus::Critical)));
    while !next().upstreams[0].serving().is_empty() {}
    let imported = west.catalog.read().view().in_scope(&Scope::peer("east")).connect_health("db");
    assert_eq!(imported.value[0].status(), CheckStatus::Maintenance);
}
