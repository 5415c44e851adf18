use serde_json::{Value, json};

use super::{accepted, refused};

const INGRESS: &str = "ingress-gateway";
const EXPORTS: &str = "exported-services";

fn listener(protocol: &str, services: &Value) -> Value {
    json!({"Listeners": [{"Port": 80, "Protocol": protocol, "Services": services}]})
}

#[test]
fn a_listener_has_a_port_of_its_own_and_a_known_protocol() {
    let db = json!([{"Name": "db"}]);
    assert_eq!(accepted(INGRESS, listener("", &db))["Listeners"][0]["Protocol"], "tcp");
    assert_eq!(accepted(INGRESS, listener("GRPC", &db))["Listeners"][0]["Protocol"], "grpc");
    refused(INGRESS, listener("udp", &db), "Listeners[0].Protocol must be tcp, http");
    refused(INGRESS, json!({"Listeners": [{"Services": db}]}), "Listeners[0].Port is required");
    let one = json!({"Port": 80, "Services": db});
    refused(INGRESS, json!({"Listeners": [one, one]}), "Listeners[1].Port is a duplicate");
}

#[test]
fn a_listeners_services_suit_its_protocol() {
    accepted(INGRESS, listener("http", &json!([{"Name": "*"}, {"Name": "a", "Hosts": ["a"]}])));
    accepted(INGRESS, listener("tcp", &json!([{"Name": "a", "RequestHeaders": {}}])));
    let headers = json!({"Remove": ["x"]});
    let shared_host = json!([{"Name": "a", "Hosts": ["x.io"]}, {"Name": "b", "Hosts": ["X.io"]}]);
    for (protocol, services, expected) in [
        ("http", json!([]), " is required"),
        ("http", json!([{}]), "[0].Name is required"),
        ("http", json!([{"Name": "a"}, {"Name": "A"}]), "[1].Name is a duplicate"),
        ("http", json!([{"Name": "*", "Hosts": ["a"]}]), "[0].Hosts cannot be set"),
        ("http", shared_host, "[1].Hosts[0] is a duplicate"),
        ("tcp", json!([{"Name": "a"}, {"Name": "b"}]), " exceeds the limit of 1 service"),
        ("tcp", json!([{"Name": "*"}]), "[0].Name must be one service"),
        ("tcp", json!([{"Name": "a", "Hosts": ["a"]}]), "[0].Hosts requires"),
        ("tcp", json!([{"Name": "a", "RequestHeaders": headers}]), "[0].RequestHeaders requires"),
        ("tcp", json!([{"Name": "a", "ResponseHeaders": headers}]), "[0].ResponseHeaders requires"),
    ] {
        refused(
            INGRESS,
            listener(protocol, &services),
            &format!("Listeners[0].Services{expected}"),
        );
    }
}

#[test]
fn hosts_are_dns_names() {
    let with = |host: &str| listener("http", &json!([{"Name": "a", "Hosts": [host]}]));
    let expected = "Listeners[0].Services[0].Hosts[0] must be a DNS name";
    for host in ["*", "*.example.com", "Example.com.", "example.com:8080"] {
        accepted(INGRESS, with(host));
    }
    for host in ["", "*.", "a.*.com", "*a.com", "a..com", "a b", "a:b", &"a.".repeat(128)] {
        refused(INGRESS, with(host), expected);
    }
    let mut secure = with("*");
    secure["TLS"] = json!({"Enabled": true});
    refused(INGRESS, secure, expected);
}

#[test]
fn a_certificate_needs_a_cluster_from_some_level() {
    let levels = |gateway: &Value, listener: &Value, service: &Value| {
        let services = json!([{"Name": "a", "Hosts": ["a"], "TLS": {"SDS": service}}]);
        let tls = json!({"SDS": listener});
        let listener = json!({"Port": 443, "Protocol": "http", "TLS": tls, "Services": services});
        json!({"TLS": {"SDS": gateway}, "Listeners": [listener]})
    };
    let (cluster, cert) = (&json!({"ClusterName": "c"}), &json!({"CertResource": "r"}));
    let (both, none) = (&json!({"ClusterName": "c", "CertResource": "r"}), &Value::Null);
    accepted(INGRESS, levels(both, none, cert));
    accepted(INGRESS, levels(cluster, cert, none));
    accepted(INGRESS, levels(none, none, both));
    refused(INGRESS, levels(cert, none, none), "TLS.SDS.ClusterName is required");
    refused(INGRESS, levels(cluster, none, none), "Listeners[0].TLS.SDS.CertResource is required");
    refused(INGRESS, levels(both, cluster, none), "Listeners[0].TLS.SDS.CertResource is required");
    refused(INGRESS, levels(none, cert, none), "Listeners[0].TLS.SDS.ClusterName is required");
    refused(INGRESS, levels(none, none, cert), "Listeners[0].Services[0].TLS.SDS.ClusterName is");
    let no_hosts = listener("http", &json!([{"Name": "a", "TLS": {"SDS": both}}]));
    refused(INGRESS, no_hosts, "Listeners[0].Services[0].TLS.SDS requires one or more Hosts");
}

#[test]
fn tls_versions_and_cipher_suites_agree() {
    let tls = |min, max, suites: &[&str]| json!({"TLSMinVersion": min, "TLSMaxVersion": max, "CipherSuites": suites});
    let suites = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"];
    for fine in [tls("TLSv1_3", "TLS_AUTO", &[]), tls("TLSv1_2", "TLSv1_2", &suites)] {
        accepted("mesh", json!({"TLS": {"Incoming": fine}}));
    }
    for (bad, field) in [
        (tls("TLSv1_2", "TLSv1_1", &[]), "TLSMaxVersion must be no lower"),
        (tls("TLSv1_3", "", &suites), "CipherSuites requires"),
    ] {
        refused("mesh", json!({"TLS": {"Incoming": bad}}), &format!("TLS.Incoming.{field}"));
        refused("mesh", json!({"TLS": {"Outgoing": bad}}), &format!("TLS.Outgoing.{field}"));
        refused(INGRESS, json!({"TLS": bad}), &format!("TLS.{field}"));
        let listeners = json!({"Listeners": [{"Port": 443, "TLS": bad}]});
        refused(INGRESS, listeners, &format!("Listeners[0].TLS.{field}"));
    }
}

#[test]
fn an_export_names_a_service_and_its_peers() {
    let export = |name, consumers: Value| json!({"Name": "default", "Services": [{"Name": name, "Consumers": consumers}]});
    accepted(EXPORTS, json!({"Name": "default"}));
    accepted(EXPORTS, export("*", json!([{"Peer": "east"}])));
    refused(EXPORTS, json!({"Name": "web"}), r#"Name must be "default""#);
    refused(EXPORTS, export("", json!([{"Peer": "east"}])), "Services[0].Name is required");
    refused(EXPORTS, export("db", json!([])), "Services[0].Consumers is required");
    refused(EXPORTS, export("db", json!([{}])), "Services[0].Consumers[0].Peer is required");
    refused(EXPORTS, export("db", json!([{"Peer": "*"}])), "Services[0].Consumers[0].Peer cannot");
}
