//! `/v1/peering` and `/v1/peerings`: tokens, and the peerings made with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{ALLOW, CACHE_CONTROL};
use axum::response::IntoResponse;
use serde::Serialize;
use serde_json::json;
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::peering::{Invitation, PeeringError, PeeringRefusal};
use watchpost::{CatalogView, Indexed};

use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::body::Fields;
use crate::http::params::{MeshParams, Params};
use crate::net::tasks::may_block;

pub async fn list(MeshParams(params): MeshParams) -> Answer {
    let server = Arc::clone(&params.server);
    let statuses = move |view: CatalogView<'_, '_>| server.peers.peerings.list(view).map(Ok);
    once_changed(params, |view| view.peerings(), statuses).await
}

pub async fn read(Path(name): Path<String>, MeshParams(params): MeshParams) -> Answer {
    let (server, wanted) = (Arc::clone(&params.server), name.clone());
    let status = move |view: CatalogView<'_, '_>| {
        server.peers.peerings.status(view, &name).map(|found| found.ok_or_else(|| absent(&name)))
    };
    once_changed(params, move |view| view.peering(&wanted), status).await
}

/// Blocks on the records, and only then reads the streams, which no watch or index follows.
async fn once_changed<
    R: Serialize + Send + Sync + 'static,
    S: Serialize + Send + Sync + 'static,
>(
    params: Params,
    records: impl Fn(CatalogView<'_, '_>) -> Indexed<R> + Send + Sync + 'static,
    statuses: impl Fn(CatalogView<'_, '_>) -> Indexed<Result<S, ApiError>> + Send + Sync + 'static,
) -> Answer {
    let afterwards = params.at_once();
    if params.blocks() {
        params
            .find(move |view, caller| {
                caller.require(Resource::Operator, Access::Read)?;
                Ok(records(view).map(Ok))
            })
            .await?;
    }
    afterwards
        .find(move |view, caller| {
            caller.require(Resource::Operator, Access::Read)?;
            Ok(statuses(view))
        })
        .await
}

pub async fn delete(Path(name): Path<String>, MeshParams(params): MeshParams) -> Answer {
    params.require_operator(Access::Write)?;
    may_block(params.server.peers.peerings.delete(&name)).await?;
    Ok(().into_response())
}

pub async fn resume(Path(name): Path<String>, MeshParams(params): MeshParams) -> Answer {
    params.require_operator(Access::Write)?;
    let resumed = params.server.peers.peerings.resume(&name);
    may_block(resumed).await.map_err(|error| about(&name, error))?;
    tracing::info!(peer = ?name, "a peering was resumed");
    params.json(&json!({}))
}

pub async fn accept(Path(name): Path<String>, MeshParams(params): MeshParams) -> Answer {
    params.require_operator(Access::Write)?;
    let accepted = params.server.peers.peerings.accept_peer(&name);
    may_block(accepted).await.map_err(|error| about(&name, error))?;
    tracing::info!(peer = ?name, "a peer was accepted");
    params.json(&json!({}))
}

fn about(name: &str, error: PeeringError) -> ApiError {
    match error {
        PeeringError::Refused(PeeringRefusal::Unknown) => absent(name),
        other => other.into(),
    }
}

fn absent(name: &str) -> ApiError {
    ApiError::not_found(format_args!("Peering not found for {name:?}"))
}

pub async fn act(Path(action): Path<String>, MeshParams(params): MeshParams, body: Body) -> Answer {
    match &*action {
        "token" => token(&params, Asked::read(&params, body).await?).await,
        "establish" => establish(&params, Asked::read(&params, body).await?).await,
        _ => {
            let cause = "only /v1/peering/token and /v1/peering/establish take POST";
            let error = ApiError::new(StatusCode::METHOD_NOT_ALLOWED, cause);
            Ok(([(ALLOW, "GET,HEAD,DELETE")], error).into_response())
        }
    }
}

async fn token(params: &Params, mut asked: Asked) -> Answer {
    let peers = &params.server.peers;
    let addresses: Vec<String> = asked.rest.take("ServerExternalAddresses", "a list of text")?;
    asked.rest.finish()?;
    let name = required(asked.name, "PeerName")?;
    if let Some(cause) = peers.refusal {
        return Err(ApiError::bad_request(cause));
    }
    if addresses.is_empty() && peers.lacks_address {
        return Err(ApiError::bad_request(
            "this server listens on every interface, so it has no address to put in a token: \
             give ServerExternalAddresses, or start it with --advertise",
        ));
    }
    let invitation = addresses.into_iter().fold(Invitation::new(name), Invitation::with_address);
    let invitation =
        asked.meta.into_iter().fold(invitation, |it, (key, value)| it.with_meta(key, value));
    let token = may_block(peers.peerings.generate_token(invitation)).await?;
    let body = params.json(&json!({"PeeringToken": token}))?;
    Ok(([(CACHE_CONTROL, "no-store")], body).into_response())
}

async fn establish(params: &Params, mut asked: Asked) -> Answer {
    let token = asked.rest.take("PeeringToken", "text")?;
    asked.rest.finish()?;
    let (name, token) = (required(asked.name, "PeerName")?, required(token, "PeeringToken")?);
    let server = Arc::clone(&params.server);
    let redeem = async move { server.peers.peerings.establish(&name, &token, asked.meta).await };
    // On its own task, so that a caller who hangs up cannot leave the token used and not recorded.
    tokio::spawn(may_block(redeem)).await??;
    params.json(&json!({}))
}

/// The body of a POST, from a caller who may make it.
struct Asked {
    name: String,
    meta: BTreeMap<String, String>,
    rest: Fields,
}

impl Asked {
    async fn read(params: &Params, body: Body) -> Result<Self, ApiError> {
        params.require_operator(Access::Write)?;
        let mut rest = Fields::read(body).await?;
        // Older Go clients send these two.
        params.server.require_own_datacenter(&rest.take::<String>("Datacenter", "text")?)?;
        rest.take_value("Token");
        let partition: String = rest.take("Partition", "text")?;
        if !partition.is_empty() && !partition.eq_ignore_ascii_case("default") {
            return Err(ApiError::bad_request("only the default Partition can have peers"));
        }
        let name = rest.take("PeerName", "text")?;
        Ok(Self { name, meta: rest.take("Meta", "an object of text")?, rest })
    }
}

fn required(text: String, key: &str) -> Result<String, ApiError> {
    let text = Some(text).filter(|text| !text.is_empty());
    text.ok_or_else(|| ApiError::bad_request(format_args!("Missing {key} in the request body")))
}
