//! For applications that speak the mesh's TLS themselves: their certificates, and whom to let in.

use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::time::timeout;
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::certificates::LeafRequest;
use watchpost::config::IntentionCheck;

use crate::http::ApiError;
use crate::http::answer::{Answer, index_headers};
use crate::http::body::Fields;
use crate::http::params::{MeshParams, Params};
use crate::net::tasks::until_fired;

fn require_service(params: &Params, service: &str) -> Result<(), ApiError> {
    Ok(params
        .server
        .permissions(params.reading.secret)?
        .require(Resource::Service(service), Access::Write)?)
}

pub async fn leaf(Path(service): Path<String>, MeshParams(params): MeshParams) -> Answer {
    require_service(&params, &service)?;
    let (server, wait) = (&params.server, params.wait());
    let mut leaf = server.leaves.follow(LeafRequest::new(&service, server.datacenter()));
    _ = leaf.wait_for(Option::is_some).await;
    // Each process counts on its own, so any other index is answered at once.
    let renewed = leaf.wait_for(|it| !matches!(it, Some(Ok(it)) if it.index == wait.index()));
    tokio::select! {
        _ = timeout(wait.limit(), async { _ = renewed.await }) => {}
        () = until_fired(&server.shutdown) => {}
    }
    require_service(&params, &service)?;
    let issued = leaf.borrow().clone().unwrap_or_else(|| Err("none was issued".to_owned()));
    let issued = issued.map_err(|cause| match cause.starts_with("cannot issue") {
        true => ApiError::bad_request(cause),
        false => ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause),
    })?;
    let mut body = json!(issued.value);
    (body["CreateIndex"], body["ModifyIndex"]) = (issued.index.into(), issued.index.into());
    Ok((index_headers(issued.index), [(CACHE_CONTROL, "no-store")], params.json(&body)?)
        .into_response())
}

pub async fn authorize(MeshParams(params): MeshParams, body: Body) -> Answer {
    let mut fields = Fields::read(body).await?;
    let (target, uri): (String, String) =
        (fields.take("Target", "text")?, fields.take("ClientCertURI", "text")?);
    fields.take_value("ClientCertSerial");
    fields.finish()?;
    if target.is_empty() {
        return Err(ApiError::bad_request("Target service must be specified"));
    }
    let (domain, source) = service_of(&uri).ok_or_else(|| {
        ApiError::bad_request("ClientCertURI not a valid Connect identifier: expected spiffe://DOMAIN/ns/default/dc/DC/svc/SERVICE")
    })?;
    require_service(&params, &target)?;
    params.server.until_intentions_are_copied().await?;

    let snapshot = params.server.catalog.read();
    let view = snapshot.view();
    // The handshake has shown that the domain is trusted. A peer's `web` must not pass for ours.
    let peers = view.trust_bundles().value;
    let peer = peers
        .iter()
        .find(|it| it.trust_domain.eq_ignore_ascii_case(domain))
        .map_or("", |it| &it.peer);
    let decision = view.decide(&IntentionCheck::new(&source, &target).with_source_peer(peer)).value;
    let verdict = if decision.allowed { "ALLOW" } else { "DENY" };
    let covers = |name: &str| name == "*" || name.eq_ignore_ascii_case(&source);
    let intentions = view.intentions_to(&target).value;
    let reason = match intentions
        .iter()
        .find(|it| covers(&it.source_name) && it.source_peer.eq_ignore_ascii_case(peer))
    {
        Some(_) if decision.has_permissions => {
            "Matched an intention with L7 permissions, which only a proxy can judge".to_owned()
        }
        Some(it) => format!(
            "Matched intention: {verdict} default/{} => default/{} (Precedence: {})",
            it.source_name, it.destination_name, it.precedence
        ),
        None if decision.allowed => "ACLs disabled, access is allowed by default".to_owned(),
        None => "Default behavior configured by ACLs".to_owned(),
    };
    params.json(&json!({"Authorized": decision.allowed, "Reason": reason}))
}

/// The trust domain and the service of a SPIFFE ID.
fn service_of(uri: &str) -> Option<(&str, String)> {
    match Vec::from_iter(uri.strip_prefix("spiffe://")?.split('/'))[..] {
        [domain, "ns", "default", "dc", _, "svc", name]
        | [domain, "ap", "default", "ns", "default", "dc", _, "svc", name]
            if !name.is_empty() =>
        {
            Some((domain, percent_decode_str(name).decode_utf8().ok()?.into_owned()))
        }
        _ => None,
    }
}
