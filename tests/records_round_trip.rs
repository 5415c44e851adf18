//! Whatever is written as JSON reads back the same.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde::Serialize;
use serde::de::DeserializeOwned;
use watchpost::mesh::{
    AccessLogs, ConfigValue, Connect, EnvoyExtension, Expose, ExposePath, LogSink, MeshGateway,
    MeshGatewayMode, PeerMeta, Proxy, ProxyMode, TransparentProxy, Upstream, UpstreamType,
};
use watchpost::*;

/// A type's values, with the default among them often, since that is what JSON omits.
trait Sample: Debug + Sized + 'static {
    fn sample() -> BoxedStrategy<Self>;
}

macro_rules! samples {
    ($($type:ty => $strategy:expr;)*) => {$(
        impl Sample for $type {
            fn sample() -> BoxedStrategy<Self> {
                $strategy.boxed()
            }
        }
    )*};
}

/// Samples each listed field of a record, often leaving it at its default.
macro_rules! records {
    ($($type:ty { $($field:ident)* })*) => {$(
        impl Sample for $type {
            fn sample() -> BoxedStrategy<Self> {
                let records = Just(Self::default()).boxed();
                $(let records = (records, option::of(Sample::sample()))
                    .prop_map(|(mut record, value)| {
                        record.$field = value.unwrap_or(record.$field);
                        record
                    })
                    .boxed();)*
                records
            }
        }
    )*};
}

impl Sample for Tags {
    fn sample() -> BoxedStrategy<Self> {
        Vec::<String>::sample().prop_map(Self::from).boxed()
    }
}

impl Sample for Meta {
    fn sample() -> BoxedStrategy<Self> {
        BTreeMap::<String, String>::sample().prop_map(Self::from).boxed()
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample() -> BoxedStrategy<Self> {
        vec(T::sample(), 0..3).boxed()
    }
}

impl<T: Sample> Sample for BTreeMap<String, T> {
    fn sample() -> BoxedStrategy<Self> {
        btree_map(String::sample(), T::sample(), 0..3).boxed()
    }
}

impl<T: Sample> Sample for Arc<T> {
    fn sample() -> BoxedStrategy<Self> {
        T::sample().prop_map(Arc::new).boxed()
    }
}

/// A boxed part with nothing set is the same as none, and reads back as none.
fn part<T: Sample + Default + PartialEq>() -> impl Strategy<Value = Option<Box<T>>> {
    T::sample().prop_map(|part| (part != T::default()).then(|| Box::new(part)))
}

fn config_value() -> impl Strategy<Value = ConfigValue> {
    let leaf = prop_oneof![
        any::<bool>().prop_map_into(),
        any::<i64>().prop_map_into(),
        any::<u64>().prop_map_into(),
        proptest::num::f64::ANY.prop_map_into(),
        String::sample().prop_map_into(),
    ];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(ConfigValue::List),
            btree_map(String::sample(), inner, 0..3).prop_map(ConfigValue::Map),
        ]
    })
}

samples! {
    bool => any::<bool>();
    u16 => any::<u16>();
    u32 => any::<u32>();
    u64 => any::<u64>();
    String => vec(any::<char>(), 0..4).prop_map(String::from_iter);
    Duration => (any::<u64>(), 0..64, any::<u32>(), 2..32).prop_map(|(secs, a, nanos, b)| {
        Duration::new(secs >> a >> 1, nanos >> b)
    });
    ConfigValue => config_value();
    Weights => any::<(u16, u16)>().prop_map(|(passing, warning)| Weights::new(passing, warning));
    Option<NodeId> => any::<u128>().prop_map(|id| Some(NodeId::from_u128(id)));
    Option<Service> => Service::sample().prop_map(Some);
    Option<Box<Service>> => String::sample().prop_map(|name| Some(Box::new(Service::new(name))));
    Option<Box<Locality>> => part();
    Option<Box<Proxy>> => part();
    Option<Box<PeerMeta>> => part();
    Option<Box<CheckDefinition>> => part();
    CheckStatus => select(&[CheckStatus::Passing, CheckStatus::Warning]);
    ProxyMode => select(&[ProxyMode::Transparent, ProxyMode::Direct]);
    UpstreamType => Just(UpstreamType::PreparedQuery);
    LogSink => select(&[LogSink::Stdout, LogSink::Stderr, LogSink::File]);
    MeshGatewayMode => select(&[MeshGatewayMode::None, MeshGatewayMode::Local, MeshGatewayMode::Remote]);
    Verb => select(&[Verb::Get, Verb::Set, Verb::Cas, Verb::Delete, Verb::DeleteCas]);
    ServiceKind => select(&[
        ServiceKind::ConnectProxy,
        ServiceKind::MeshGateway,
        ServiceKind::TerminatingGateway,
        ServiceKind::IngressGateway,
        ServiceKind::ApiGateway,
    ]);
}

records! {
    Node { id name address datacenter partition peer tagged_addresses meta locality create_index
        modify_index }
    Locality { region zone }
    Service { kind id name tags address tagged_addresses meta port socket_path weights
        enable_tag_override locality proxy connect partition namespace peer create_index
        modify_index }
    ServiceAddress { address port }
    Connect { native sidecar_service peer_meta }
    PeerMeta { sni spiffe_id protocol }
    Proxy { destination_service_name destination_service_id local_service_address
        local_service_port local_service_socket_path mode config upstreams mesh_gateway expose
        transparent_proxy envoy_extensions access_logs }
    Upstream { destination_type destination_partition destination_namespace destination_peer
        destination_name datacenter local_bind_address local_bind_port local_bind_socket_path
        local_bind_socket_mode config mesh_gateway centrally_configured }
    MeshGateway { mode }
    Expose { checks paths }
    ExposePath { listener_port path local_path_port protocol parsed_from_check }
    TransparentProxy { outbound_listener_port dialed_directly }
    EnvoyExtension { name required arguments consul_version envoy_version }
    AccessLogs { enabled disable_listener_logs sink path json_format text_format }
    Check { node id name status notes output service_id service_name service_tags check_type
        interval timeout exposed_port definition partition namespace peer create_index
        modify_index }
    CheckDefinition { http header method body disable_redirects tls_server_name tls_skip_verify
        tcp tcp_use_tls udp h2ping h2ping_use_tls grpc grpc_use_tls os_service script_args
        docker_container_id shell alias_node alias_service ttl interval timeout
        deregister_critical_service_after output_max_size }
    ServiceHealth { node service checks }
    Registration { node skip_node_update service checks }
    Deregistration { node service_id check_id peer partition namespace }
}

fn survives<T: Serialize + DeserializeOwned + PartialEq + Debug>(
    value: &T,
) -> Result<(), TestCaseError> {
    let json = serde_json::to_string(value)?;
    prop_assert_eq!(&serde_json::from_str::<T>(&json)?, value);
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn requests_survive_json(a in Registration::sample(), b in Deregistration::sample()) {
        survives(&(a, b))?;
    }

    #[test]
    fn health_rows_survive_json(row in ServiceHealth::sample()) {
        survives(&row)?;
    }

    #[test]
    fn config_survives_json(values in vec(config_value(), 16)) {
        survives(&values)?;
    }

    #[test]
    fn catalog_rows_survive_json_but_for_the_nodes_indexes(
        mut node in Node::sample(),
        service in Service::sample(),
    ) {
        (node.create_index, node.modify_index) = (0, 0);
        let node = node.with_peer(&service.peer).with_partition(&service.partition);
        survives(&ServiceNode::new(node, service))?;
    }

    #[test]
    fn transactions_survive_json(
        verb in Verb::sample(),
        node in Node::sample(),
        service in Service::sample(),
        check in Check::sample(),
    ) {
        survives(&[
            TxnResult::Node(node.clone().into()),
            TxnResult::Service(service.clone().into()),
            TxnResult::Check(check.clone().into()),
        ])?;
        survives(&[
            TxnOp::service(verb, node.name.clone(), service),
            TxnOp::node(verb, node),
            TxnOp::check(verb, check),
        ])?;
    }
}
