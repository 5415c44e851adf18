//! `/v1/discovery-chain`: a service's compiled chain.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::chain::{Chain, ChainRequest};
use watchpost::mesh::MeshGateway;
use watchpost::unstable::parse_duration;

use super::params::{MeshParams, Params};
use super::proxy::ca_roots;
use super::query::Answer;
use crate::http::{ApiError, field, read_json};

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
    let request = overridden(request(service, &params)?, &read_json(body).await?)?;
    compile(params, request).await
}

/// The trust domain is left to the query, since a restore can change it.
fn request(service: String, params: &Params) -> Result<ChainRequest, ApiError> {
    let datacenter = params.argument("compile-dc")?.filter(|name| !name.is_empty());
    Ok(ChainRequest::new(service, datacenter.unwrap_or(&params.agent.node.datacenter), ""))
}

async fn compile(mut params: Params, request: ChainRequest) -> Answer {
    params.reading.chain = Some(Box::new(request.clone()));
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

fn overridden(mut request: ChainRequest, body: &Value) -> Result<ChainRequest, ApiError> {
    let invalid = |cause: &dyn std::fmt::Display| {
        ApiError::bad_request(format_args!("Request decode failed: {cause}"))
    };
    if !body.is_object() {
        return Err(invalid(&"expected an object of overrides"));
    }
    let given = |name, snake_case| field(body, name).or_else(|| field(body, snake_case));
    if let Some(protocol) = given("OverrideProtocol", "override_protocol") {
        let protocol = protocol.as_str().filter(|name| name.len() <= MOST_PROTOCOL_BYTES);
        let cause = format!("OverrideProtocol must be text of at most {MOST_PROTOCOL_BYTES} bytes");
        request = request.with_protocol(protocol.ok_or_else(|| invalid(&cause))?);
    }
    if let Some(timeout) = given("OverrideConnectTimeout", "override_connect_timeout") {
        // Consul's Go client sends nanoseconds.
        let nanos = timeout.as_u64().map(Duration::from_nanos);
        let timeout = nanos.or_else(|| parse_duration(timeout.as_str()?));
        let cause = "OverrideConnectTimeout must be a duration such as \"5s\"";
        request = request.with_connect_timeout(timeout.ok_or_else(|| invalid(&cause))?);
    }
    if let Some(gateway) = given("OverrideMeshGateway", "override_mesh_gateway") {
        let gateway = MeshGateway::deserialize(gateway)
            .map_err(|cause| invalid(&format_args!("OverrideMeshGateway: {cause}")))?;
        request = request.with_mesh_gateway(gateway.mode);
    }
    Ok(request)
}
