//! Saved snapshots, and catalogs that are given the same commands.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use watchpost::config::{ConfigKind, IntentionOp};
use watchpost::{Catalog, Command};

use crate::saving::bytes_of;
use crate::support::*;

#[test]
fn a_saved_snapshot_keeps_every_kind_and_what_refers_to_what() {
    let route = json!({"Routes": [
        {"Match": {"HTTP": {"PathPrefix": "/v2"}}, "Destination": {"Service": "api"}},
    ]});
    let original = catalog_of([
        all_speak("http"),
        speaks("db", "http"),
        failover("api", "db"),
        split("shop", "api"),
        entry("service-router", "web", route),
        entry("mesh", "", json!({"TransparentProxy": {"MeshDestinationsOnly": true}})),
        listener("http", &["web"]),
        export("web"),
        by_path("web", "db"),
    ]);
    let mut with_meta = deny("web", "vault");
    with_meta.meta.insert("team".into(), "security".into());
    original.ok(create(1, with_meta));

    let copy = Catalog::new();
    copy.restore(&Catalog::read_from(&bytes_of(&original)[..]).unwrap().read());
    let entries = copy.ask(|view| view.all_config_entries());
    assert_eq!(BTreeSet::from_iter(entries.value.iter().map(|it| it.kind())).len(), 9);
    assert_eq!(entries, original.ask(|view| view.all_config_entries()));
    assert_eq!(copy.ask(|view| chain(view, "web")), original.ask(|view| chain(view, "web")));
    assert_eq!(pairs(copy.ask(|view| view.intentions_from("web"))), ["web>db", "web>vault"]);
    copy.refuses(speaks("db", "grpc"), "inconsistent protocols");
    copy.ok(IntentionOp::delete(id(1)));
}

const SERVICES: [&str; 4] = ["a", "b", "c", "d"];

fn any_command() -> impl Strategy<Value = Command> {
    let name = || prop::sample::select(&["a", "A", "b", "c", "d"][..]);
    let protocol = prop::sample::select(&["tcp", "http", "http", "grpc"][..]);
    (0..18, name(), name(), protocol, 1..4_u8).prop_map(|(choice, x, y, protocol, number)| {
        match choice {
            0 => all_speak(protocol).into(),
            1 => speaks(x, protocol).into(),
            2 => redirect(x, y).into(),
            3 => failover(x, y).into(),
            4 => split(x, y).into(),
            5 => entry("service-router", x, json!({"Routes": [{"Destination": {"Service": y}}]}))
                .into(),
            6 => listener(protocol, &[x]).into(),
            7 => export(x).into(),
            8 => by_path(x, y).into(),
            9 => create(number, allow(x, y)).into(),
            10 => IntentionOp::Update(numbered(number, deny(x, y))).into(),
            11 => IntentionOp::delete(id(number)).into(),
            12 => IntentionOp::Set(deny(x, y)).into(),
            13 => remove(x, y).into(),
            14 => delete(ConfigKind::ProxyDefaults, "global"),
            15 => delete(ConfigKind::ServiceDefaults, x),
            16 => delete(ConfigKind::ServiceResolver, x),
            _ => delete(ConfigKind::ServiceSplitter, x),
        }
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_follower_agrees_and_no_run_of_writes_breaks_a_chain(
        commands in prop::collection::vec(any_command(), 1..60),
    ) {
        let (leader, follower) = (Catalog::new(), Catalog::new());
        for command in commands {
            let sent = serde_json::to_string(&command).unwrap();
            let received: Command = serde_json::from_str(&sent).unwrap();
            prop_assert_eq!(leader.apply(command), follower.apply(received));
            for service in SERVICES {
                let protocol = leader.ask(|view| chain(view, service)).value.protocol;
                let intentions = leader.ask(|view| view.intentions_to(service)).value;
                prop_assert!(protocol != "tcp" || intentions.iter().all(|it| it.permissions.is_empty()));
            }
        }
        prop_assert!(bytes_of(&leader) == bytes_of(&follower));
    }
}
