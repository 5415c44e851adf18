//! What proxies ask for: their snapshots, and the roots that the mesh trusts.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use watchpost::certificates::CaRoots;
use watchpost::{CatalogView, Indexed};

use super::params::MeshParams;
use super::query::{Answer, index_headers};
use crate::http::ApiError;

/// Roots are public, so this takes no rule.
pub async fn roots(MeshParams(params): MeshParams) -> Answer {
    params.find(|view, _| Ok(ca_roots(view))).await
}

pub fn ca_roots(view: CatalogView<'_, '_>) -> Indexed<Result<CaRoots, ApiError>> {
    let absent = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the CA has no root yet");
    view.ca_roots().map(|roots| roots.ok_or_else(absent))
}

pub async fn snapshot(
    Path((node, id)): Path<(String, String)>,
    MeshParams(params): MeshParams,
) -> Answer {
    let mut watch = params.agent.proxies.watch(&node, &id, params.reading.secret)?;
    let found = watch.wait_async(&params.wait()).await?;
    let body = match found.value {
        Some(snapshot) => params.json(&snapshot),
        None => Err(ApiError::not_found(format_args!(
            "node {node:?} has no proxy registered with ID {id:?}"
        ))),
    };
    // A snapshot holds a private key.
    Ok((index_headers(found.index), [(CACHE_CONTROL, "no-store")], body).into_response())
}
