//! The JSON that Consul's clients read.

use std::net::Ipv4Addr;

use serde_json::json;

use crate::support::*;

#[test]
fn with_no_entries_a_chain_is_one_default_resolver() {
    let id = "main.default.default.dc1";
    let name = "main.default.dc1.internal.td.consul";
    assert_eq!(
        to_json(&chain(&[])),
        json!({
            "ServiceName": "main", "Namespace": "default", "Partition": "default",
            "Datacenter": "dc1", "Default": true, "Protocol": "tcp",
            "StartNode": "resolver:main.default.default.dc1",
            "Nodes": {"resolver:main.default.default.dc1": {
                "Type": "resolver", "Name": id,
                "Resolver": {"Default": true, "ConnectTimeout": "5s", "Target": id},
            }},
            "Targets": {id: {
                "ID": id, "Service": "main", "Namespace": "default", "Partition": "default",
                "Datacenter": "dc1", "ConnectTimeout": "5s",
                "MeshGateway": {}, "Subset": {}, "TransparentProxy": {}, "SNI": name, "Name": name,
            }},
            "AutoVirtualIPs": null, "ManualVirtualIPs": null,
        })
    );
}

#[test]
fn optional_fields_appear_when_they_are_set() {
    let fields = json!({
        "DefaultSubset": "v2", "ConnectTimeout": "90s", "RequestTimeout": "1.5s",
        "LoadBalancer": {"Policy": "maglev"}, "Failover": {"*": {"Datacenters": ["dc2"]}},
    });
    let global = global(
        json!({"MeshGateway": {"Mode": "local"}, "TransparentProxy": {"DialedDirectly": true}}),
    );
    let mut chain =
        chain_for(&request().with_protocol("http"), &[versioned("main", fields), global]);
    chain.virtual_ips.push(Ipv4Addr::new(240, 0, 0, 1));

    let (id, second) = ("v2.main.default.default.dc1", "v2.main.default.default.dc2");
    assert_eq!(
        start_json(&chain),
        json!({
            "Type": "resolver", "Name": id, "LoadBalancer": {"Policy": "maglev"},
            "Resolver": {
                "ConnectTimeout": "1m30s", "RequestTimeout": 1_500_000_000, "Target": id,
                "Failover": {"Targets": [second]},
            },
        })
    );
    let json = to_json(&chain);
    let name = "v2.main.default.dc2.internal.td.consul";
    assert_eq!(
        json["Targets"][second],
        json!({
            "ID": second, "Service": "main", "ServiceSubset": "v2", "Namespace": "default",
            "Partition": "default", "Datacenter": "dc2", "ConnectTimeout": "1m30s",
            "MeshGateway": {"Mode": "local"}, "TransparentProxy": {"DialedDirectly": true},
            "Subset": {"Filter": "Service.Meta.version == 2", "OnlyPassing": true},
            "SNI": name, "Name": name,
        })
    );
    assert_eq!(json["AutoVirtualIPs"], json!(["240.0.0.1"]));
    assert_eq!(json["CustomizationHash"], "91cb0df0");
    assert_eq!(json.get("Default"), None);
}
