//! What the server says of itself, and the services on its own node.

use axum::body::Body;
use axum::extract::Path;
use axum::response::IntoResponse;
use serde_json::json;
use watchpost::acl::Authorizer;
use watchpost::filter::Filter;
use watchpost::unstable::is_blank;
use watchpost::{Deregistration, Service};

use super::reads::by_id;
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::body::{Fields, parse_request, read_body};
use crate::http::params::Params;
use crate::node::SERVER_SERVICE;

pub async fn datacenters(params: Params) -> Answer {
    let own = params.server.datacenter();
    params.json(&Vec::from_iter([own].into_iter().chain(params.server.remotes.names())))
}

/// Clients ask this before anything else, so it takes no rule. A wrong secret is still refused.
pub async fn describe(params: Params) -> Answer {
    let (node, address) = (&params.server.own.node, params.server.address);
    let id = params.server.own.node_id(params.server.catalog.read().view());
    params.json(&json!({
        "Config": {
            "Datacenter": node.datacenter,
            "PrimaryDatacenter": params.server.primary_datacenter(),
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
    let node = params.server.own.node.name.clone();
    let filter = Filter::<Service>::parse(&params.reading.filter)?;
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
    let mut service: Service = parse_request(&body)?;
    let mut definition = Fields::parse(&body)?;
    service.name = definition.take("Name", "text")?;
    if service.name.is_empty() {
        return Err(ApiError::bad_request("Missing service name: Name is empty"));
    }
    // Clients send an absent check as null, as `{}`, or with every field empty.
    if ["Check", "Checks"].iter().any(|key| !is_blank(&definition.take_value(key))) {
        return Err(ApiError::not_implemented(
            "running checks; leave out Check and Checks, and report results through /v1/catalog/register",
        ));
    }
    if service.connect.sidecar_service.is_some() {
        return Err(ApiError::not_implemented(
            "Connect.SidecarService; register the proxy as a service of its own",
        ));
    }
    let service = service.with_default_scope(&params.reading.scope);
    let replaces_checks = params.flag("replace-existing-checks")?;
    params.require_local()?;
    params.server.register_service(params.reading.secret, &service, replaces_checks).await?;
    Ok(().into_response())
}

pub async fn deregister(Path(id): Path<String>, params: Params) -> Answer {
    let request =
        Deregistration::service(&params.server.own.node.name, &id).in_scope(&params.reading.scope);
    if !params.apply(request).await??.changed {
        return Err(ApiError::not_found(format_args!("Unknown service ID {id:?}")));
    }
    Ok(().into_response())
}
