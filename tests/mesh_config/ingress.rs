//! Ingress listeners and the services behind them.

use serde_json::json;
use watchpost::config::ConfigKind;
use watchpost::{ApplyError, Catalog};

use crate::support::*;

const MISMATCH: &str = "does not match defined listener protocol";

#[test]
fn a_listener_and_its_services_keep_one_protocol() {
    let catalog = Catalog::new();
    let error = catalog.refuses(listener("http", &["web"]), MISMATCH);
    assert!(
        matches!(error, ApplyError::ListenerProtocol { port: 80, protocol, .. } if protocol == "tcp")
    );

    catalog.ok(all_speak("http"));
    catalog.ok(listener("http", &["web", "*"]));
    catalog.refuses(speaks("WEB", "grpc"), MISMATCH);
    catalog.refuses(delete(ConfigKind::ProxyDefaults, "global"), MISMATCH);
    catalog.ok(speaks("behind-the-wildcard", "grpc"));

    catalog.ok(delete(ConfigKind::IngressGateway, "edge"));
    catalog.ok(speaks("web", "grpc"));
}

#[test]
fn a_tcp_listener_lets_a_service_move_to_http_but_not_be_routed() {
    let catalog = catalog_of([listener("tcp", &["web"])]);
    catalog.ok(speaks("web", "http"));
    catalog.refuses(split("web", "web"), MISMATCH);

    catalog.ok(listener("http", &["web"]));
    catalog.ok(split("web", "web"));
    catalog.ok(delete(ConfigKind::ServiceSplitter, "web"));
    catalog.refuses(listener("tcp", &["web"]), MISMATCH);
}

#[test]
fn a_wildcard_stands_for_the_other_typical_services_of_the_listeners_protocol() {
    let catalog = catalog_of(["web", "api", "db", "rpc", "consul"].map(|it| instance("host", it)));
    catalog.ok(sidecar("api"));
    let listeners = json!({"Listeners": [
        {"Port": 80, "Protocol": "http", "Services": [
            {"Name": "*"}, {"Name": "WEB", "Hosts": ["web.example"]}, {"Name": "unregistered"},
        ]},
        {"Port": 81, "Protocol": "grpc", "Services": [{"Name": "*"}]},
        {"Port": 82, "Services": [{"Name": "db"}]},
    ]});
    let gateway = entry("ingress-gateway", "edge", listeners);
    for entry in [all_speak("http"), speaks("db", "tcp"), speaks("rpc", "grpc"), gateway] {
        catalog.ok(entry);
    }

    let bound = catalog.ask(|view| view.ingress_services("Edge")).value;
    let outline = Vec::from_iter(bound.iter().map(|it| (it.port, &*it.service, it.from_wildcard)));
    let expected = [
        (80, "WEB", false),
        (80, "unregistered", false),
        (80, "api", true),
        (81, "rpc", true),
        (82, "db", false),
    ];
    assert_eq!(outline, expected);
    assert_eq!((&*bound[0].hosts, &*bound[4].protocol), (&["web.example".to_owned()][..], "tcp"));
    assert!(catalog.ask(|view| view.ingress_services("other")).value.is_empty());
}
