//! Register, deregister and transactions.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Serialize;
use watchpost::unstable::abridge;
use watchpost::{ApplyError, Deregistration, Registration, TxnOp, TxnResult};

use crate::http::ApiError;
use crate::http::answer::{Answer, index_headers};
use crate::http::body::{Fields, parse_request, read_body, refuse_repeats};
use crate::http::params::Params;

const MOST_OPERATIONS: usize = 128;

pub async fn register(params: Params, body: Body) -> Answer {
    let body = read_body(body).await?;
    let request: Registration = parse_request(&body)?;
    params.server.require_own_datacenter(&request.node.datacenter)?;
    params.apply(request).await??;
    params.json(&true)
}

pub async fn deregister(params: Params, body: Body) -> Answer {
    let body = read_body(body).await?;
    let request: Deregistration = parse_request(&body)?;
    refuse_repeats(&body)?;
    params
        .server
        .require_own_datacenter(&Fields::parse(&body)?.take::<String>("Datacenter", "text")?)?;
    // The peer would not send the rows again until they next changed.
    if !request.peer.is_empty() {
        return Err(ApiError::bad_request(
            "PeerName is not allowed: a peer's records go with its export, or with the peering",
        ));
    }
    params.apply(request).await??;
    params.json(&true)
}

pub async fn txn(params: Params, body: Body) -> Answer {
    let body = read_body(body).await?;
    let operations: Vec<TxnOp> = parse_request(&body)?;
    if operations.len() > MOST_OPERATIONS {
        let cause = format!(
            "Transaction contains too many operations ({} > {MOST_OPERATIONS})",
            operations.len()
        );
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
    }
    for operation in &operations {
        if let TxnOp::Node { node, .. } = operation {
            params.server.require_own_datacenter(&node.datacenter)?;
        }
    }
    let outcome = params.apply(operations).await?;
    drop(body);
    match outcome {
        Ok(applied) => {
            let body =
                params.send(Outcome { results: Some(applied.results), errors: None }).await?;
            Ok((index_headers(applied.index), body).into_response())
        }
        Err(error @ ApplyError::Operation { .. }) => {
            let failures = error.failed_operations().into_iter();
            let errors = failures
                .map(|(op_index, cause)| Failure { op_index, what: abridge(cause.to_string()) });
            let body = params.json(&Outcome { results: None, errors: Some(errors.collect()) })?;
            Ok((StatusCode::CONFLICT, body).into_response())
        }
        Err(other) => Err(other.into()),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Outcome {
    results: Option<Vec<TxnResult>>,
    errors: Option<Vec<Failure>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Failure {
    op_index: usize,
    what: String,
}
