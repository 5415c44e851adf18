//! What follows from whether the server has tokens.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use crate::http::ApiError;
use crate::net::{foreign_header, header};
use crate::node::Server;

pub async fn refuse_foreign_pages(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let foreign = foreign_header(&request, server.bound, &server.own.node.name);
    match foreign.and_then(|header| server.refusal_of_page(header)) {
        Some(cause) => Err(ApiError::new(StatusCode::FORBIDDEN, cause)),
        None => Ok(next.run(request).await),
    }
}

/// Says, on every answer, what a call that no intention covers is given.
pub async fn add_default_policy(
    State(server): State<Arc<Server>>,
    mut response: Response,
) -> Response {
    let allows = server.catalog.read().view().allows_by_default().value;
    let policy = HeaderValue::from_static(if allows { "allow" } else { "deny" });
    // An answer from another datacenter has that one's.
    response.headers_mut().entry(header::DEFAULT_POLICY).or_insert(policy);
    response
}
