//! Records, and how they read and write Consul's JSON.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, from_str, from_value, json, to_value};
use watchpost::mesh::{Connect, Proxy};
use watchpost::*;

fn refusal<T: DeserializeOwned + std::fmt::Debug>(json: Value) -> String {
    from_str::<T>(&json.to_string()).expect_err("it is refused").to_string()
}

/// Asserts that `ours` has every field of `consuls`, where null stands for an empty list or map.
fn assert_covers(ours: &Value, consuls: &Value) {
    match consuls {
        Value::Null => assert!(*ours == json!([]) || *ours == json!({}), "{ours}"),
        Value::Object(fields) if ours.is_object() => {
            fields.iter().for_each(|(key, value)| assert_covers(&ours[key], value));
        }
        Value::Array(items) if ours.as_array().map(Vec::len) == Some(items.len()) => {
            items.iter().enumerate().for_each(|(at, item)| assert_covers(&ours[at], item));
        }
        _ => assert_eq!(ours, consuls),
    }
}

#[test]
fn a_real_health_answer_is_written_back_as_consul_gave_it() {
    let text = include_str!("data/shop-health.json");
    let rows: Vec<ServiceHealth> = from_str(text).unwrap();
    assert_covers(&to_value(&rows).unwrap(), &from_str(text).unwrap());
    assert_eq!(rows[0].service.proxy, None);
    assert_eq!(rows[0].checks[0].definition, None);

    let serving = rows.iter().filter(|row| row.is_passing());
    let mut addresses: Vec<_> = serving.map(|row| row.best_address(false).to_string()).collect();
    addresses.sort();
    let expected: Vec<(String, String, Vec<String>)> =
        from_str(include_str!("data/shop-expected.json")).unwrap();
    assert!(expected.contains(&("shop-health.json".into(), "checkout".into(), addresses)));
}

#[test]
fn a_catalog_row_is_flat_and_keeps_its_empty_fields() {
    let row = ServiceNode::new(Node::new("n1", "10.0.0.1"), Service::new("web").with_id("web1"));
    let consuls = json!({
        "ID": "", "Node": "n1", "Address": "10.0.0.1", "Datacenter": "", "TaggedAddresses": null,
        "NodeMeta": null, "ServiceKind": "", "ServiceID": "web1", "ServiceName": "web",
        "ServiceTags": [], "ServiceAddress": "", "ServiceWeights": {"Passing": 1, "Warning": 1},
        "ServiceMeta": {}, "ServicePort": 0, "ServiceEnableTagOverride": false,
        "ServiceProxy": {"MeshGateway": {}, "Expose": {}}, "ServiceConnect": {},
        "CreateIndex": 0, "ModifyIndex": 0
    });
    let ours = to_value(&row).unwrap();
    assert_covers(&ours, &consuls);
    assert_eq!((ours.get("PeerName"), ours.get("Namespace")), (None, None));
    assert_eq!(from_value::<ServiceNode>(consuls).unwrap(), row);
}

#[test]
fn field_names_match_in_any_case_but_map_keys_keep_theirs() {
    let read: Registration = from_value(json!({
        "node": "n1", "ADDRESS": "10.0.0.1", "nodemeta": {"Rack_No": "A"}, "_id": 7, "Other": [1],
        "service": {"service": "p", "kind": "Connect-Proxy", "proxy": {"destination_service_name": "web"}},
        "check": {"checkid": "c", "name": "c", "status": "PASSING"}
    }))
    .unwrap();
    let built = Registration::new(Node::new("n1", "10.0.0.1").with_meta("Rack_No", "A"))
        .with_service(Service::connect_proxy("p", "web"))
        .with_check(Check::new("c", CheckStatus::Passing));
    assert_eq!(read, built);
}

#[test]
fn null_anywhere_means_the_default() {
    let read: Service = from_value(json!({
        "Kind": null, "Service": "web", "Port": null, "Tags": [null], "Meta": {"k": null},
        "Weights": null, "Proxy": {"Expose": null, "Upstreams": null}, "Connect": null
    }))
    .unwrap();
    assert_eq!(read, Service::new("web").with_tags([""]).with_meta("k", ""));
    assert_eq!(from_str::<Registration>("null").unwrap(), Registration::default());
}

#[test]
fn errors_name_the_field_the_value_and_the_choices() {
    let port = refusal::<Registration>(json!({"service": {"port": "eighty"}}));
    assert!(port.starts_with("Service: Port: invalid type: string \"eighty\""), "{port}");
    assert_eq!(port.matches("at line").count(), 1, "{port}");
    assert!(refusal::<Service>(json!({"Port": 65536})).starts_with("Port: invalid value"));
    let status = refusal::<Check>(json!({"Status": "ok"}));
    let expected = r#"Status: unknown check status "ok": expected one of ["passing", "warning", "critical", "maintenance"]"#;
    assert!(status.starts_with(expected), "{status}");
    assert!("é".repeat(9999).parse::<ServiceKind>().unwrap_err().to_string().len() < 300);
}

#[test]
fn an_empty_or_absent_status_is_critical() {
    for check in [json!({}), json!({"Status": ""}), json!({"Status": null})] {
        assert_eq!(from_value::<Check>(check).unwrap().status, CheckStatus::Critical);
    }
}

#[test]
fn weights_out_of_range_fall_back_to_one_and_one() {
    let read = |passing, warning| {
        from_str::<Weights>(&format!(r#"{{"Passing": {passing}, "Warning": {warning}}}"#)).unwrap()
    };
    for (passing, warning) in [("0", "3"), ("3", "-1"), ("65536", "3"), ("3", "1e30")] {
        assert_eq!(read(passing, warning), Weights::new(1, 1));
    }
    let widest = read("65535", "null");
    assert_eq!((widest.passing, widest.warning), (65535, 0));
}

#[test]
fn a_node_id_is_a_hyphenated_uuid_or_empty() {
    let id: NodeId = "66B95E76-d0b0-5775-9427-f6b35371dce4".parse().unwrap();
    assert_eq!(id.to_string(), "66b95e76-d0b0-5775-9427-f6b35371dce4");
    assert_eq!(id.as_u128(), 0x66b95e76_d0b0_5775_9427_f6b35371dce4);
    for other in ["not-a-uuid".into(), format!("{:x}", id.as_u128()), format!("{{{id}}}")] {
        assert!(refusal::<Node>(json!({"ID": other})).contains("is not a UUID"));
    }
    assert_eq!(from_value::<Node>(json!({"ID": ""})).unwrap().id, None);
}

#[test]
fn durations_are_read_and_written_as_go_does() {
    for (sent, nanos, written) in [
        (json!("10s"), 10_000_000_000, "10s"),
        (json!("90s"), 90_000_000_000, "1m30s"),
        (json!("1.5h"), 5_400_000_000_000, "1h30m0s"),
        (json!("1s.5ms"), 1_000_500_000, "1.0005s"),
        (json!("1500us"), 1_500_000, "1.5ms"),
        (json!(2000), 2_000, "2µs"),
        (json!("+7ns"), 7, "7ns"),
    ] {
        let read: CheckDefinition = from_value(json!({"Interval": sent})).unwrap();
        assert_eq!(read.interval, Duration::from_nanos(nanos));
        assert_eq!(to_value(read).unwrap(), json!({"Interval": written}));
    }
    let zeros = json!({"Interval": "", "Timeout": "0", "Definition": {"TTL": "0s", "Timeout": 0}});
    assert_eq!(from_value::<Check>(zeros).unwrap(), Check::default());
    let huge = "9".repeat(36) + "h";
    for bad in ["10", "s", ".s", "1.2.3s", "-1s", "1d", "1 s", "+", &huge] {
        assert!(refusal::<Check>(json!({"Timeout": bad})).contains("such as \"10s\""), "{bad}");
    }
}

#[test]
fn a_body_may_have_check_and_checks_and_a_namespace_for_them() {
    let read: Registration = from_value(json!({
        "Check": {"Name": "b"}, "Checks": [{"Name": "a", "Namespace": "own"}],
        "Service": {"Service": "web"}, "Namespace": "shop"
    }))
    .unwrap();
    let checks: Vec<_> = read.checks.iter().map(|c| [&c.name, &c.namespace]).collect();
    assert_eq!(checks, [["a", "own"], ["b", "shop"]]);
    assert_eq!(read.service.unwrap().namespace, "shop");
}

#[test]
fn a_sidecar_is_an_agents_definition_and_counts_even_when_empty() {
    let sidecar = |json| from_value::<Connect>(json!({"SidecarService": json})).unwrap();
    assert_eq!(sidecar(json!({})), Connect::new().with_sidecar_service(Service::default()));
    let named = sidecar(json!({"Name": "p"}));
    assert_eq!(named, Connect::new().with_sidecar_service(Service::new("p")));
    assert_eq!(to_value(named).unwrap()["SidecarService"]["Name"], "p");
}

#[test]
fn txn_operations_and_results_have_consuls_shape() {
    let sent = json!({"KV": null, "check": {"verb": "delete-cas", "check": {"ModifyIndex": 7}}});
    let op: TxnOp = from_value(sent).unwrap();
    let check = Check::default().with_modify_index(7);
    assert_eq!(op, TxnOp::check(Verb::DeleteCas, check));
    let written = json!({"Check": {"Verb": "delete-cas", "Check": {"ModifyIndex": 7}}});
    assert_covers(&to_value(op).unwrap(), &written);
    let result = TxnResult::Node(Node::new("n1", "").into());
    assert_covers(&to_value(result).unwrap(), &json!({"Node": {"ID": "", "Node": "n1"}}));
}

#[test]
fn a_txn_operation_needs_one_supported_target_and_a_verb() {
    let get = json!({"Verb": "get"});
    for (op, words) in [
        (json!({"KV": get}), "KV operations are not supported"),
        (json!({"Session": get}), "Session operations are not supported"),
        (json!({}), "exactly one of"),
        (json!({"Node": get, "Check": get}), "exactly one of"),
        (json!({"Node": {"Node": {}}}), "missing field `Verb`"),
        (json!({"Node": {"Verb": "lock"}}), "unknown verb \"lock\""),
    ] {
        let message = refusal::<TxnOp>(op);
        assert!(message.contains(words), "{message}");
    }
}

fn best_address(service: Service, wan: bool) -> (u64, String) {
    let node = Node::new("n1", "10.0.0.1").with_tagged_address("wan", "1.2.3.4");
    let service = service.with_port(80).with_modify_index(9);
    let best = ServiceHealth::new(node.with_modify_index(5), service, vec![]).best_address(wan);
    (best.index, best.to_string())
}

#[test]
fn an_instance_without_an_address_is_dialled_at_its_nodes() {
    assert_eq!(best_address(Service::new("web"), true), (5, "1.2.3.4:80".into()));
    assert_eq!(best_address(Service::new("web"), false), (5, "10.0.0.1:80".into()));
}

#[test]
fn an_instances_own_addresses_come_first() {
    let own = || Service::new("web").with_address("fd00::1");
    let tagged = |port| own().with_tagged_address("wan", ServiceAddress::new("5.6.7.8", port));
    assert_eq!(best_address(own(), true), (9, "[fd00::1]:80".into()));
    assert_eq!(best_address(tagged(443), false), (9, "[fd00::1]:80".into()));
    assert_eq!(best_address(tagged(443), true), (9, "5.6.7.8:443".into()));
    assert_eq!(best_address(tagged(0), true), (9, "5.6.7.8:80".into()));
}

#[test]
fn health_is_the_worst_check_and_passes_with_none() {
    use CheckStatus::*;
    let status = |statuses: &[CheckStatus]| {
        let checks = statuses.iter().map(|&status| Check::new("c", status).into());
        ServiceHealth::new(Node::default(), Service::default(), checks.collect()).status()
    };
    assert_eq!(status(&[]), Passing);
    assert_eq!(status(&[Warning, Passing]), Warning);
    assert_eq!(status(&[Warning, Critical, Passing]), Critical);
}

#[test]
fn only_connect_proxies_and_native_instances_have_a_connect_name() {
    let web = || Service::new("web");
    assert_eq!(web().with_connect(Connect::new().with_native(true)).connect_name(), Some("web"));
    assert_eq!(Service::connect_proxy("p", "web").connect_name(), Some("web"));
    assert_eq!(web().with_proxy(Proxy::new("db")).connect_name(), None);
    assert_eq!(web().with_kind(ServiceKind::ConnectProxy).connect_name(), None);
}

#[test]
fn records_stay_small() {
    assert!(size_of::<Service>() <= 304, "{}", size_of::<Service>());
    assert!(size_of::<Check>() <= 352, "{}", size_of::<Check>());
}
