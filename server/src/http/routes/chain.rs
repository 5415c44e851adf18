//! `/v1/discovery-chain`: a service's compiled chain.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use serde::Serialize;
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::chain::{Chain, ChainRequest};
use watchpost::mesh::ConfigValue;
use watchpost::unstable::parse_duration;

use super::proxy::ca_roots;
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::body::Fields;
use crate::http::params::{MeshParams, Params};

/// A blocked query holds on to its overrides.
const MOST_PROTOCOL_BYTES: usize = 64;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Compiled {
    chain: Chain,
}

pub async fn plain(Path(service): Path<String>, MeshParams(params): MeshParams) -> Answer {
    let request = request(service, &params)?;
    compile(params, request).await
}

pub async fn with_overrides(
    Path(service): Path<String>,
    MeshParams(params): MeshParams,
    body: Body,
) -> Answer {
    let request = overridden(request(service, &params)?, Fields::read(body).await?)?;
    compile(params, request).await
}

/// The trust domain is left to the query, since a restore can change it.
fn request(service: String, params: &Params) -> Result<ChainRequest, ApiError> {
    let datacenter = params.argument("compile-dc")?.filter(|name| !name.is_empty());
    Ok(ChainRequest::new(service, datacenter.unwrap_or(params.server.datacenter()), ""))
}

async fn compile(mut params: Params, request: ChainRequest) -> Answer {
    params.asked.reading.chain = Some(Box::new(request.clone()));
    params
        .find(move |view, caller| {
            caller.require(Resource::Service(&request.service), Access::Read)?;
            let (mut request, roots) = (request.clone(), ca_roots(view));
            request.trust_domain = roots.value.clone()?.trust_domain;
            let chain = view.discovery_chain(&request).map_err(ApiError::bad_request)?;
            Ok(chain.zip(roots).map(|(chain, _)| Ok(Compiled { chain })))
        })
        .await
}

fn overridden(mut request: ChainRequest, mut body: Fields) -> Result<ChainRequest, ApiError> {
    let invalid = |cause: &dyn std::fmt::Display| {
        ApiError::bad_request(format_args!("Request decode failed: {cause}"))
    };
    let protocol: String = body.take("OverrideProtocol", "text")?;
    if protocol.len() > MOST_PROTOCOL_BYTES {
        return Err(invalid(&format_args!(
            "OverrideProtocol must be text of at most {MOST_PROTOCOL_BYTES} bytes"
        )));
    }
    request = request.with_protocol(protocol);

    let timeout = match body.take_value("OverrideConnectTimeout") {
        ConfigValue::Null => Some(Duration::ZERO),
        // Consul's Go client sends nanoseconds.
        ConfigValue::Number(nanos) => nanos.as_u64().map(Duration::from_nanos),
        other => other.as_str().and_then(parse_duration),
    };
    let cause = "OverrideConnectTimeout must be a duration such as \"5s\"";
    request = request.with_connect_timeout(timeout.ok_or_else(|| invalid(&cause))?);

    let mut gateway = body.take_object("OverrideMeshGateway")?;
    let mode: String = gateway.take("Mode", "text")?;
    let mode =
        mode.parse().map_err(|cause| invalid(&format_args!("OverrideMeshGateway: {cause}")))?;
    gateway.finish()?;
    body.finish()?;
    Ok(request.with_mesh_gateway(mode))
}
