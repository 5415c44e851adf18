//! `/v1/operator/raft` and `/v1/status`: the cluster's members.

use std::sync::Arc;

use serde_json::json;
use watchpost::acl::Access;

use super::params::Params;
use super::query::Answer;
use crate::agent::Agent;
use crate::cluster::{Change, Cluster, Freshness, member};
use crate::http::ApiError;
use crate::roster::Seat;

/// The leader's HTTP address, or an empty text while there is none.
pub async fn leader(params: Params) -> Answer {
    let Some(cluster) = &params.agent.cluster else { return params.json(&params.agent.address()) };
    let leader = cluster.contact().leader.and_then(|leader| leader.id);
    let seat = seats(&params.agent, cluster).into_iter().find(|it| Some(it.member.id) == leader);
    params.json(&seat.and_then(|seat| seat.http_address()).unwrap_or_default())
}

/// The HTTP addresses of the members that vote.
pub async fn peers(params: Params) -> Answer {
    let Some(cluster) = &params.agent.cluster else {
        return params.json(&[params.agent.address()]);
    };
    let voters = seats(&params.agent, cluster).into_iter().filter(|seat| seat.member.votes);
    params.json(&Vec::from_iter(voters.filter_map(|seat| seat.http_address())))
}

pub async fn configuration(params: Params) -> Answer {
    let cluster = cluster_for(&params, Access::Read)?;
    let leader = cluster.contact().leader.and_then(|leader| leader.id);
    let servers = seats(&params.agent, cluster).into_iter().map(|seat| {
        json!({
            "ID": seat.member.id.to_string(),
            "Node": seat.record.as_ref().map_or("(unknown)", |record| &record.node.name),
            "Address": seat.member.address,
            "Leader": Some(seat.member.id) == leader,
            "Voter": seat.member.votes,
            "Healthy": seat.is_healthy(),
            "ProtocolVersion": "3",
        })
    });
    let index = params.agent.catalog.read().last_index();
    let (servers, edition) = (Vec::from_iter(servers), cluster.edition());
    params.json(&json!({"Servers": servers, "Index": index, "Edition": edition}))
}

pub async fn add(params: Params) -> Answer {
    let cluster = cluster_for(&params, Access::Write)?;
    let address = member(params.required("address")?).map_err(ApiError::bad_request)?;
    cluster.manage(Change::Add(address)).await?;
    params.json(&true)
}

pub async fn remove(params: Params) -> Answer {
    let cluster = cluster_for(&params, Access::Write)?;
    cluster.catch_up(Freshness::Leased).await?;
    let mut members = cluster.members().into_iter();
    let found = match (params.argument("id")?, params.argument("address")?) {
        (Some(id), None) => members.find(|it| it.id.to_string() == id),
        (None, Some(address)) => members.find(|it| it.address.eq_ignore_ascii_case(address)),
        _ => return Err(ApiError::bad_request("Give either ?id or ?address")),
    };
    let found = found.ok_or_else(|| ApiError::not_found("the cluster has no such member"))?;
    cluster.manage(Change::Remove(found.id)).await?;
    params.json(&true)
}

fn cluster_for(params: &Params, needed: Access) -> Result<&Arc<Cluster>, ApiError> {
    params.require_operator(needed)?;
    let alone = || ApiError::bad_request("this server has no Raft log: start it with --data-dir");
    params.agent.cluster.as_ref().ok_or_else(alone)
}

fn seats(agent: &Agent, cluster: &Cluster) -> Vec<Seat> {
    Seat::all(&cluster.members(), agent.catalog.read().view())
}
