//! Which server the page has reached, and what is worth asking it.

use serde_json::json;
use watchpost::acl::Access;

use crate::http::answer::Answer;
use crate::http::params::Params;

/// It tells nothing that `agent/self`, `status/leader` and a refusal would not, so it needs no rule.
pub async fn read(params: Params) -> Answer {
    let server = &params.server;
    let is_operator = params.require_operator(Access::Read).is_ok();
    params.json(&json!({
        "Node": server.own.node.name,
        "Datacenter": server.datacenter(),
        "Version": env!("CARGO_PKG_VERSION"),
        "HasLeader": server.cluster.as_ref().is_none_or(|it| it.contact().leader.is_some()),
        "HasTokens": server.catalog.read().view().has_tokens().value,
        "IsOperator": is_operator,
        "HasRaft": is_operator.then(|| server.cluster.is_some()),
    }))
}
