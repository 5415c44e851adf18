//! What the server says of itself, and the services on its own node.

use axum::body::Body;
use axum::extract::Path;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use watchpost::acl::Authorizer;
use watchpost::filter::Filter;
use watchpost::{Deregistration, Registration, Service};

use super::params::Params;
use super::query::Answer;
use super::reads::by_id;
use crate::agent::SERVER_SERVICE;
use crate::http::{ApiError, field, parse_json, read_body};

pub async fn datacenters(params: Params) -> Answer {
    let own = &*params.agent.node.datacenter;
    params.json(&Vec::from_iter([own].into_iter().chain(params.agent.remotes.names())))
}

/// Clients ask this before anything else, so it takes no rule. A wrong secret is still refused.
pub async fn describe(params: Params) -> Answer {
    let (node, address) = (&params.agent.node, params.agent.address());
    let id = params.agent.node_id(params.agent.catalog.read().view());
    params.json(&json!({
        "Config": {
            "Datacenter": node.datacenter,
            "PrimaryDatacenter": params.agent.primary_datacenter(),
            "NodeName": node.name,
            "NodeID": id,
            "Server": true,
            "Version": env!("CARGO_PKG_VERSION"),
        },
        "Member": {"Name": node.name, "Addr": address.ip(), "Port": address.port(), "Status": 1},
        "Meta": node.meta,
    }))
}

pub async fn services(params: Params) -> Answer {
    let (node, filter) =
        (params.agent.node.name.clone(), Filter::<Service>::parse(&params.reading.filter)?);
    params
        .answer(move |view, caller| {
            view.node_services(&node).map(|found| {
                let mut services =
                    caller.readable(found.into_iter().flat_map(|found| found.services));
                // A Consul agent does not list the server's own service.
                services.retain(|service| service.id != SERVER_SERVICE && filter.matches(service));
                by_id(services)
            })
        })
        .await
}

pub async fn register(params: Params, body: Body) -> Answer {
    let body = read_body(body).await?;
    let (mut service, definition): (Service, Value) = (parse_json(&body)?, parse_json(&body)?);
    let name = field(&definition, "Name").and_then(Value::as_str).filter(|name| !name.is_empty());
    service.name = name
        .ok_or_else(|| ApiError::bad_request("Missing service name: Name is empty"))?
        .to_owned();
    if ["Check", "Checks"].iter().any(|key| field(&definition, key).is_some_and(says_something)) {
        return Err(ApiError::not_implemented(
            "running checks; leave out Check and Checks, and report results through /v1/catalog/register",
        ));
    }
    if service.connect.sidecar_service.is_some() {
        return Err(ApiError::not_implemented(
            "Connect.SidecarService; register the proxy as a service of its own",
        ));
    }
    params.fill_scope(&mut service.partition, Some(&mut service.namespace));
    let node = params.agent.node.clone();
    params
        .apply(Registration::new(node).with_skip_node_update(true).with_service(service))
        .await??;
    Ok(().into_response())
}

pub async fn deregister(Path(id): Path<String>, params: Params) -> Answer {
    let request =
        Deregistration::service(&params.agent.node.name, &id).in_scope(&params.reading.scope);
    if !params.apply(request).await??.changed {
        return Err(ApiError::not_found(format_args!("Unknown service ID {id:?}")));
    }
    Ok(().into_response())
}

/// Clients send an absent check as null, as `{}`, or with every field empty.
fn says_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().any(says_something),
        Value::Object(fields) => fields.values().any(says_something),
    }
}
