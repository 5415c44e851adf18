//! The parameters and headers that Consul reads on many routes. Each is honoured, or refused if
//! to ignore it would change the answer.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderName, Method};
use watchpost::unstable::parse_duration;
use watchpost::{Scope, Selection};

use super::{
    ARGUMENTS, Asked, MeshParams, Params, flag, invalid, is_for_the_agent, secret, unsupported,
};
use crate::http::blocked::Reading;
use crate::http::{Api, ApiError};
use crate::net::{Query, header};
use crate::node::Server;

/// A scope is copied into each record of a write.
const MOST_SCOPE_BYTES: usize = 512;

/// Where Consul reads `?tag`.
const BY_SERVICE: [&str; 4] =
    ["/v1/catalog/service/", "/v1/catalog/connect/", "/v1/health/service/", "/v1/health/connect/"];
/// Where it reads `?node-meta`, besides those.
const ACROSS_NODES: [&str; 4] =
    ["/v1/catalog/nodes", "/v1/catalog/services", "/v1/health/checks/", "/v1/health/state/"];

impl FromRequestParts<Api> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let (server, asked) = (Arc::clone(&api.server), Box::new(Asked::of(parts)?));
        require_own_datacenter(&server, parts)?;
        let params = Self { server, queries: Arc::clone(&api.queries), asked, copies: false };
        // Before any work is done for the request, such as compiling its filter.
        api.server.permissions(params.reading.secret)?;
        Ok(params)
    }
}

impl FromRequestParts<Api> for MeshParams {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let params = Params::from_request_parts(parts, api).await?;
        if !params.reading.filter.is_empty() {
            return Err(unsupported("?filter", "it has no filters"));
        }
        params.require_mesh_scope()?;
        Ok(Self(params))
    }
}

/// Any route but the agent's has been forwarded, if it was for another that is known.
pub fn require_own_datacenter(server: &Server, parts: &Parts) -> Result<(), ApiError> {
    let datacenter = Query::of(&parts.uri).value("dc").unwrap_or_default();
    if !is_for_the_agent(parts.uri.path()) || server.remotes.named(&datacenter).is_none() {
        server.require_own_datacenter(&datacenter)?;
    }
    Ok(())
}

impl Asked {
    pub fn of(parts: &Parts) -> Result<Self, ApiError> {
        let reading = Reading { secret: secret(parts), ..Reading::default() };
        let mut asked = Self { path: parts.uri.path().to_owned(), reading, ..Self::default() };
        asked.read(parts)?;
        Ok(asked)
    }

    fn read(&mut self, parts: &Parts) -> Result<(), ApiError> {
        let query = Query::of(&parts.uri);
        let arguments = query.pairs().filter_map(|(key, value)| {
            Some((ARGUMENTS.into_iter().find(|name| *name == key)?, value.into_owned()))
        });
        self.reading.arguments = arguments.collect();
        self.reading.pretty = query.has("pretty");
        self.reading.filter = query.value("filter").unwrap_or_default().into_owned();
        self.reading.selection = self.selection(query)?;
        self.reading.scope = Scope::peer(query.value("peer").unwrap_or_default())
            .with_partition(scope_name(parts, "partition", &header::PARTITION)?)
            .with_namespace(scope_name(parts, "ns", &header::NAMESPACE)?);
        if let Some(index) = query.value("index") {
            self.index = index.parse().map_err(|_| invalid("index", &index, "a whole number"))?;
        }
        self.wait = duration(query, "wait")?;
        let most_stale = duration(query, "max_stale")?;
        let may_be_stale = query.has("stale") || !most_stale.is_zero();
        if may_be_stale && query.has("consistent") {
            return Err(ApiError::bad_request("Cannot specify ?stale with ?consistent"));
        }
        self.refuse_unsupported(query, &parts.method)
    }

    fn selection(&self, query: Query<'_>) -> Result<Selection, ApiError> {
        // An empty one matches nothing where Consul reads it, or an unset variable would select all.
        let reads_tags = self.is_under(&BY_SERVICE);
        let reads_meta = reads_tags || self.is_under(&ACROSS_NODES);
        query.pairs().try_fold(Selection::new(), |selection, (key, value)| {
            Ok(match &*key {
                "passing" if flag("passing", &value)? => selection.passing(),
                "tag" if reads_tags || !value.is_empty() => selection.with_tag(value),
                "node-meta" if reads_meta || !value.is_empty() => {
                    let (key, value) = value.split_once(':').unwrap_or((&value, ""));
                    selection.with_node_meta(key, value)
                }
                _ => selection,
            })
        })
    }

    fn refuse_unsupported(&self, query: Query<'_>, method: &Method) -> Result<(), ApiError> {
        if query.value("sameness-group").is_some() {
            return Err(unsupported("?sameness-group", "there are no sameness groups"));
        }
        if let Some((_, value)) = query.pairs().find(|(key, _)| key == "ingress")
            && self.is_under(&["/v1/health/service/"])
            && flag("ingress", &value)?
        {
            return Err(unsupported("?ingress", "there are no gateway links"));
        }
        // Ignored, it would let a write through that was meant to be conditional.
        if query.has("cas") && !method.is_safe() && !self.is_under(&["/v1/config"]) {
            return Err(unsupported(
                "?cas",
                "compare and swap through /v1/config or in a transaction",
            ));
        }
        Ok(())
    }

    fn is_under(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.path.starts_with(start))
    }
}

/// As in Consul, the parameter counts before the header.
fn scope_name<'p>(
    parts: &'p Parts,
    key: &str,
    header: &HeaderName,
) -> Result<Cow<'p, str>, ApiError> {
    let in_header = || {
        let given = parts.headers.get(header).map_or(&[][..], |value| value.as_bytes());
        let refusal = |_| ApiError::bad_request(format_args!("the {header} header is not UTF-8"));
        str::from_utf8(given).map(Cow::from).map_err(refusal)
    };
    let name = Query::of(&parts.uri).value(key).map_or_else(in_header, Ok)?;
    // Records under a longer name may have been stored, and can still be read and removed.
    let is_removal = parts.uri.path().contains("/deregister");
    if name.len() > MOST_SCOPE_BYTES && !parts.method.is_safe() && !is_removal {
        return Err(invalid(key, &name, &format!("at most {MOST_SCOPE_BYTES} bytes")));
    }
    Ok(name)
}

/// Zero if it is absent or negative.
fn duration(query: Query<'_>, key: &str) -> Result<Duration, ApiError> {
    let Some(value) = query.value(key) else { return Ok(Duration::ZERO) };
    let length = parse_duration(value.strip_prefix('-').unwrap_or(&value))
        .ok_or_else(|| invalid(key, &value, "a duration such as 30s"))?;
    Ok(if value.starts_with('-') { Duration::ZERO } else { length })
}
