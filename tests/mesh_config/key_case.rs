//! The default protocol under a key in another case, now and in logs of the first edition.

use serde_json::{Value, json};
use watchpost::config::{ConfigEntry, ConfigKind};
use watchpost::{Catalog, Edition};

use crate::support::*;

fn defaults(config: Value) -> ConfigEntry {
    entry("proxy-defaults", "global", json!({"Config": config}))
}

fn protocol(catalog: &Catalog) -> String {
    catalog.ask(|view| chain(view, "web")).value.protocol
}

#[test]
fn the_key_counts_in_any_case_and_the_exact_one_first() {
    let catalog = catalog_of([defaults(json!({"Protocol": "HTTP"})), split("web", "api")]);
    assert_eq!(protocol(&catalog), "http");
    catalog.ok(defaults(json!({"PROTOCOL": "tcp", "protocol": "grpc"})));
    assert_eq!(protocol(&catalog), "grpc");

    catalog.ok(defaults(json!({"Protocol": "http"})));
    catalog.refuses(defaults(json!({"Protocol": "tcp"})), "does not permit");
    catalog.refuses(delete(ConfigKind::ProxyDefaults, "global"), "does not permit");
    Catalog::new().refuses(defaults(json!({"Protocol": 2})), "requires text");
}

#[test]
fn the_first_edition_replays_as_if_the_key_were_not_there() {
    let catalog = Catalog::new();
    for (entry, is_accepted) in [
        (defaults(json!({"Protocol": 2})), true),
        (defaults(json!({"Protocol": "HTTP"})), true),
        (split("web", "api"), false),
        (by_path("api", "web"), false),
        (speaks("db", "tcp"), true),
        (failover("shop", "db"), true),
        (export("shop"), true),
        (listener("tcp", &["web"]), true),
    ] {
        let outcome = catalog.replay(Edition::V1, entry.clone().into());
        assert_eq!(outcome.is_ok(), is_accepted, "{entry:?}: {outcome:?}");
    }
    let stored = catalog.ask(|view| view.config_entry(ConfigKind::ProxyDefaults, "global"));
    assert_eq!(json!(stored.value)["Config"], json!({"Protocol": "HTTP"}));
    assert_eq!(protocol(&catalog), "http");

    // The chain of `shop` now mixes protocols, and can be repaired.
    catalog.ok(speaks("shop", "tcp"));
    assert_eq!(catalog.ask(|view| chain(view, "shop")).value.protocol, "tcp");
}
