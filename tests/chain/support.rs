//! Entries written as JSON, and chains read back as text.

use std::cell::RefCell;

use serde::Serialize;
use serde_json::{Value, json};
use watchpost::chain::{Chain, ChainError, ChainNode, ChainRequest, ResolverNode, Target, compile};
use watchpost::config::{ConfigEntry, ConfigKind};

fn entry(kind: &str, name: &str, mut fields: Value) -> ConfigEntry {
    fields["Kind"] = kind.into();
    fields["Name"] = name.into();
    serde_json::from_value(fields).expect("a well-formed entry")
}

pub fn global(fields: Value) -> ConfigEntry {
    entry("proxy-defaults", "global", fields)
}

pub fn all_http() -> ConfigEntry {
    global(json!({"Config": {"protocol": "http"}}))
}

pub fn defaults(name: &str, fields: Value) -> ConfigEntry {
    entry("service-defaults", name, fields)
}

pub fn speaks(name: &str, protocol: &str) -> ConfigEntry {
    defaults(name, json!({"Protocol": protocol}))
}

pub fn router(name: &str, routes: Value) -> ConfigEntry {
    entry("service-router", name, json!({"Routes": routes}))
}

pub fn splitter(name: &str, splits: Value) -> ConfigEntry {
    entry("service-splitter", name, json!({"Splits": splits}))
}

/// A splitter over whole services.
pub fn split(name: &str, legs: &[(f64, &str)]) -> ConfigEntry {
    splitter(
        name,
        legs.iter().map(|(weight, to)| json!({"Weight": weight, "Service": to})).collect(),
    )
}

pub fn resolver(name: &str, fields: Value) -> ConfigEntry {
    entry("service-resolver", name, fields)
}

pub fn redirect(name: &str, to: Value) -> ConfigEntry {
    resolver(name, json!({"Redirect": to}))
}

pub fn failover(name: &str, to: Value) -> ConfigEntry {
    resolver(name, json!({"Failover": {"*": to}}))
}

/// A resolver with the subsets `v1` and `v2`, and the given fields.
pub fn versioned(name: &str, mut fields: Value) -> ConfigEntry {
    fields["Subsets"] = json!({
        "v1": {"Filter": "Service.Meta.version == 1"},
        "v2": {"Filter": "Service.Meta.version == 2", "OnlyPassing": true},
    });
    resolver(name, fields)
}

pub fn request() -> ChainRequest {
    ChainRequest::new("main", "dc1", "td.consul")
}

pub fn label(kind: ConfigKind, name: &str) -> String {
    format!("{kind}/{}", name.to_lowercase())
}

/// The result, and the labels of the entries that were asked for, sorted.
pub fn traced(
    request: &ChainRequest,
    entries: &[ConfigEntry],
) -> (Result<Chain, ChainError>, Vec<String>) {
    let asked = RefCell::new(Vec::new());
    let result = compile(request, |kind, name| {
        asked.borrow_mut().push(label(kind, name));
        entries.iter().find(|it| it.kind() == kind && it.name().eq_ignore_ascii_case(name)).cloned()
    });
    asked.borrow_mut().sort();
    (result, asked.take())
}

#[track_caller]
pub fn chain_for(request: &ChainRequest, entries: &[ConfigEntry]) -> Chain {
    traced(request, entries).0.expect("the entries compile")
}

#[track_caller]
pub fn chain(entries: &[ConfigEntry]) -> Chain {
    chain_for(&request(), entries)
}

#[track_caller]
pub fn refusal(entries: &[ConfigEntry]) -> String {
    traced(&request(), entries).0.expect_err("the entries are refused").to_string()
}

pub fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("it serialises")
}

/// IDs or keys as text, with `..` for the namespace and partition.
pub fn texts(ids: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    ids.into_iter().map(|id| id.to_string().replace(".default.default.", "..")).collect()
}

#[track_caller]
pub fn only_resolver(chain: &Chain) -> &ResolverNode {
    assert_eq!(chain.nodes.len(), 1);
    chain.resolvers().next().expect("a resolver")
}

#[track_caller]
pub fn only_target(chain: &Chain) -> &Target {
    assert_eq!(chain.targets.len(), 1);
    &chain.targets[&only_resolver(chain).target]
}

/// The start node's legs, each as its hundredths of a percent and its next node.
#[track_caller]
pub fn legs(chain: &Chain) -> Vec<String> {
    let ChainNode::Splitter(node) = &chain.nodes[&chain.start_node] else { panic!("no splitter") };
    texts(node.splits.iter().map(|leg| format!("{} {}", leg.weight.hundredths(), leg.next_node)))
}

/// Where the start node's routes lead.
#[track_caller]
pub fn routes(chain: &Chain) -> Vec<String> {
    let ChainNode::Router(node) = &chain.nodes[&chain.start_node] else { panic!("no router") };
    texts(node.routes.iter().map(|route| &route.next_node))
}

pub fn start_json(chain: &Chain) -> Value {
    to_json(chain)["Nodes"][chain.start_node.to_string()].take()
}
