//! Proxies' snapshots, and the certificate authority behind them.

use std::io::Read;
use std::net::TcpStream;

use serde_json::{Value, json};
use watchpost::Catalog;

use crate::support::{
    Answer, READER, ROOT, Server, WEB, column, failure, file, path, watchpost, with_tokens,
};

const PROXY: &str = "/v1/proxy/a/sidecars/web";
const ROOTS: &str = "/v1/connect/ca/roots";

/// The proxy of `web` calls `db`.
fn register_proxy(server: &Server, secret: &str, service: &str, port: u16) {
    let db = (service == "web").then(|| json!({"DestinationName": "db", "LocalBindPort": 5432}));
    let service = json!({
        "Kind": "connect-proxy",
        "ID": format!("sidecars/{service}"),
        "Service": format!("{service}-proxy"),
        "Port": port,
        "Proxy": {"DestinationServiceName": service, "Upstreams": Vec::from_iter(db)},
    });
    let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": service});
    server.ask("PUT /v1/catalog/register", secret, &body.to_string()).is(200, "true");
}

fn db_ports(snapshot: &Value) -> Value {
    column(&snapshot["Upstreams"][0]["Targets"][0]["Endpoints"], "/Service/Port")
}

fn block_on_proxy(server: &Server) -> TcpStream {
    let caller = server.send(&format!("GET {PROXY}?index={}", server.get(PROXY).index()), "", "");
    server.until_metric("", "proxy_watches 1");
    caller
}

fn snapshot(server: &Server, action: &str, file: &str) {
    let output = watchpost(&["snapshot", action, file, "--http", &server.address]).output();
    assert!(output.expect("it runs").status.success());
}

#[test]
fn a_blocked_proxy_sees_itself_come_an_endpoint_change_and_itself_go() {
    let server = Server::start(&[]);
    register_proxy(&server, "", "db", 21001);
    server.get(PROXY).is(404, "no proxy registered");
    let caller = block_on_proxy(&server);
    register_proxy(&server, "", "web", 21000);
    let first = Answer::from(caller);
    assert!(first.head.contains("cache-control: no-store"), "{}", first.head);
    assert_eq!(db_ports(&first.json()), json!([21001]));
    assert_eq!(first.json()["Roots"], server.get(ROOTS).json());

    // The grace period keeps the index and the certificate from one request to the next.
    let unchanged = server.get(&format!("{PROXY}?index={}&wait=1ms", first.index()));
    assert_eq!((unchanged.index(), unchanged.json()), (first.index(), first.json()));

    let caller = block_on_proxy(&server);
    register_proxy(&server, "", "db", 21002);
    let second = Answer::from(caller);
    assert_eq!(db_ports(&second.json()), json!([21002]));
    assert!(second.index() > first.index());

    let caller = block_on_proxy(&server);
    // Not its whole node, or the loss of its upstream could be published first.
    let proxy = r#"{"Node": "a", "ServiceID": "sidecars/web"}"#;
    server.ask("PUT /v1/catalog/deregister", "", proxy).is(200, "true");
    let gone = Answer::from(caller);
    gone.is(404, "no proxy registered");
    assert!(gone.index() > second.index());
}

#[test]
fn only_a_writer_gets_the_key_and_it_sees_only_what_it_may_read() {
    let mut server = with_tokens(&[]);
    register_proxy(&server, ROOT, "db", 21001);
    register_proxy(&server, ROOT, "web", 21000);
    let ask = |path, secret| server.ask(&format!("GET {path}"), secret, "");
    for (path, secret) in [(PROXY, READER), (PROXY, ""), ("/v1/proxy/a/sidecars/db", WEB)] {
        ask(path, secret).is(403, "Permission denied");
    }
    let (root, web) = (ask(PROXY, ROOT), ask(PROXY, WEB));
    assert_eq!(db_ports(&root.json()), json!([21001]));
    web.is(200, "PRIVATE KEY");
    assert!(!web.body.contains("21001"), "{}", web.body);
    assert_eq!(column(&web.json()["Upstreams"][0]["Faults"], "/Kind"), json!(["denied"]));

    for path in [ROOTS, "/v1/agent/connect/ca/roots"] {
        let roots = ask(path, "");
        roots.is(200, "BEGIN CERTIFICATE");
        assert!(!roots.body.contains("PRIVATE KEY"));
    }

    let mut log = String::new();
    server.process.kill().unwrap();
    server.log.read_to_string(&mut log).unwrap();
    assert!(!log.contains("s3cret") && !log.contains("PRIVATE KEY"), "{log}");
}

#[test]
fn bad_requests_and_those_past_the_limit_are_told_why() {
    let server = Server::start(&["--max-proxy-watches", "1"]);
    server.register("", "db", 80).is(200, "true");
    server.get("/v1/proxy/a/db").is(400, "must be a sidecar proxy or a gateway");
    for path in ["/v1/proxy", "/v1/proxy/", "/v1/proxy/a", "/v1/proxy/a/"] {
        server.get(path).is(400, "Missing name");
    }
    let caller = block_on_proxy(&server);
    server.get(PROXY).is(429, "limit of 1");
    drop(caller);
    server.until_metric("", "proxy_watches 0");
    server.get(PROXY).is(404, "no proxy registered");

    let flags = ["serve", "--http", "127.0.0.1:0", "--proxy-grace", "soon"];
    assert!(failure(&flags).contains("expected a duration"));
}

#[test]
fn nothing_is_left_of_a_proxy_after_its_grace_period() {
    let server = Server::start(&["--proxy-grace", "1ms"]);
    register_proxy(&server, "", "web", 21000);
    server.get(PROXY).is(200, "PRIVATE KEY");
    for metric in ["proxy_snapshots_total 1", "proxies 0", "proxy_queries 0"] {
        server.until_metric("", metric);
    }
    server.until_armed("", 0);
}

#[test]
fn a_restore_keeps_a_saved_root_and_replaces_a_missing_one() {
    let (server, saved, empty) = (Server::start(&["--virtual-ips"]), file(""), file(""));
    let chain = || server.get("/v1/discovery-chain/web").json()["Chain"].take();
    register_proxy(&server, "", "web", 21000);
    assert_eq!(chain()["AutoVirtualIPs"], json!(["240.0.0.1"]));
    let first = server.get(ROOTS).json();
    snapshot(&server, "save", path(&saved));

    Catalog::new().read().save(empty.path()).unwrap();
    let caller = server.block_on(ROOTS);
    snapshot(&server, "restore", path(&empty));
    assert_ne!(Answer::from(caller).json()["TrustDomain"], first["TrustDomain"]);
    register_proxy(&server, "", "web", 21000);
    assert_eq!(chain()["AutoVirtualIPs"], json!(["240.0.0.1"]));

    snapshot(&server, "restore", path(&saved));
    assert_eq!(server.get(ROOTS).json(), first);
}

#[test]
fn services_get_no_virtual_ips_unless_asked_for() {
    let server = Server::start(&[]);
    register_proxy(&server, "", "web", 21000);
    assert_eq!(
        server.get("/v1/discovery-chain/web").json()["Chain"]["AutoVirtualIPs"],
        json!(null)
    );
}

#[test]
fn a_proxy_still_blocks_on_an_index_that_a_restore_took_from_the_catalog() {
    let (server, saved) = (Server::start(&[]), file(""));
    register_proxy(&server, "", "web", 21000);
    snapshot(&server, "save", path(&saved));
    let registered = |port| server.register("", "other", port).is(200, "true");
    (1..=20).for_each(registered);
    let index = server.get(PROXY).index();
    (21..=40).for_each(registered);
    snapshot(&server, "restore", path(&saved));
    assert!(server.get("/v1/catalog/services").index() < index);

    let caller = block_on_proxy(&server);
    register_proxy(&server, "", "db", 21001);
    assert_eq!(db_ports(&Answer::from(caller).json()), json!([21001]));
}

#[cfg(unix)]
#[test]
fn sigterm_answers_a_blocked_proxy() {
    use rustix::process::{Pid, Signal, kill_process};

    let mut server = Server::start(&[]);
    register_proxy(&server, "", "web", 21000);
    let caller = block_on_proxy(&server);
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    assert_eq!(Answer::from(caller).json()["Service"]["Port"], 21000);
    assert!(server.process.wait().unwrap().success());
}

#[test]
fn an_operator_rotates_the_root_which_signs_after_its_notice() {
    let server = with_tokens(&[]);
    let (rotate, first) = ("POST /v1/connect/ca/rotate", server.get(ROOTS).json());
    server.ask(rotate, WEB, "").is(403, "operator");
    server.ask(&format!("{rotate}?notice=soon"), ROOT, "").is(400, "a duration");
    assert_eq!(server.get(ROOTS).json(), first);

    let announced = server.ask(rotate, ROOT, "").json();
    assert_eq!(column(&announced["Roots"], "/Active"), json!([false, true]));
    let flags = ["ca", "rotate", "--notice", "1ms", "--http", &server.address, "--token", ROOT];
    assert!(watchpost(&flags).output().unwrap().status.success());
    let mut now = server.get(ROOTS);
    while now.json()["ActiveRootID"] == first["ActiveRootID"] {
        now = server.get(&format!("{ROOTS}?index={}", now.index()));
    }
    assert_eq!(column(&now.json()["Roots"], "/Active"), json!([true, false]));
}

#[test]
fn a_bootstrap_names_its_proxy_and_exposes_no_secret() {
    let server = Server::start(&[]);
    server.define("", &json!({"Name": "web", "Port": 80, "Connect": {"SidecarService": {}}}));
    let node = server.get("/v1/agent/self").json()["Config"]["NodeName"].clone();
    let common = ["envoy-bootstrap", "--node", node.as_str().unwrap(), "--http", &server.address];
    let with = |flags: &'static str| Vec::from_iter(common.into_iter().chain(flags.split(' ')));
    let output = watchpost(&with("--grpc localhost:8502 --sidecar-for web")).output().unwrap();
    let file: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        file["node"],
        json!({"id": "web-sidecar-proxy", "cluster": "web", "metadata": {"node_name": node}})
    );

    for (flags, cause) in [
        ("--grpc localhost:8502 --sidecar-for db", "has no sidecar"),
        ("--grpc localhost --proxy p", "HOST:PORT"),
        ("--grpc 192.0.2.1:8502 --proxy p", "--tls-ca"),
        ("--grpc localhost:8502 --proxy p --admin 0.0.0.0:19000", "loopback"),
    ] {
        assert!(failure(&with(flags)).contains(cause), "{flags}");
    }
}
