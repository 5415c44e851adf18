//! Reading config entries, and what single entries say about chains.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::model::config::{ConfigEntry, ConfigKind, Entry, ProxyDefaults, ServiceDefaults};
use crate::model::folded;

pub(super) type Source<'a> = &'a dyn Fn(ConfigKind, &str) -> Option<ConfigEntry>;

/// An empty field means "as before".
pub(super) fn given_or<'a>(given: &'a str, otherwise: &'a str) -> &'a str {
    if given.is_empty() { otherwise } else { given }
}

/// Asks a source for each entry at most once, whatever its spelling.
pub(super) struct Entries<'a> {
    source: Source<'a>,
    answers: HashMap<(ConfigKind, String), Option<ConfigEntry>>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(source: Source<'a>) -> Self {
        Self { source, answers: HashMap::new() }
    }

    pub(super) fn get<T: Entry>(&mut self, name: &str) -> Option<Arc<T>> {
        self.find(T::KIND, name).and_then(T::of).cloned()
    }

    fn find(&mut self, kind: ConfigKind, name: &str) -> Option<&ConfigEntry> {
        let answer = self.answers.entry((kind, folded(name)));
        answer.or_insert_with(|| (self.source)(kind, name)).as_ref()
    }

    pub(super) fn proxy_defaults(&mut self) -> Option<Arc<ProxyDefaults>> {
        self.get(ProxyDefaults::NAME)
    }

    pub(super) fn protocol(&mut self, service: &str) -> String {
        match self.get::<ServiceDefaults>(service) {
            Some(own) if !own.protocol.is_empty() => own.protocol.to_lowercase(),
            _ => {
                let global = self.proxy_defaults();
                let protocol = global.as_deref().and_then(ProxyDefaults::protocol);
                given_or(protocol.unwrap_or_default(), "tcp").to_lowercase()
            }
        }
    }
}

/// A service's own protocol: that of its `service-defaults`, else of `proxy-defaults`, else `tcp`.
pub(crate) fn protocol_of(
    service: &str,
    entries: impl Fn(ConfigKind, &str) -> Option<ConfigEntry>,
) -> String {
    Entries::new(&entries).protocol(service)
}

/// The other services that a router, splitter or resolver names, each once. A peer's services
/// are left out, since no entry of their name can break a chain that leads to them.
pub(crate) fn referenced_services(entry: &ConfigEntry) -> Vec<&str> {
    let mut names: Vec<&str> = Vec::new();
    match entry {
        ConfigEntry::ServiceRouter(router) => {
            let destinations = router.routes.iter().filter_map(|it| it.destination.as_ref());
            names.extend(destinations.map(|it| it.service.as_str()));
        }
        ConfigEntry::ServiceSplitter(splitter) => {
            names.extend(splitter.splits.iter().map(|it| it.service.as_str()));
        }
        ConfigEntry::ServiceResolver(resolver) => {
            let redirect = resolver.redirect.iter().filter(|it| it.peer.is_empty());
            names.extend(redirect.map(|it| it.service.as_str()));
            for failover in resolver.failover.values() {
                names.push(&failover.service);
                let targets = failover.targets.iter().filter(|it| it.peer.is_empty());
                names.extend(targets.map(|it| it.service.as_str()));
            }
        }
        _ => {}
    }
    let mut seen = HashSet::from([String::new(), folded(entry.name())]);
    names.retain(|name| seen.insert(folded(name)));
    names
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn entry(json: Value) -> ConfigEntry {
        from_value(json).expect("a well-formed entry")
    }

    #[test]
    fn references_are_other_local_services_each_once() {
        let router = entry(json!({"Kind": "service-router", "Name": "web", "Routes": [
            {}, {"Destination": {"Service": "WEB"}}, {"Destination": {"Service": "Api"}},
            {"Destination": {"Service": "api"}},
        ]}));
        assert_eq!(referenced_services(&router), ["Api"]);

        let splitter = entry(json!({"Kind": "service-splitter", "Name": "web", "Splits": [
            {"Weight": 50}, {"Weight": 50, "Service": "next"},
        ]}));
        assert_eq!(referenced_services(&splitter), ["next"]);

        let resolver = entry(json!({
            "Kind": "service-resolver", "Name": "web", "Redirect": {"Service": "a"},
            "Failover": {
                "*": {"Service": "b"},
                "v1": {"Targets": [{"Service": "c"}, {"Service": "d", "Peer": "east"}]},
            },
        }));
        assert_eq!(referenced_services(&resolver), ["a", "b", "c"]);
    }

    #[test]
    fn a_protocol_of_its_own_spares_a_service_the_global_entry() {
        let own = entry(json!({"Kind": "service-defaults", "Name": "web", "Protocol": "grpc"}));
        let protocol = protocol_of("web", |kind, name| {
            assert_eq!((kind, name), (ConfigKind::ServiceDefaults, "web"));
            Some(own.clone())
        });
        assert_eq!(protocol, "grpc");
        assert_eq!(protocol_of("web", |_, _| None), "tcp");
    }
}
