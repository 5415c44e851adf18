//! Protocols, target settings and overrides.

use std::time::Duration;

use serde_json::json;
use watchpost::chain::{ChainError, ChainRequest};
use watchpost::mesh::MeshGatewayMode;
use watchpost::{Check, CheckStatus, Node, Service, ServiceHealth};

use crate::support::*;

#[test]
fn a_chain_needs_a_service_name() {
    let (result, _) = traced(&ChainRequest::new("", "dc1", "td.consul"), &[]);
    assert_eq!(result, Err(ChainError::MissingServiceName));
}

#[test]
fn an_empty_protocol_falls_through_to_the_global_one() {
    let global = global(json!({"Config": {"protocol": "GRPC"}}));
    assert_eq!(chain(&[speaks("main", "HTTP"), global.clone()]).protocol, "http");
    assert_eq!(chain(&[speaks("main", ""), global]).protocol, "grpc");
    assert_eq!(chain(&[speaks("main", "")]).protocol, "tcp");
}

#[test]
fn defaults_entries_and_an_empty_resolver_leave_a_chain_default() {
    let empty = resolver("main", json!({"Meta": {"team": "a"}}));
    assert!(chain(&[all_http(), speaks("main", "grpc"), empty]).default);
    for fields in [
        json!({"ConnectTimeout": "5s"}),
        json!({"RequestTimeout": "1s"}),
        json!({"LoadBalancer": {"Policy": "random"}}),
        json!({"Subsets": {"v1": {}}}),
        json!({"Redirect": {"Datacenter": "dc1"}}),
        json!({"Failover": {"*": {"Datacenters": ["dc1"]}}}),
    ] {
        assert!(!chain(&[resolver("main", fields.clone())]).default, "{fields}");
    }
}

#[test]
fn a_tcp_override_skips_routers_and_splitters() {
    let entries =
        [speaks("main", "grpc"), router("main", json!([])), split("main", &[(100.0, "other")])];
    let chain = chain_for(&request().with_protocol("TCP"), &entries);
    assert_eq!(texts(chain.nodes.keys()), ["resolver:main..dc1"]);
    assert_eq!((chain.protocol.as_str(), chain.default), ("tcp", true));
    assert_eq!(chain.customization_hash, "41e1d3cd");
}

#[test]
fn skipping_a_node_is_a_difference_even_if_the_protocol_stays() {
    for skipped in [router("main", json!([])), split("main", &[(100.0, "other")])] {
        let chain = chain_for(&request().with_protocol("tcp"), &[skipped]);
        assert_eq!(chain.customization_hash, "41e1d3cd");
    }
}

#[test]
fn a_protocol_override_comes_after_the_checks() {
    let request = request().with_protocol("http");
    let chain = chain_for(&request, &[speaks("main", "grpc"), router("main", json!([]))]);
    assert_eq!((chain.protocol.as_str(), chain.nodes.len()), ("http", 2));
    let (result, _) = traced(&request, &[router("main", json!([]))]);
    assert!(matches!(result, Err(ChainError::NotHttp { .. })), "{result:?}");
}

#[test]
fn only_overrides_that_make_a_difference_are_hashed() {
    let entries =
        [defaults("main", json!({"Protocol": "http2", "MeshGateway": {"Mode": "local"}}))];
    let idle = request()
        .with_protocol("http2")
        .with_connect_timeout(Duration::from_secs(5))
        .with_mesh_gateway(MeshGatewayMode::Local);
    assert_eq!(chain_for(&idle, &entries), chain(&entries));

    let second = Duration::from_secs(1);
    for request in [idle, request()] {
        let chain = chain_for(&request.with_connect_timeout(second), &entries);
        assert_eq!(chain.customization_hash, "dcd15de3");
    }
}

#[test]
fn each_target_has_its_own_services_timeout_unless_overridden() {
    let entries = [
        resolver("main", json!({"ConnectTimeout": "7s", "Failover": {"*": {"Service": "other"}}})),
        resolver("other", json!({"ConnectTimeout": "9s"})),
    ];
    let seconds = |request| {
        let chain = chain_for(&request, &entries);
        let targets = chain.targets.values().map(|it| it.connect_timeout.as_secs());
        (only_resolver(&chain).connect_timeout.as_secs(), targets.collect::<Vec<_>>())
    };
    assert_eq!(seconds(request()), (7, vec![7, 9]));
    assert_eq!(seconds(request().with_connect_timeout(Duration::from_secs(2))), (2, vec![2, 2]));
}

#[test]
fn the_gateway_mode_is_the_overrides_then_the_services_then_the_global_one() {
    let entries = [
        global(json!({"MeshGateway": {"Mode": "remote"}})),
        defaults("main", json!({"MeshGateway": {"Mode": "local"}})),
    ];
    assert_eq!(only_target(&chain(&entries[..1])).mesh_gateway.mode, MeshGatewayMode::Remote);
    assert_eq!(only_target(&chain(&entries)).mesh_gateway.mode, MeshGatewayMode::Local);
    let chain = chain_for(&request().with_mesh_gateway(MeshGatewayMode::None), &entries);
    assert_eq!(only_target(&chain).mesh_gateway.mode, MeshGatewayMode::None);
    assert_eq!(chain.customization_hash, "fa89e653");
}

#[test]
fn either_defaults_entry_allows_direct_dialling() {
    let direct = json!({"TransparentProxy": {"DialedDirectly": true}});
    for entries in
        [[global(direct.clone()), speaks("main", "tcp")], [all_http(), defaults("main", direct)]]
    {
        assert!(only_target(&chain(&entries)).transparent_proxy.dialed_directly);
    }
}

#[test]
fn an_external_service_has_its_own_server_name_and_no_gateway() {
    let fields = json!({"ExternalSNI": "x.example", "MeshGateway": {"Mode": "local"}});
    let request = request().with_mesh_gateway(MeshGatewayMode::Remote);
    let chain = chain_for(&request, &[defaults("main", fields)]);
    let target = only_target(&chain);
    assert_eq!(target.sni, "x.example");
    assert_eq!(target.name, "main.default.dc1.internal.td.consul");
    assert_eq!(to_json(target)["External"], true);
    assert_eq!(target.mesh_gateway.mode, MeshGatewayMode::Unset);
    assert_eq!(chain.customization_hash, "");
}

#[test]
fn an_external_service_takes_no_redirect_subsets_or_failover() {
    for (entry, setting) in [
        (redirect("main", json!({"Datacenter": "dc2"})), "redirects"),
        (versioned("main", json!({})), "subsets"),
        (failover("main", json!({"Datacenters": ["dc2"]})), "failover"),
    ] {
        assert_eq!(
            refusal(&[defaults("main", json!({"ExternalSNI": "x.example"})), entry]),
            format!(
                "service \"main\" has an external SNI set; its resolver cannot define {setting}"
            )
        );
    }
}

#[test]
fn metadata_and_extensions_are_the_roots_even_after_a_redirect() {
    let marked = |mark| json!({"Meta": {"of": mark}, "EnvoyExtensions": [{"Name": mark}]});
    let chain = chain(&[
        global(marked("global")),
        defaults("main", marked("main")),
        defaults("other", marked("other")),
        redirect("main", json!({"Service": "other"})),
    ]);
    let json = to_json(&chain);
    assert_eq!(json["ServiceMeta"], json!({"of": "main"}));
    assert_eq!(json["EnvoyExtensions"][1]["Name"], "main");
    assert_eq!(texts(chain.envoy_extensions.iter().map(|it| &it.name)), ["global", "main"]);
}

#[test]
fn warning_instances_count_unless_the_subset_takes_only_passing_ones() {
    let counted = |subset: &str| {
        let chain = chain(&[versioned("main", json!({"DefaultSubset": subset}))]);
        [CheckStatus::Passing, CheckStatus::Warning, CheckStatus::Critical].map(|status| {
            let checks = vec![Check::new("alive", status).into()];
            let row = ServiceHealth::new(Node::new("n", "10.0.0.1"), Service::new("main"), checks);
            only_target(&chain).counts_as_healthy(&row)
        })
    };
    assert_eq!(counted("v1"), [true, true, false]);
    assert_eq!(counted("v2"), [true, false, false]);
}
