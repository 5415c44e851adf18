//! Which writes wake which queries, and that indexes follow.

use std::fmt::Debug;

use serde_json::json;
use watchpost::acl::{Rules, Token};
use watchpost::config::{ConfigKind, IntentionCheck, IntentionOp, ServiceDefaults};
use watchpost::{Catalog, CatalogView, Command, Deregistration, Indexed, WatchSet};

use crate::support::*;

/// A query, and a catalog to try writes on.
struct Watcher<T> {
    catalog: Catalog,
    query: fn(CatalogView<'_, '_>) -> Indexed<T>,
}

impl<T: Debug + PartialEq> Watcher<T> {
    fn new(query: fn(CatalogView<'_, '_>) -> Indexed<T>) -> Self {
        Self { catalog: Catalog::new(), query }
    }

    #[track_caller]
    fn sleeps(&self, command: impl Into<Command>) {
        let watch = WatchSet::new();
        let before = (self.query)(self.catalog.read().watching(&watch));
        self.catalog.ok(command);
        let after = self.catalog.ask(self.query);
        assert!(watch.fired().is_none(), "it woke");
        assert!(after.index >= before.index);
        assert_eq!(after.value, before.value);
    }

    #[track_caller]
    fn wakes(&self, command: impl Into<Command>) {
        let watch = WatchSet::new();
        let before = (self.query)(self.catalog.read().watching(&watch));
        let index = self.catalog.ok(command);
        let after = self.catalog.ask(self.query);
        assert!(watch.fired().is_some(), "it slept");
        assert_eq!(after.index, index);
        assert_ne!(after.value, before.value);
    }
}

#[test]
fn an_entry_is_watched_while_it_is_absent() {
    let watcher = Watcher::new(|view| view.config::<ServiceDefaults>("web"));
    watcher.sleeps(speaks("web-2", "http"));
    watcher.sleeps(resolver("web", json!({"ConnectTimeout": "1s"})));
    watcher.wakes(speaks("WEB", "http"));
    watcher.wakes(delete(ConfigKind::ServiceDefaults, "web"));
}

#[test]
fn a_list_watches_its_kind() {
    let watcher = Watcher::new(|view| view.config_entries(ConfigKind::ServiceResolver));
    watcher.sleeps(speaks("web", "tcp"));
    watcher.wakes(redirect("web", "api"));
}

#[test]
fn a_chain_watches_the_entries_on_its_way_and_its_virtual_ip() {
    let watcher = Watcher::new(|view| chain(view, "web"));
    watcher.sleeps(speaks("db", "http"));
    watcher.sleeps(redirect("old", "web"));
    watcher.sleeps(failover("api", "spare"));
    watcher.sleeps(IntentionOp::Set(allow("api", "web")));
    watcher.sleeps(entry("mesh", "", json!({})));
    watcher.sleeps(instance("host", "web"));
    watcher.wakes(all_speak("http"));
    watcher.wakes(split("web", "api"));
    watcher.wakes(redirect("spare", "db"));
    watcher.wakes(delete(ConfigKind::ServiceSplitter, "web"));
    watcher.sleeps(delete(ConfigKind::ServiceResolver, "spare"));

    watcher.sleeps(give_virtual_ips());
    watcher.sleeps(sidecar("api"));
    watcher.wakes(sidecar("web"));
    watcher.wakes(Deregistration::service("host", "web-proxy"));
}

#[test]
fn matches_watch_their_name_and_the_wildcard() {
    let to_db = Watcher::new(|view| view.intentions_to("db"));
    to_db.sleeps(IntentionOp::Set(allow("db", "api")));
    to_db.sleeps(speaks("db", "http"));
    to_db.wakes(IntentionOp::Set(allow("web", "*")));
    to_db.wakes(IntentionOp::Set(allow("web", "DB")));
    to_db.wakes(remove("web", "db"));

    let from_web = Watcher::new(|view| view.intentions_from("web"));
    from_web.sleeps(IntentionOp::Set(allow("api", "web")));
    from_web.wakes(IntentionOp::Set(allow("*", "db")));
    from_web.wakes(IntentionOp::Set(allow("WEB", "api")));
    from_web.wakes(IntentionOp::Set(deny("web", "api")));
    from_web.wakes(remove("web", "api"));

    let by_id = Watcher::new(|view| view.intention(&id(1)));
    by_id.sleeps(create(2, allow("web", "api")));
    by_id.wakes(create(1, allow("web", "db")));
    by_id.wakes(IntentionOp::Set(allow("web", "db")));
}

#[test]
fn a_decision_watches_the_default_and_nothing_past_its_match() {
    let watcher = Watcher::new(|view| view.decide(&IntentionCheck::new("web", "db")));
    watcher.sleeps(IntentionOp::Set(deny("web", "api")));
    watcher.wakes(Token::anonymous(Rules::new()));
    watcher.wakes(IntentionOp::Set(allow("*", "*")));
    watcher.wakes(IntentionOp::Set(deny("*", "db")));
    watcher.sleeps(IntentionOp::Set(allow("web", "*")));
}

#[test]
fn upstreams_watch_names_and_not_instances() {
    let watcher = Watcher::new(|view| view.intention_upstreams("web"));
    watcher.wakes(instance("host", "db"));
    watcher.sleeps(instance("other", "db"));
    watcher.sleeps(Deregistration::node("other"));
    watcher.sleeps(IntentionOp::Set(deny("api", "db")));
    watcher.sleeps(sidecar("cache"));
    watcher.wakes(give_virtual_ips());
    watcher.wakes(Token::anonymous(Rules::new()));
    watcher.wakes(IntentionOp::Set(allow("web", "db")));
    watcher.wakes(Deregistration::service("host", "db"));
}

#[test]
fn a_gateway_watches_names_and_protocols_only_for_a_wildcard() {
    let watcher = Watcher::new(|view| view.ingress_services("edge"));
    watcher.sleeps(all_speak("http"));
    watcher.wakes(listener("http", &["web"]));
    watcher.sleeps(instance("host", "api"));
    watcher.wakes(listener("http", &["*"]));
    watcher.sleeps(instance("other", "api"));
    watcher.wakes(instance("host", "db"));
    watcher.sleeps(speaks("unregistered", "tcp"));
    watcher.wakes(speaks("db", "tcp"));
}

#[test]
fn importers_of_a_service_sleep_through_the_exports_of_others() {
    let importers = Watcher::new(|view| view.peers_importing("web"));
    importers.sleeps(export("db"));
    importers.sleeps(export("cache"));
    importers.wakes(export("WEB"));
    importers.wakes(export("db"));
    importers.wakes(export("*"));
}

#[test]
fn importers_of_an_exported_service_wake_only_for_its_own_consumers() {
    let exports = |listed: &[(&str, &str)]| {
        let listed =
            listed.iter().map(|(name, peer)| json!({"Name": name, "Consumers": [{"Peer": peer}]}));
        entry("exported-services", "default", json!({"Services": Vec::from_iter(listed)}))
    };
    let importers = Watcher::new(|view| view.peers_importing("web"));
    importers.wakes(exports(&[("web", "east")]));
    importers.sleeps(exports(&[("db", "west"), ("WEB", "east")]));
    importers.wakes(exports(&[("db", "west"), ("web", "east"), ("web", "west")]));
    importers.wakes(delete(ConfigKind::ExportedServices, "default"));
}
