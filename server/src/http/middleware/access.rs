//! What follows from whether the server has tokens.

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;

use crate::http::ApiError;
use crate::net::{foreign_header, header};
use crate::node::Server;

pub fn refuse_foreign_page(server: &Server, request: &Request) -> Result<(), ApiError> {
    let foreign = foreign_header(request, server.bound, &server.own.node.name);
    let refusal = foreign.and_then(|header| server.refusal_of_page(header));
    refusal.map_or(Ok(()), |cause| Err(ApiError::new(StatusCode::FORBIDDEN, cause)))
}

/// Says, on every answer, what a call that no intention covers is given.
pub fn add_default_policy(server: &Server, response: &mut Response) {
    let allows = server.catalog.read().view().allows_by_default().value;
    let policy = HeaderValue::from_static(if allows { "allow" } else { "deny" });
    // An answer from another datacenter has that one's.
    response.headers_mut().entry(header::DEFAULT_POLICY).or_insert(policy);
}
