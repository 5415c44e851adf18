//! After any changes, rejections and reconnections, a client holds what a new one would be sent.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::Link;
use super::client::POISON;
use crate::Resources;
use crate::testing::Mesh;
use crate::translate::{Shared, Translator};

const SERVICES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
enum Step {
    /// For each service: its port, or 0 for none, and whether it is called as TCP.
    Upstreams([(u16, bool); 3]),
    Resolver {
        of: usize,
        timeout: u16,
        failover: Option<usize>,
    },
    Router {
        of: usize,
        path: u16,
        to: usize,
        subset: &'static str,
    },
    Split {
        of: usize,
        weight: u8,
    },
    Endpoint {
        of: usize,
        port: u16,
    },
    Intention(bool),
    Deliver(usize),
    Answer(usize),
    Reject,
    Reconnect(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let (service, number) = (|| 0..3usize, || prop_oneof![5 => 0..3u16, 1 => Just(POISON)]);
    let subset = prop_oneof![Just(""), Just("v1"), Just("v2")];
    prop_oneof![
        3 => [(); 3].map(|()| (number(), any::<bool>())).prop_map(Step::Upstreams),
        3 => (service(), number(), prop::option::of(service()))
            .prop_map(|(of, timeout, failover)| Step::Resolver { of, timeout, failover }),
        3 => (service(), number(), service(), subset)
            .prop_map(|(of, path, to, subset)| Step::Router { of, path, to, subset }),
        1 => (service(), 0..=100u8).prop_map(|(of, weight)| Step::Split { of, weight }),
        1 => (service(), 1..4u16).prop_map(|(of, port)| Step::Endpoint { of, port }),
        1 => any::<bool>().prop_map(Step::Intention),
        9 => (1..8usize).prop_map(Step::Deliver),
        9 => (1..8usize).prop_map(Step::Answer),
        2 => Just(Step::Reject),
        1 => (0..5usize).prop_map(Step::Reconnect),
    ]
}

struct World {
    mesh: Mesh,
    translator: Translator,
    shared: Shared,
    link: Link,
}

impl World {
    fn take(&mut self, step: &Step) {
        let mesh = &self.mesh;
        match *step {
            Step::Upstreams(all) => {
                let called = SERVICES.iter().zip(all).zip([10, 20, 30]).filter(|it| it.0.1.0 != 0);
                let upstreams = called.map(|((name, (port, is_tcp)), base)| {
                    let port = if port == POISON { port } else { base + port };
                    let config = json!({"protocol": if is_tcp { "tcp" } else { "http" }});
                    json!({"DestinationName": name, "LocalBindPort": port, "Config": config})
                });
                let mut upstreams = Vec::from_iter(upstreams);
                upstreams.sort_by_key(|it| it["LocalBindPort"].as_u64());
                upstreams.dedup_by_key(|it| it["LocalBindPort"].as_u64());
                let own = json!({"protocol": if all[2].1 { "tcp" } else { "http" }});
                let proxy = json!({"LocalServicePort": 80, "Upstreams": upstreams, "Config": own});
                mesh.sidecar("web", 21000, proxy);
            }
            Step::Resolver { of, timeout, failover } => {
                let failover = failover.map(|to| json!({"*": {"Service": SERVICES[to]}}));
                mesh.configure(json!({
                    "Kind": "service-resolver", "Name": SERVICES[of], "Failover": failover,
                    "ConnectTimeout": format!("{timeout}s"), "Subsets": {"v1": {}, "v2": {}},
                }));
            }
            Step::Router { of, path, to, subset } => mesh.configure(json!({
                "Kind": "service-router", "Name": SERVICES[of], "Routes": [{
                    "Match": {"HTTP": {"PathPrefix": format!("/{path}")}},
                    "Destination": {"Service": SERVICES[to], "ServiceSubset": subset},
                }],
            })),
            Step::Split { of, weight } => mesh.configure(json!({
                "Kind": "service-splitter", "Name": SERVICES[of], "Splits": [
                    {"Weight": weight, "ServiceSubset": "v1"}, {"Weight": 100 - weight, "ServiceSubset": "v2"},
                ],
            })),
            Step::Endpoint { of, port } => mesh.sidecar(SERVICES[of], port, json!({})),
            Step::Intention(allows) => mesh.configure(json!({
                "Kind": "service-intentions", "Name": "web",
                "Sources": [{"Name": "a", "Action": if allows { "allow" } else { "deny" }}],
            })),
            Step::Deliver(count) => return self.link.deliver(count),
            Step::Answer(count) => return self.link.answer(count),
            Step::Reject => return self.link.client.is_moody = true,
            Step::Reconnect(first) => return self.link.reconnect(first),
        }
        let snapshot = self.mesh.snapshot("web-proxy");
        let resources = self.translator.translate(&snapshot, &self.shared);
        assert_eq!(resources, Resources::of(&snapshot), "what is remembered changes nothing");
        self.link.want(resources);
    }

    fn assert_that_it_converges(&mut self) {
        self.link.settle();
        let mut fresh = Link::default();
        fresh.want(self.mesh.resources("web-proxy"));
        fresh.reconnect(0);
        fresh.settle();
        assert_eq!(self.link.client.versions(), fresh.client.versions());
        assert!(self.link.client.is_warm());
        fresh.assert_that_all_is_held();
    }
}

fn may_be_rejected(step: &Step) -> bool {
    match step {
        Step::Upstreams(all) => all.iter().any(|it| it.0 == POISON),
        Step::Resolver { timeout: number, .. } | Step::Router { path: number, .. } => {
            *number == POISON
        }
        other => matches!(other, Step::Reject),
    }
}

/// What takes the poison out of what `step` changed.
fn repair(step: &Step) -> Step {
    let safe = |number| if number == POISON { 1 } else { number };
    let mut step = step.clone();
    match &mut step {
        Step::Upstreams(all) => all.iter_mut().for_each(|it| it.0 = safe(it.0)),
        Step::Resolver { timeout: number, .. } | Step::Router { path: number, .. } => {
            *number = safe(*number);
        }
        _ => return Step::Deliver(0),
    }
    step
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_client_converges_and_never_lacks_a_cluster(steps in prop::collection::vec(step(), 0..60)) {
        let (translator, shared, link) = Default::default();
        let mut world = World { mesh: Mesh::new(), translator, shared, link };
        world.mesh.configure(json!({"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http"}}));
        world.take(&Step::Upstreams([(1, false), (1, true), (0, false)]));
        (0..3).for_each(|of| world.take(&Step::Resolver { of, timeout: 1, failover: None }));
        world.link.reconnect(0);
        steps.iter().for_each(|step| world.take(step));
        if !steps.iter().any(may_be_rejected) {
            world.assert_that_it_converges();
        }
        world.link.settle();
        steps.iter().for_each(|step| world.take(&repair(step)));
        world.assert_that_it_converges();
    }
}
