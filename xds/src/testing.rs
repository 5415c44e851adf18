//! A catalog with proxies in it, for the tests.

use std::sync::Arc;

use envoy_types::pb::envoy::config::listener::v3::{FilterChain, Listener, filter};
use prost::Message;
use serde_json::{Value, json};
use watchpost::certificates::BuiltinCa;
use watchpost::config::ConfigEntry;
use watchpost::proxy::{
    ConfigSource, Manager, ManagerOptions, ProxySnapshot, ProxyWatch, SourceOptions,
};
use watchpost::{Catalog, Command, Registration};

use crate::{Kind, Resources};

pub(crate) struct Mesh {
    pub(crate) catalog: Catalog,
    source: ConfigSource,
    /// Keeps the leaf from being issued again.
    watch: Option<ProxyWatch>,
}

impl Mesh {
    pub(crate) fn new() -> Self {
        let catalog = Catalog::new();
        let options = ManagerOptions::new("dc1", Arc::new(BuiltinCa::new(&catalog)));
        let source = ConfigSource::new(&Manager::new(&catalog, options), SourceOptions::new());
        Self { catalog, source, watch: None }
    }

    pub(crate) fn register(&self, service: Value) {
        let body = json!({"Node": "n", "Address": "10.0.0.1", "Service": service});
        self.catalog.apply(serde_json::from_value::<Registration>(body).unwrap()).unwrap();
    }

    /// Registers `{service}-proxy`. `proxy` has the rest of its `Proxy`.
    pub(crate) fn sidecar(&self, service: &str, port: u16, mut proxy: Value) {
        proxy["DestinationServiceName"] = json!(service);
        let name = format!("{service}-proxy");
        self.register(
            json!({"Kind": "connect-proxy", "Service": name, "Port": port, "Proxy": proxy}),
        );
    }

    pub(crate) fn configure(&self, entry: Value) {
        self.catalog.apply(entry_of(entry)).unwrap();
    }

    /// As an earlier release would have stored it.
    pub(crate) fn inherit(&self, entry: Value) {
        let command = Command::from(entry_of(entry));
        assert!(self.catalog.apply(command.clone()).is_err(), "a new write is refused");
        self.catalog.replay(watchpost::Edition::V1, command).unwrap();
    }

    pub(crate) fn snapshot(&mut self, id: &str) -> Arc<ProxySnapshot> {
        self.watch.insert(self.source.watch("n", id, None).unwrap()).recv().unwrap()
    }

    pub(crate) fn resources(&mut self, id: &str) -> Resources {
        Resources::of(&self.snapshot(id))
    }
}

fn entry_of(json: Value) -> ConfigEntry {
    serde_json::from_value(json).unwrap()
}

/// Those whose names start with `lead`.
pub(crate) fn decoded<M: Message + Default>(all: &Resources, kind: Kind, lead: &str) -> Vec<M> {
    let named = all.all(kind).filter(|it| it.name().starts_with(lead));
    named.map(|it| M::decode(&*it.to_bytes()).unwrap()).collect()
}

pub(crate) fn chains(listener: &Listener) -> impl Iterator<Item = &FilterChain> {
    listener.filter_chains.iter().chain(&listener.default_filter_chain)
}

/// The settings of each network filter with this short name.
pub(crate) fn filters<M: Message + Default>(listener: &Listener, name: &str) -> Vec<M> {
    let named = chains(listener).flat_map(|it| &it.filters).filter(|it| it.name.ends_with(name));
    let configs = named.map(|it| match &it.config_type {
        Some(filter::ConfigType::TypedConfig(config)) => M::decode(&*config.value).unwrap(),
        other => panic!("{other:?}"),
    });
    configs.collect()
}
