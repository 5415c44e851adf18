//! `/v1/operator/raft` and `/v1/status`: the cluster's members.

use std::sync::Arc;

use serde_json::json;
use watchpost::acl::Access;

use crate::cluster::{Change, Cluster, Freshness, member};
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::params::Params;
use crate::node::{MemberRecord, Server};

/// The leader's HTTP address, or an empty text while there is none.
pub async fn leader(params: Params) -> Answer {
    let Some(cluster) = &params.server.cluster else { return params.json(&params.server.address) };
    let leader = cluster.contact().leader.and_then(|leader| leader.id);
    let found =
        records(&params.server, cluster).into_iter().find(|it| Some(it.member.id) == leader);
    params.json(&found.and_then(|it| it.http_address()).unwrap_or_default())
}

/// The HTTP addresses of the members that vote.
pub async fn peers(params: Params) -> Answer {
    let Some(cluster) = &params.server.cluster else {
        return params.json(&[params.server.address]);
    };
    let voters = records(&params.server, cluster).into_iter().filter(|it| it.member.votes);
    params.json(&Vec::from_iter(voters.filter_map(|it| it.http_address())))
}

pub async fn configuration(params: Params) -> Answer {
    let cluster = cluster_for(&params, Access::Read)?;
    let leader = cluster.contact().leader.and_then(|leader| leader.id);
    let servers = records(&params.server, cluster).into_iter().map(|it| {
        json!({
            "ID": it.member.id.to_string(),
            "Node": it.record.as_ref().map_or("(unknown)", |record| &record.node.name),
            "Address": it.member.address,
            "Leader": Some(it.member.id) == leader,
            "Voter": it.member.votes,
            "Healthy": it.is_healthy(),
            "ProtocolVersion": "3",
        })
    });
    let index = params.server.catalog.read().last_index();
    let (servers, edition) = (Vec::from_iter(servers), cluster.edition());
    params.json(&json!({"Servers": servers, "Index": index, "Edition": edition}))
}

pub async fn add(params: Params) -> Answer {
    let cluster = cluster_for(&params, Access::Write)?;
    let address = member(params.required("address")?).map_err(ApiError::bad_request)?;
    cluster.manage(Change::Add(address)).await?.map_err(ApiError::bad_request)?;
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
    cluster.manage(Change::Remove(found.id)).await?.map_err(ApiError::bad_request)?;
    params.json(&true)
}

fn cluster_for(params: &Params, needed: Access) -> Result<&Arc<Cluster>, ApiError> {
    params.require_operator(needed)?;
    let alone = || ApiError::bad_request("this server has no Raft log: start it with --data-dir");
    params.server.cluster.as_ref().ok_or_else(alone)
}

fn records(server: &Server, cluster: &Cluster) -> Vec<MemberRecord> {
    MemberRecord::all(&cluster.members(), server.catalog.read().view())
}
