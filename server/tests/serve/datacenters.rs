//! What a server copies from other datacenters: config entries, intentions and endpoints.

use std::io::Read;
use std::time::Instant;

use serde_json::{Value, json};

use crate::relay::Relay;
use crate::support::{
    Answer, PATIENCE, READER, ROOT, Server, WEB, column, failure, file, path, watchpost,
    with_tokens,
};

const LEGACY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/legacy-intentions.json");
const ROWS: &str = include_str!("../../../tests/data/legacy-intentions.json");
const DECISIONS: &str = include_str!("../../../tests/data/intention-decisions.json");
const DEFAULTS: &str = "/v1/config/service-defaults";

/// `dc2`, whose primary is `dc1`.
pub fn secondary(primary_address: &str, flags: &[&str]) -> Server {
    let remote = format!("dc1=http://{primary_address}");
    let own = ["--datacenter", "dc2", "--primary-datacenter", "dc1", "--remote", &remote];
    Server::start(&[&own, flags].concat())
}

pub fn defaults(service: &str) -> Value {
    json!({"Kind": "service-defaults", "Name": service, "Protocol": "http"})
}

/// Blocks on `path` until its answer is as wanted. A route without an index is asked again at once.
#[track_caller]
pub fn until(server: &Server, path: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let (start, mut index) = (Instant::now(), 0);
    loop {
        let answer = server.get(&format!("{path}?index={index}&wait=20s"));
        let value = answer.json();
        if is_wanted(&value) {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "{path} stayed at {value}");
        index = if answer.head.contains("x-consul-index") { answer.index() } else { 0 };
    }
}

#[track_caller]
pub fn until_defaults(server: &Server, services: &[&str]) {
    until(server, DEFAULTS, |entries| column(entries, "/Name") == json!(services));
}

#[track_caller]
fn until_replication_fails(server: &Server, cause: &str) -> Value {
    until(server, "/v1/replication/status", |status| {
        status["Progress"]["ReplicationError"].as_str().is_some_and(|it| it.contains(cause))
    })
}

#[track_caller]
fn until_migrated(server: &Server) {
    // A new catalog counts as migrated, so the entries must be there first.
    until(server, "/v1/config/service-intentions", |entries| *entries != json!([]));
    until(server, "/v1/replication/legacy-intentions", |table| {
        table["Format"] == "config-entry" && table["Rows"] == json!([])
    });
    let status = until(server, "/v1/replication/status", |it| it["Progress"]["Stage"] == "done");
    assert_eq!(status["IntentionFormat"], "config-entry");
    assert_eq!(status["PrimaryDatacenter"], "dc1");
}

fn assert_has_the_saved_intentions(server: &Server) {
    let kept = |rows: Value| {
        let fields = ["ID", "SourceName", "DestinationName", "Action", "Description", "Meta"];
        // An empty field may be left out.
        let filled = |it: &Value| Some(it.clone()).filter(|it| *it != "" && *it != json!({}));
        let rows = rows.as_array().expect("it is a list").iter();
        let mut rows =
            Vec::from_iter(rows.map(|row| fields.map(|it| row.get(it).and_then(filled))));
        rows.sort_by_key(|row| json!(row).to_string());
        rows
    };
    let saved = serde_json::from_str(ROWS).expect("it is JSON");
    assert_eq!(kept(server.get("/v1/connect/intentions").json()), kept(saved));

    let decisions: Vec<(String, String, bool)> =
        serde_json::from_str(DECISIONS).expect("it is JSON");
    assert_eq!(decisions.len(), 81);
    for (from, to, allowed) in decisions {
        let check = format!("/v1/connect/intentions/check?source={from}&destination={to}");
        assert_eq!(server.get(&check).json()["Allowed"], allowed, "{from} to {to}");
    }
}

fn last_log(mut server: Server) -> String {
    let mut log = String::new();
    server.process.kill().expect("it is running");
    server.log.read_to_string(&mut log).expect("the log is UTF-8");
    log
}

#[test]
fn saved_intentions_are_migrated_in_a_primary_and_its_secondaries() {
    let primary = Server::start(&["--legacy-intentions", LEGACY]);
    let fresh = secondary(&primary.address, &[]);
    let loaded = secondary(&primary.address, &["--legacy-intentions", LEGACY]);
    for server in [&primary, &fresh, &loaded] {
        until_migrated(server);
        assert_has_the_saved_intentions(server);
    }

    let id = "f513eb7d-0cef-0cd1-be9d-694a76f1d766";
    fresh.ask(&format!("DELETE /v1/connect/intentions/{id}"), "", "").is(200, "true");
    for server in [&primary, &fresh, &loaded] {
        until(server, "/v1/connect/intentions", |all| !all.to_string().contains(id));
    }
}

#[test]
fn a_secondary_keeps_its_data_while_its_primary_is_away_and_catches_up() {
    let primary = Server::start(&["--legacy-intentions", LEGACY]);
    let relay = Relay::to(&primary.address);
    relay.cut();
    let secondary = secondary(&relay.address, &["--legacy-intentions", LEGACY]);
    let status = until_replication_fails(&secondary, "\"dc1\" cannot be reached");
    assert_eq!(status["IntentionFormat"], "legacy");
    assert_eq!(status["Progress"]["Stage"], "waiting-for-primary");
    assert_has_the_saved_intentions(&secondary);

    primary.configure("", &defaults("web")).is(200, "true");
    relay.mend();
    until_migrated(&secondary);
    until_defaults(&secondary, &["web"]);

    relay.cut();
    until_replication_fails(&secondary, "cannot be reached");
    secondary.configure("", &defaults("db")).is(502, "cannot be reached");
    assert_eq!(column(&secondary.get(DEFAULTS).json(), "/Name"), json!(["web"]));
    assert_has_the_saved_intentions(&secondary);

    primary.configure("", &defaults("api")).is(200, "true");
    relay.mend();
    until_defaults(&secondary, &["api", "web"]);
    let index = primary.get("/v1/replication/config-entries").json()["Index"].take();
    let status = until(&secondary, "/v1/replication/status", |it| {
        it["Progress"]["ReplicatedIndex"] == index
    });
    assert_eq!(status["Progress"]["ReplicationError"], json!(null));
}

#[test]
fn a_secondary_follows_puts_deletes_and_a_restore() {
    let (primary, saved) = (Server::start(&[]), file(""));
    let secondary = secondary(&primary.address, &[]);
    let snapshot = |action| {
        let mut command =
            watchpost(&["snapshot", action, path(&saved), "--http", &primary.address]);
        assert!(command.output().unwrap().status.success());
    };
    primary.configure("", &defaults("web")).is(200, "true");
    until_defaults(&secondary, &["web"]);
    snapshot("save");
    primary.ask(&format!("DELETE {DEFAULTS}/web"), "", "").is(200, "{}");
    until_defaults(&secondary, &[]);
    snapshot("restore");
    until_defaults(&secondary, &["web"]);
}

#[test]
fn a_replication_token_that_cannot_read_everything_deletes_nothing() {
    let primary = with_tokens(&["--legacy-intentions", LEGACY]);
    primary.configure(ROOT, &defaults("db")).is(200, "true");
    for (secret, cause) in [
        (WEB, "403 Forbidden: Permission denied: replication needs read access to every service"),
        ("", "403 Forbidden: Permission denied"),
        ("unknown-s3cret", "403 Forbidden"),
    ] {
        let flags = ["--legacy-intentions", LEGACY, "--replication-token", secret];
        let secondary = secondary(&primary.address, &flags);
        let status = until_replication_fails(&secondary, cause);
        assert_has_the_saved_intentions(&secondary);
        let log = last_log(secondary);
        assert!(!format!("{log}{status}").contains("s3cret"), "{log}{status}");
    }
    let secondary = secondary(&primary.address, &["--replication-token", READER]);
    until_migrated(&secondary);
    until_defaults(&secondary, &["db"]);

    primary.get("/v1/replication/status").is(403, "Permission denied");
    assert!(!last_log(primary).contains("s3cret"));
}

#[test]
fn a_proxy_follows_endpoints_and_gateways_elsewhere_and_keeps_the_last_ones() {
    const PROXY: &str = "/v1/proxy/a/web-proxy";
    let register = |server: &Server, secret, service: Value| {
        let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": service});
        server.ask("PUT /v1/catalog/register", secret, &body.to_string()).is(200, "true");
    };
    let sidecar = |of: &str, port: u16, upstreams: Value| {
        let proxy = json!({"DestinationServiceName": of, "Upstreams": upstreams});
        json!({"Kind": "connect-proxy", "Service": format!("{of}-proxy"), "Port": port, "Proxy": proxy})
    };
    let all = |access| json!({"NodePrefix": {"": access}, "ServicePrefix": {"": access}});
    let mut root = json!({"Name": "root", "Secret": ROOT, "Rules": all("write")});
    root["Rules"]["Mesh"] = json!("write");
    let tokens = json!([root, {"Name": "replication", "Secret": READER, "Rules": all("read")}]);
    let there =
        Server::start(&["--datacenter", "dc2", "--tokens", path(&file(&tokens.to_string()))]);
    let remote = format!("dc2=http://{}", there.address);
    let here = Server::start(&["--remote", &remote, "--replication-token", READER]);
    let db = json!({
        "DestinationName": "db", "Datacenter": "dc2", "LocalBindPort": 5432,
        "MeshGateway": {"Mode": "remote"},
    });
    register(&here, "", sidecar("web", 21000, json!([db])));
    let ports = |snapshot: &Value| {
        let upstream = &snapshot["Upstreams"][0];
        let rows = [&upstream["Targets"][0]["Endpoints"], &upstream["Gateways"]["dc2"]];
        json!(rows.map(|rows| &rows[0]["Service"]["Port"]))
    };
    for (db, gateway) in [(21001, 8443), (21002, 8444)] {
        register(&there, ROOT, sidecar("db", db, json!([])));
        register(&there, ROOT, json!({"Kind": "mesh-gateway", "Service": "gate", "Port": gateway}));
        until(&here, PROXY, |snapshot| ports(snapshot) == json!([db, gateway]));
    }

    drop(there);
    let last = until(&here, PROXY, |it| it["Upstreams"][0]["Faults"] != json!([]));
    let fault = &last["Upstreams"][0]["Faults"][0];
    assert_eq!(fault["Kind"], "unavailable");
    assert!(fault["Cause"].as_str().unwrap().contains("\"dc2\" cannot be reached"), "{fault}");
    assert_eq!(ports(&last), json!([21002, 8444]));
}

#[test]
fn https_is_checked_against_the_given_roots() {
    let identity = || {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        (file(&made.cert.pem()), file(&made.signing_key.serialize_pem()))
    };
    let ((certificate, key), (stranger, _)) = (identity(), identity());
    let primary = Server::start(&["--tls-cert", path(&certificate), "--tls-key", path(&key)]);
    let remote = format!("dc1=https://{}", primary.address);
    let start = |flags: &[&str]| {
        let own = ["--datacenter", "dc2", "--primary-datacenter", "dc1", "--remote", &remote];
        Server::start(&[&own, flags].concat())
    };
    let trusting = start(&["--remote-ca", path(&certificate)]);
    trusting.configure("", &defaults("web")).is(200, "true");
    until_defaults(&trusting, &["web"]);

    for doubting in [start(&["--remote-ca", path(&stranger)]), start(&[])] {
        until_replication_fails(&doubting, "certificate");
        doubting.get("/v1/catalog/nodes?dc=dc1").is(502, "certificate");
    }
}

#[test]
fn bad_flags_and_rows_stop_the_start() {
    let refused = |flags: &[&str], cause: &str| {
        let error = failure(&[&["serve", "--http", "127.0.0.1:0"], flags].concat());
        assert!(error.contains(cause) && !error.contains("s3cret"), "{flags:?}: {error}");
    };
    for (remote, cause) in [
        ("http://127.0.0.1:1", "expected NAME=URL"),
        ("=http://127.0.0.1:1", "the name is empty"),
        ("dc2=127.0.0.1:1", "must start with http://"),
        ("dc2=http://127.0.0.1:1/v1", "only a scheme, a host and a port"),
        ("dc2=http://127.0.0.1:85000", "the port must be"),
        ("dc2=http://:1", "the host is empty"),
    ] {
        // The missing file ends the start even if the check were lost.
        refused(&["--remote", remote, "--load", "no such file"], cause);
    }
    let [own, other] = ["DC1=http://127.0.0.1:1", "dc2=http://127.0.0.1:1"];
    refused(&["--remote", own], "is this datacenter");
    refused(&["--remote", other, "--remote", other], "given twice");
    refused(&["--primary-datacenter", "dc2"], "needs --remote dc2=URL");
    refused(&["--remote-ca", path(&file("s3cret"))], "no valid PEM certificate");
    refused(&["--replication-token", "s3cret\nmore"], "a header cannot hold");

    refused(&["--legacy-intentions", path(&file(""))], "the file is empty");
    let rows = file(&ROWS.replacen("\"SourceName\": \"cart\"", "\"SourceName\": \"ca*t\"", 1));
    for cause in [path(&rows), "line 4", "bb463f08-20e7-5860-23ea-43d5aefe77ef"] {
        refused(&["--legacy-intentions", path(&rows)], cause);
    }
}

#[test]
fn the_help_does_not_show_the_replication_token() {
    let help = watchpost(&["serve", "--help"]).env("WATCHPOST_REPLICATION_TOKEN", ROOT).output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();
    assert!(help.contains("WATCHPOST_REPLICATION_TOKEN") && !help.contains(ROOT), "{help}");
}

#[test]
fn a_secondary_keeps_its_data_when_its_primary_starts_empty_until_that_is_accepted() {
    let (primary, saved, empty) = (Server::start(&[]), file(""), file(""));
    let snapshot = |action, file, server: &Server| {
        let mut command = watchpost(&["snapshot", action, path(file), "--http", &server.address]);
        assert!(command.output().unwrap().status.success());
    };
    snapshot("save", &empty, &Server::start(&[]));
    let secondary = secondary(&primary.address, &[]);
    primary.configure("", &defaults("web")).is(200, "true");
    until_defaults(&secondary, &["web"]);
    snapshot("save", &saved, &primary);
    let identity = primary.get("/v1/replication/status").json()["Identity"].take();

    snapshot("restore", &empty, &primary);
    let status = until_replication_fails(&secondary, "may have lost its state");
    assert_eq!(status["Progress"]["UnknownPrimary"]["Followed"], identity);
    until_defaults(&secondary, &["web"]);
    snapshot("restore", &saved, &primary);
    primary.configure("", &defaults("db")).is(200, "true");
    until_defaults(&secondary, &["db", "web"]);
    secondary.ask("POST /v1/replication/accept", "", "").is(200, "false");

    snapshot("restore", &empty, &primary);
    until_replication_fails(&secondary, "may have lost its state");
    secondary.ask("POST /v1/replication/accept", "", "").is(200, "true");
    until_defaults(&secondary, &[]);
    assert!(last_log(secondary).contains("may have lost its state"));
}

#[test]
fn a_proxy_has_a_fault_when_another_datacenter_hides_endpoints() {
    let there = with_tokens(&["--datacenter", "dc2"]);
    let proxy = |of: &str, upstreams: Value| {
        let proxy = json!({"DestinationServiceName": of, "Upstreams": upstreams});
        let service =
            json!({"Kind": "connect-proxy", "Service": "side", "Port": 1, "Proxy": proxy});
        json!({"Node": "a", "Address": "127.0.0.1", "Service": service}).to_string()
    };
    there.ask("PUT /v1/catalog/register", ROOT, &proxy("db", json!([]))).is(200, "true");
    let remote = format!("dc2=http://{}", there.address);
    for (secret, cause) in [(WEB, "may not read"), ("", "give --replication-token")] {
        let here = Server::start(&["--remote", &remote, "--replication-token", secret]);
        let db = json!([{"DestinationName": "db", "Datacenter": "dc2", "LocalBindPort": 5432}]);
        here.ask("PUT /v1/catalog/register", "", &proxy("web", db)).is(200, "true");
        let snapshot =
            until(&here, "/v1/proxy/a/side", |it| it["Upstreams"][0]["Faults"] != json!([]));
        let fault = &snapshot["Upstreams"][0]["Faults"][0];
        assert_eq!(fault["Kind"], "denied");
        assert!(fault["Cause"].as_str().unwrap().contains(cause), "{fault}");
    }
}

#[test]
fn a_secondary_allows_no_call_before_it_has_heard_from_its_primary() {
    let primary = Server::start(&[]);
    let deny = json!({"Kind": "service-intentions", "Name": "db", "Sources": [{"Name": "web", "Action": "deny"}]});
    primary.configure("", &deny).is(200, "true");
    let relay = Relay::to(&primary.address);
    relay.cut();
    let copy = secondary(&relay.address, &[]);
    let check = "/v1/connect/intentions/check?source=web&destination=db";
    let paths = [check, "/v1/connect/intentions/match?by=destination&name=db", "/v1/proxy/a/p"];
    for caller in paths.map(|path| copy.send(&format!("GET {path}"), "", "")) {
        Answer::from(caller).is(503, "has yet to copy the intentions");
    }
    relay.mend();
    until(&copy, "/v1/config/service-intentions", |entries| *entries != json!([]));
    assert_eq!(copy.get(check).json(), json!({"Allowed": false}));

    let empty = Server::start(&[]);
    assert_eq!(secondary(&empty.address, &[]).get(check).json(), json!({"Allowed": true}));
}
