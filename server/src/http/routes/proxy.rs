//! What proxies ask for: their snapshots, and the roots that the mesh trusts.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use watchpost::acl::Access;
use watchpost::certificates::{BuiltinCa, CaRoots};
use watchpost::unstable::parse_duration;
use watchpost::{CatalogView, Indexed};

use crate::http::ApiError;
use crate::http::answer::{Answer, index_headers};
use crate::http::params::{MeshParams, Params};

/// Roots are public, so this takes no rule.
pub async fn roots(MeshParams(params): MeshParams) -> Answer {
    let (server, as_pem) = (Arc::clone(&params.server), params.flag("pem")?);
    let json = params.find(|view, _| Ok(ca_roots(view))).await?;
    if !as_pem {
        return Ok(json);
    }
    let roots = ca_roots(server.catalog.read().view());
    let pem = String::from_iter(roots.value?.roots.iter().flat_map(|it| [it.pem.trim_end(), "\n"]));
    let kind = [(CONTENT_TYPE, "application/pem-certificate-chain")];
    Ok((index_headers(roots.index), kind, pem).into_response())
}

pub async fn rotate(params: Params) -> Answer {
    const LONGEST: Duration = Duration::from_secs(30 * 24 * 60 * 60);
    params.require_operator(Access::Write)?;
    let notice = match params.argument("notice")? {
        None => BuiltinCa::NOTICE,
        Some(text) => parse_duration(text).filter(|it| *it <= LONGEST).ok_or_else(|| {
            ApiError::bad_request("?notice must be a duration such as 60s, of up to 720h")
        })?,
    };
    let roots = params.server.leaves.rotate(notice).await;
    params.send(roots.map_err(|cause| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause))?).await
}

pub fn ca_roots(view: CatalogView<'_, '_>) -> Indexed<Result<CaRoots, ApiError>> {
    let absent = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the CA has no root yet");
    view.ca_roots().map(|roots| roots.ok_or_else(absent))
}

pub async fn snapshot(
    Path((node, id)): Path<(String, String)>,
    MeshParams(params): MeshParams,
) -> Answer {
    params.server.until_intentions_are_copied().await?;
    let mut watch = params.server.proxies.watch(&node, &id, params.reading.secret)?;
    let found = watch.wait_async(&params.wait()).await?;
    let body = match found.value {
        Some(snapshot) => params.send(snapshot).await,
        None => Err(ApiError::not_found(format_args!(
            "node {node:?} has no proxy registered with ID {id:?}"
        ))),
    };
    // A snapshot holds a private key.
    Ok((index_headers(found.index), [(CACHE_CONTROL, "no-store")], body).into_response())
}
