//! `/v1/replication`: what other datacenters copy from this one, and how this one's copying goes.

use axum::http::StatusCode;
use serde_json::json;
use watchpost::acl::{Access, Authorizer, Permissions, Readable, Resource};
use watchpost::federation::Replica;
use watchpost::{Indexed, ServiceKind};

use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::blocked::Found;
use crate::http::params::MeshParams;
use crate::net::tasks::may_block;

pub async fn config_entries(MeshParams(params): MeshParams) -> Answer {
    params
        .find(|view, caller| {
            let mut entries = Replica::of_config_entries(view);
            entries.value.rows.retain(|entry| entry.kind().is_replicated());
            whole(entries, caller)
        })
        .await
}

pub async fn legacy_intentions(MeshParams(params): MeshParams) -> Answer {
    params.find(|view, caller| whole(Replica::of_legacy_intentions(view), caller)).await
}

pub async fn mesh_gateways(MeshParams(params): MeshParams) -> Answer {
    params.rows(|view| view.health_of_kind(ServiceKind::MeshGateway)).await
}

pub async fn status(MeshParams(params): MeshParams) -> Answer {
    let server = &params.server;
    params.require_operator(Access::Read)?;
    params.json(&json!({
        "PrimaryDatacenter": server.primary_datacenter(),
        "Identity": server.catalog.read().view().identity().value,
        "IntentionFormat": server.catalog.read().view().intention_format().value,
        "Progress": server.federation.progress(),
    }))
}

pub async fn accept(MeshParams(params): MeshParams) -> Answer {
    params.require_operator(Access::Write)?;
    params.json(&may_block(params.server.federation.accept_primary()).await?)
}

/// A secondary would take the rows that were left out for deleted ones.
fn whole<T: Readable + Clone>(
    table: Indexed<Replica<T>>,
    caller: &Permissions,
) -> Found<Replica<T>> {
    caller.require(Resource::AnyService, Access::Read)?;
    let rows = &table.value.rows;
    if caller.readable(rows.iter().cloned()).len() < rows.len() {
        let cause = "Permission denied: replication needs read access to every service";
        return Err(ApiError::new(StatusCode::FORBIDDEN, cause));
    }
    Ok(table.map(Ok))
}
