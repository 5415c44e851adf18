//! Peerings across restores, lost state and absences.

use std::time::Instant;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use watchpost::{Catalog, Check, CheckStatus, Node, Registration, Service};

use super::{GRPC, establish, export, peered, token, until, until_ports};
use crate::relay::Relay;
use crate::support::{PATIENCE, Server, column, file, path, watchpost};

fn snapshot(action: &str, saved: &NamedTempFile, server: &Server) {
    let mut command = watchpost(&["snapshot", action, path(saved), "--http", &server.address]);
    let output = command.output().expect("it runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// `west` dials, and exports `web` on port 80.
fn exporting() -> (Server, Server, Relay) {
    let (east, west, relay, _) = peered();
    west.register("", "web", 80).is(200, "true");
    export(&west, "east", &["web"]);
    until_ports(&east, "web", "west", &[80]);
    (east, west, relay)
}

#[test]
fn a_backup_runs_its_peerings_at_home_and_elsewhere_only_once_resumed() {
    let (east, west, _relay) = exporting();
    let (saved, folder) = (file(""), tempfile::tempdir().unwrap());
    assert_eq!(
        east.get("/v1/peering/west").json()["Remote"],
        json!({"Partition": "default", "Datacenter": "dc2"})
    );
    snapshot("save", &saved, &west);
    west.register("", "web", 81).is(200, "true");
    until_ports(&east, "web", "west", &[81]);
    snapshot("restore", &saved, &west);
    until_ports(&east, "web", "west", &[80]);
    west.register("", "web", 82).is(200, "true");
    until_ports(&east, "web", "west", &[82]);
    drop(west);

    let flags = ["--datacenter", "dc2", "--data-dir", folder.path().to_str().unwrap()];
    let (scratch, heir) = (Server::start(&flags[..2]), Server::start(&flags));
    for server in [&scratch, &scratch, &heir] {
        snapshot("restore", &saved, server);
        assert_eq!(server.get("/v1/peering/east").json()["State"], "SUSPENDED");
    }
    scratch.ask("DELETE /v1/peering/east", "", "").is(200, "");
    until(&scratch, "/v1/peering/east", Value::is_null);

    drop(heir);
    let heir = Server::start(&flags);
    assert_eq!(heir.get("/v1/peering/east").json()["State"], "SUSPENDED");
    assert_eq!(east.get("/v1/peering/west").json()["State"], "FAILING");
    until_ports(&east, "web", "west", &[82]);
    heir.ask("POST /v1/peering/north/resume", "", "").is(404, "Peering not found");
    heir.ask("POST /v1/peering/east/resume", "", "").is(200, "{}");
    until_ports(&east, "web", "west", &[80]);
}

#[test]
fn a_peer_that_restarts_empty_keeps_its_imports_until_it_is_accepted() {
    let (east, west, _relay) = exporting();
    drop(west);
    east.until_metric("", r#"peering_connected{peer="west"} 0"#);
    let west = Server::start(&["--datacenter", "dc2"]);
    establish(&west, "east", &token(&east, &json!({"PeerName": "west"}))).is(200, "{}");
    east.until_metric("", r#"peering_connected{peer="west"} 1"#);
    let status = east.get("/v1/peering/west").json();
    assert!(status["ImportsHeld"].as_str().unwrap().contains("lost its state"), "{status}");
    until_ports(&east, "web", "west", &[80]);
    east.ask("POST /v1/peering/west/accept", "", "").is(200, "{}");
    until_ports(&east, "web", "west", &[]);
}

#[test]
fn either_side_is_told_of_a_delete_that_it_missed() {
    let [first, second] = [exporting(), exporting()];
    let cases = [(&first.0, "west", &first.1, "east"), (&second.1, "east", &second.0, "west")];
    for ((deleter, name, ..), (east, _, relay)) in cases.iter().zip([&first, &second]) {
        relay.cut();
        east.until_metric("", r#"peering_connected{peer="west"} 0"#);
        deleter.ask(&format!("DELETE /v1/peering/{name}"), "", "").is(200, "");
        until(deleter, &format!("/v1/peering/{name}"), Value::is_null);
        relay.mend();
    }
    for (.., other, name) in cases {
        until(other, &format!("/v1/peering/{name}"), |it| it["State"] == "TERMINATED");
    }
}

#[test]
fn an_export_larger_than_consul_takes_still_reaches_watchpost() {
    let (east, west) = (Server::start(&GRPC), Server::start(&["--datacenter", "dc2"]));
    crate::peer_stream::export_9_mib(&east);
    establish(&west, "east", &token(&east, &json!({"PeerName": "west"}))).is(200, "{}");
    until(&west, "/v1/catalog/nodes?peer=east", |nodes| *nodes != json!([]));
}

#[test]
fn a_restore_lists_no_server_that_is_not_there() {
    let (catalog, saved, folder) = (Catalog::new(), file(""), tempfile::tempdir().unwrap());
    let on = |node, service| Registration::new(Node::new(node, "127.0.0.9")).with_service(service);
    let member = Service::new("consul").with_meta("raft_id", "7");
    for (node, server) in [("alone", Service::new("consul")), ("member", member)] {
        let alive = Check::new("serfHealth", CheckStatus::Passing);
        catalog.apply(on(node, server).with_check(alive)).unwrap();
    }
    catalog.apply(on("member", Service::new("web"))).unwrap();
    catalog.read().write_to(saved.as_file()).unwrap();
    for flags in [&[][..], &["--data-dir", folder.path().to_str().unwrap()]] {
        let server = Server::start(flags);
        snapshot("restore", &saved, &server);
        let nodes = |path, pointer| column(&server.get(path).json(), pointer);
        assert_eq!(nodes("/v1/health/service/consul?passing", "/Node/Node"), json!(["server-1"]));
        assert_eq!(nodes("/v1/health/state/any", "/Node"), json!(["server-1"]));
        assert_eq!(nodes("/v1/catalog/nodes", "/Node"), json!(["member", "server-1"]));
        assert_eq!(nodes("/v1/catalog/service/web", "/Node"), json!(["member"]));
    }
}

#[test]
fn a_flag_sets_the_quota_on_imports() {
    let (east, west) = (Server::start(&GRPC), Server::start(&["--max-import-mib", "0"]));
    east.register("", "web", 80).is(200, "true");
    export(&east, "west", &["web"]);
    establish(&west, "east", &token(&east, &json!({"PeerName": "west"}))).is(200, "{}");
    let start = Instant::now();
    while !west.get("/v1/peering/east").body.contains("its quota is 0") {
        assert!(start.elapsed() < PATIENCE, "nothing was refused");
    }
    until_ports(&west, "web", "east", &[]);
}

#[test]
fn a_restore_revives_no_used_token_and_keeps_the_peer_that_used_it() {
    let (east, saved) = (Server::start(&GRPC), file(""));
    let [west, intruder] = ["dc2", "dc3"].map(|name| Server::start(&["--datacenter", name]));
    let token = token(&east, &json!({"PeerName": "west"}));
    export(&east, "west", &["web"]);
    snapshot("save", &saved, &east);
    establish(&west, "east", &token).is(200, "{}");
    east.register("", "web", 80).is(200, "true");
    until_ports(&west, "web", "east", &[80]);

    snapshot("restore", &saved, &east);
    establish(&intruder, "east", &token).is(400, "has been used");
    east.register("", "web", 81).is(200, "true");
    until_ports(&west, "web", "east", &[81]);
}
