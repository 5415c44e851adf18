//! `/v1/host`, which the agents of other hosts call, and the list of all agents.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::body::Body;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use watchpost::acl::{Access, Authorizer, Permissions, Resource};
use watchpost::agent::{AgentChanges, AgentNode};
use watchpost::tables::CHECKS;
use watchpost::{CatalogView, Check, CheckStatus, Indexed, Node};

use crate::http::ApiError;
use crate::http::agent::API_VERSION;
use crate::http::answer::{Answer, when_hash_differs};
use crate::http::body::{parse_json, read_within};
use crate::http::params::{Params, Reader};
use crate::net::header;
use crate::node::{SERVER_SERVICE, VERSION_KEY};

/// An instance goes with all its checks, and their output.
const MOST_CHANGE_BYTES: u64 = 32 << 20;
/// Serf's numbers.
const ALIVE: u8 = 1;
const FAILED: u8 = 4;

/// It blocks by hash, since the indexes of a node's records move with every other node's.
pub async fn read(params: Params) -> Answer {
    let (server, name) = (&params.server, params.required("name")?);
    let found = when_hash_differs(&params, &server.shutdown, |watch| {
        let snapshot = server.catalog.read();
        let view = snapshot.watching(watch);
        let caller = Permissions::resolve(view, params.reading.secret)?.value;
        caller.require(Resource::Node(name), Access::Read)?;
        let node = caller.readable([view.agent_node(name)]).pop().unwrap_or_default();
        Ok((hash_of(&node, view.tables().generation()), node))
    });
    let (hash, node) = found.await?;
    Ok(([(header::CONTENT_HASH, hash)], params.send(node).await?).into_response())
}

/// A restore may undo a write that the agent has not read back yet, so the generation counts too.
fn hash_of(node: &AgentNode, generation: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    let own = (
        node.node.as_ref().map(|it| it.modify_index),
        node.agent.as_ref().map(|it| it.modify_index),
    );
    (generation, own, node.services.len()).hash(&mut hasher);
    node.services
        .iter()
        .for_each(|it| (&it.record.id, it.record.modify_index, it.is_kept).hash(&mut hasher));
    node.checks
        .iter()
        .for_each(|it| (&it.record.id, it.record.modify_index, it.is_kept).hash(&mut hasher));
    hasher.finish()
}

pub async fn write(params: Params, body: Body) -> Answer {
    let caller = params.server.permissions(params.reading.secret)?;
    if caller.lacks_token() {
        caller.require(Resource::AnyService, Access::Write)?;
    }
    let body = read_within(body, MOST_CHANGE_BYTES).await?;
    let changes: AgentChanges = parse_json(&body)?;
    params.server.require_own_datacenter(&changes.node().datacenter)?;
    if changes.host().is_none() {
        return Err(ApiError::bad_request("Host is missing"));
    }
    params.apply(changes).await??;
    params.json(&true)
}

pub async fn heartbeat(params: Params) -> Answer {
    let (name, id) = (params.required("name")?, params.required("id")?);
    params
        .server
        .permissions(params.reading.secret)?
        .require(Resource::Node(name), Access::Write)?;
    params.json(&params.server.hear(name, Some(id.parse().map_err(ApiError::bad_request)?)))
}

/// The caller's own rules, or null while there are no tokens.
pub async fn rules(params: Params) -> Answer {
    params.json(&params.server.permissions(params.reading.secret)?.rules())
}

pub async fn members(params: Params) -> Answer {
    let servers_only = params.flag("wan")?;
    let members = move |view: CatalogView<'_, '_>, caller: &Reader| {
        let (servers, agents) = (view.health(SERVER_SERVICE), view.agents());
        let mut all = Vec::new();
        for it in servers.value.iter().filter(|it| it.service.id == SERVER_SERVICE) {
            let version =
                it.service.meta.get(VERSION_KEY).map_or(env!("CARGO_PKG_VERSION"), String::as_str);
            all.push((it.node.clone(), member(view, &it.node, it.service.port, "consul", version)));
        }
        for agent in agents.value.iter().filter(|_| !servers_only) {
            if let Some((host, node)) = agent.host.as_ref().zip(view.node(&agent.node).value) {
                all.push((node.clone(), member(view, &node, host.port, "node", &host.version)));
            }
        }
        all.retain(|(node, _)| !caller.readable([node.clone()]).is_empty());
        let index = servers.index.max(view.index_of(&CHECKS));
        Indexed::new(index, Vec::from_iter(all.into_iter().map(|(_, member)| member)))
    };
    params.copying().answer(members).await
}

fn member(view: CatalogView<'_, '_>, node: &Node, port: u16, role: &str, version: &str) -> Value {
    let liveness = view.check(&node.name, Check::LIVENESS).value;
    let is_alive = liveness.is_none_or(|check| check.status < CheckStatus::Critical);
    json!({
        "Name": node.name,
        "Addr": node.address,
        "Port": port,
        "Status": if is_alive { ALIVE } else { FAILED },
        "Tags": {
            "build": format!("{API_VERSION}:"),
            "dc": node.datacenter,
            "id": node.id.map(|id| id.to_string()).unwrap_or_default(),
            "role": role,
            "segment": "",
            "vsn": "2",
            "watchpost": version,
        },
    })
}
