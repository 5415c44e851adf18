//! What holds for any small set of entries, valid or not.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};
use watchpost::chain::{Chain, ChainNode, ChainRequest, NodeKey};
use watchpost::config::ConfigEntry;
use watchpost::mesh::MeshGatewayMode;

use crate::support::*;

/// Mostly empty, as optional fields are.
fn seldom(choices: &'static [&'static str]) -> impl Strategy<Value = &'static str> {
    prop_oneof![4 => Just(""), 1 => select(choices)]
}

fn service() -> impl Strategy<Value = &'static str> {
    select(&["main", "MAIN", "a", "A", "b", "v1.a"][..])
}

fn destination() -> impl Strategy<Value = Value> {
    (prop_oneof![1 => Just(""), 4 => service()], seldom(&["v1", "V2"]))
        .prop_map(|(service, subset)| json!({"Service": service, "ServiceSubset": subset}))
}

fn place() -> impl Strategy<Value = Value> {
    (destination(), seldom(&["DC1", "dc2", "DC2"]), seldom(&["p", "P"])).prop_map(
        |(mut to, datacenter, peer)| {
            to["Datacenter"] = datacenter.into();
            to["Peer"] = peer.into();
            to
        },
    )
}

fn entry() -> impl Strategy<Value = ConfigEntry> {
    let route = destination().prop_map(|to| json!({"Destination": to}));
    let leg = (destination(), 0..=100_u8).prop_map(|(mut leg, weight)| {
        leg["Weight"] = weight.into();
        leg
    });
    prop_oneof![
        1 => (service(), seldom(&["tcp", "http"]), seldom(&["x.example"])).prop_map(
            |(name, protocol, sni)| defaults(name, json!({"Protocol": protocol, "ExternalSNI": sni}))
        ),
        1 => (service(), vec(route, 0..4)).prop_map(|(name, routes)| router(name, routes.into())),
        3 => (service(), vec(leg, 1..3)).prop_map(|(name, legs)| splitter(name, legs.into())),
        2 => (service(), place()).prop_map(|(name, to)| redirect(name, to)),
        3 => (service(), seldom(&["v1", "v3"]), select(&["*", "v1"][..]), vec(place(), 0..4)).prop_map(
            |(name, subset, key, targets)| {
                let sections = json!({key: {"Targets": targets}});
                versioned(name, json!({"DefaultSubset": subset, "Failover": sections}))
            }
        ),
    ]
}

fn any_request() -> impl Strategy<Value = ChainRequest> {
    let mode = select(&[MeshGatewayMode::Unset, MeshGatewayMode::Local][..]);
    (seldom(&["tcp", "http", "grpc"]), 0..7_u64, mode).prop_map(|(protocol, seconds, mode)| {
        let timeout = Duration::from_secs(seconds);
        request().with_protocol(protocol).with_connect_timeout(timeout).with_mesh_gateway(mode)
    })
}

fn assert_well_formed(chain: &Chain) {
    let (mut nodes, mut targets) = (BTreeSet::new(), BTreeSet::new());
    let mut pending = vec![&chain.start_node];
    while let Some(key) = pending.pop() {
        nodes.insert(key);
        match (key, &chain.nodes[key]) {
            (NodeKey::Router(_), ChainNode::Router(node)) => {
                for route in &node.routes {
                    assert!(!matches!(route.next_node, NodeKey::Router(_)));
                    pending.push(&route.next_node);
                }
            }
            (NodeKey::Splitter(_), ChainNode::Splitter(node)) => {
                for leg in &node.splits {
                    assert!(matches!(leg.next_node, NodeKey::Resolver(_)));
                    pending.push(&leg.next_node);
                }
            }
            (NodeKey::Resolver(id), ChainNode::Resolver(node)) => {
                assert_eq!(*id, node.target);
                targets.extend(node.failover.iter().chain([id]));
            }
            mismatch => panic!("{mismatch:?}"),
        }
    }
    assert_eq!(nodes, chain.nodes.keys().collect());
    assert_eq!(targets, chain.targets.keys().collect());
    assert!(chain.targets.iter().all(|(id, target)| *id == target.id));

    let texts: BTreeSet<_> = targets.iter().map(|id| id.to_string().to_lowercase()).collect();
    assert_eq!(texts.len(), targets.len());
    assert_eq!(to_json(chain)["Nodes"].as_object().map(|it| it.len()), Some(nodes.len()));
}

#[test]
fn any_entries_give_an_error_or_a_closed_graph_that_depends_only_on_what_was_read() {
    let mut runner = TestRunner::new(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let outcomes = RefCell::new(BTreeMap::<String, usize>::new());
    let inputs =
        (any_request(), vec(entry(), 0..10), vec(entry(), 0..6), prop::bool::weighted(0.9));
    let verdict = runner.run(&inputs, |(request, mut entries, others, http)| {
        entries.extend(http.then(all_http));
        let (result, asked) = traced(&request, &entries);
        prop_assert!(asked.is_sorted_by(|a, b| a < b), "asked twice: {asked:?}");

        let was_asked = |entry: &ConfigEntry| asked.contains(&label(entry.kind(), entry.name()));
        entries.retain(was_asked);
        entries.extend(others.into_iter().filter(|it| !was_asked(it)));
        prop_assert_eq!(&traced(&request, &entries).0, &result);

        let outcome = match &result {
            Ok(chain) => {
                assert_well_formed(chain);
                format!("{:?}", chain.start_node)
            }
            Err(error) => format!("{error:?}"),
        };
        let variant = outcome.chars().take_while(char::is_ascii_alphabetic).collect();
        *outcomes.borrow_mut().entry(variant).or_default() += 1;
        Ok(())
    });
    verdict.unwrap();

    // The generator must keep reaching what the properties are about.
    let outcomes = outcomes.take();
    for start in ["Router", "Splitter", "Resolver"] {
        assert!(outcomes[start] > 50, "{outcomes:?}");
    }
    for error in ["RedirectLoop", "SplitterLoop", "UnknownSubset", "InconsistentProtocols"] {
        assert!(outcomes.contains_key(error), "{outcomes:?}");
    }
}
