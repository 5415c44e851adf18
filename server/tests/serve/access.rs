//! Tokens, TLS, and keeping web pages out.

use std::io::Read;

use serde_json::json;

use crate::support::{
    Answer, READER, ROOT, Server, WEB, failure, file, path, watchpost, with_tokens,
};

#[test]
fn tokens_decide_writes_and_filter_reads_and_reach_no_log() {
    let mut server = with_tokens(&[]);
    server.register(WEB, "web", 80).is(403, "write access to node \"a\"");
    server.register(ROOT, "db", 80).is(200, "true");
    server.register(WEB, "web", 80).is(200, "true");
    server.register("", "web", 81).is(403, "Permission denied");

    let services = |secret| server.ask("GET /v1/catalog/services", secret, "");
    assert_eq!(services(ROOT).json(), json!({"consul": [], "db": [], "web": []}));
    assert_eq!(services(WEB).json(), json!({"web": []}));
    assert_eq!(services("").json(), json!({}));
    services("wrong-s3cret").is(403, "ACL not found");
    assert_eq!(server.get(&format!("/v1/catalog/services?token={WEB}")).json(), json!({"web": []}));
    let bearer =
        format!("GET /v1/catalog/services HTTP/1.0\r\nAuthorization: bearer {WEB}\r\n\r\n");
    assert_eq!(Answer::from(server.raw(&bearer)).json(), json!({"web": []}));
    assert_eq!(server.get("/v1/catalog/node/a").json(), json!(null));
    for request in ["GET /metrics", "GET /v1/snapshot", "PUT /v1/snapshot"] {
        server.ask(request, WEB, "").is(403, "operator");
    }
    // It would hold the CA's private key.
    server.ask("GET /v1/snapshot", READER, "").is(403, "write access to operator");

    let mut log = String::new();
    server.process.kill().unwrap();
    server.log.read_to_string(&mut log).unwrap();
    assert!(!log.contains("s3cret"), "{log}");
}

#[test]
fn blocked_queries_with_different_tokens_share_nothing() {
    let server = with_tokens(&[]);
    let index = server.ask("GET /v1/catalog/services", ROOT, "").index();
    let [root, web] = [ROOT, WEB]
        .map(|secret| server.send(&format!("GET /v1/catalog/services?index={index}"), secret, ""));
    server.until_metric(ROOT, "distinct_blocked_queries 2");
    server.until_armed(ROOT, 2);
    server.register(ROOT, "db", 80).is(200, "true");
    assert_eq!(Answer::from(root).json(), json!({"consul": [], "db": []}));
    server.register(ROOT, "web", 80).is(200, "true");
    assert_eq!(Answer::from(web).json(), json!({"web": []}));
}

#[test]
fn restoring_a_snapshot_without_tokens_keeps_the_servers_own() {
    let (open, guarded, saved) = (Server::start(&[]), with_tokens(&[]), file(""));
    open.register("", "db", 80).is(200, "true");
    assert!(
        watchpost(&["snapshot", "save", path(&saved), "--http", &open.address])
            .output()
            .unwrap()
            .status
            .success()
    );
    let restore = ["snapshot", "restore", path(&saved), "--http", &guarded.address];
    assert!(failure(&restore).contains("Permission denied"));
    assert!(watchpost(&restore).env("CONSUL_HTTP_TOKEN", ROOT).output().unwrap().status.success());
    assert_eq!(guarded.get("/v1/catalog/services").json(), json!({}));
    assert_eq!(
        guarded.ask("GET /v1/catalog/services", ROOT, "").json(),
        json!({"consul": [], "db": []})
    );
}

#[test]
fn foreign_hosts_and_origins_are_refused_only_without_tokens() {
    let (open, guarded) = (Server::start(&[]), with_tokens(&[]));
    for (headers, refused) in [
        ("Host: localhost:8500", None),
        ("Host: [::1]:8500\r\nOrigin: http://[::1]:8500", None),
        ("Host: rebound.example", Some("Host")),
        ("Host: localhost.example", Some("Host")),
        ("Host: 192.0.2.1", Some("Host")),
        ("Host: localhost\r\nOrigin: https://page.example", Some("Origin")),
        ("Host: localhost:8500\r\nOrigin: http://localhost:3000", Some("Origin")),
        ("Host: localhost\r\nOrigin: null", Some("Origin")),
    ] {
        let request =
            format!("GET /v1/catalog/nodes HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n");
        Answer::from(open.raw(&request))
            .is(refused.map_or(200, |_| 403), refused.unwrap_or("server-1"));
        Answer::from(guarded.raw(&request)).is(200, "[]");
    }
}

#[test]
fn tls_is_served_and_verified() {
    let identity = || {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        (file(&made.cert.pem()), file(&made.signing_key.serialize_pem()))
    };
    let ((certificate, key), (stranger, other_key), saved) = (identity(), identity(), file(""));
    let server = Server::start(&["--tls-cert", path(&certificate), "--tls-key", path(&key)]);
    let save = |trusted| {
        ["snapshot", "save", path(&saved), "--http", &server.address, "--tls-ca", trusted]
    };
    assert!(failure(&save(path(&stranger))).contains("certificate"));
    assert!(watchpost(&save(path(&certificate))).output().unwrap().status.success());
    assert_eq!(
        watchpost::Catalog::open(saved.path()).unwrap().read().view().nodes().value.len(),
        1
    );

    let mismatched = [
        "serve",
        "--http",
        "127.0.0.1:0",
        "--tls-cert",
        path(&certificate),
        "--tls-key",
        path(&other_key),
    ];
    assert!(failure(&mismatched).contains("cannot use"));
}

#[test]
fn choosing_services_by_node_meta_says_nothing_of_an_unreadable_node() {
    let records = file(
        r#"{"Node": "a", "Address": "::1", "NodeMeta": {"rack": "7"}, "Service": {"Service": "web"}}"#,
    );
    let tokens = file(r#"{"Name": "anonymous", "Rules": {"Service": {"web": "read"}}}"#);
    let server = Server::start(&["--load", path(&records), "--tokens", path(&tokens)]);
    assert_eq!(server.get("/v1/catalog/services").json(), json!({"web": []}));
    assert_eq!(server.get("/v1/catalog/services?node-meta=rack:7").json(), json!({}));
}
