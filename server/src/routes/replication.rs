//! `/v1/replication`: what other datacenters copy from this one, and how this one's copying goes.

use axum::http::StatusCode;
use serde_json::json;
use tokio::time::timeout;
use watchpost::acl::{Access, Authorizer, Permissions, Readable, Resource};
use watchpost::config::ConfigKind;
use watchpost::federation::{IntentionFormat, Replica};
use watchpost::store::Pace;
use watchpost::{CatalogView, Indexed, ServiceKind, WatchSet};

use super::params::{MeshParams, Params};
use super::query::Answer;
use crate::blocked::Found;
use crate::cluster::HOLD;
use crate::http::ApiError;
use crate::tasks::may_block;

pub async fn config_entries(MeshParams(params): MeshParams) -> Answer {
    params
        .find(|view, caller| {
            let mut entries = Replica::of_config_entries(view);
            entries.value.rows.retain(|entry| entry.kind() != ConfigKind::ExportedServices);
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
    let agent = &params.agent;
    params.require_operator(Access::Read)?;
    params.json(&json!({
        "PrimaryDatacenter": agent.primary_datacenter(),
        "Identity": agent.catalog.read().view().identity().value,
        "IntentionFormat": agent.catalog.read().view().intention_format().value,
        "Progress": agent.federation.progress(),
    }))
}

pub async fn accept(MeshParams(params): MeshParams) -> Answer {
    params.require_operator(Access::Write)?;
    params.json(&may_block(params.agent.federation.accept_primary()).await?)
}

/// A secondary that has yet to copy its primary's intentions would allow the calls that they deny.
pub async fn await_intentions(params: &Params) -> Result<(), ApiError> {
    let Some(primary) = params.agent.remotes.primary() else { return Ok(()) };
    let copied = async {
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::new();
            if can_decide(params.agent.catalog.read().watching(&watch)) {
                return;
            }
            pace.wait(watch.changed()).await;
        }
    };
    timeout(HOLD, copied).await.map_err(|_| {
        let cause = format!(
            "this datacenter has yet to copy the intentions of its primary, {:?}: see \
             /v1/replication/status",
            primary.name
        );
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    })
}

/// A secondary records the format once it has the primary's entries, even if there are none.
fn can_decide(view: CatalogView<'_, '_>) -> bool {
    view.system_metadata(IntentionFormat::KEY).value.is_some()
        || !view.allows_by_default().value
        || !view.config_entries(ConfigKind::ServiceIntentions).value.is_empty()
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
