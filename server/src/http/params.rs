//! The query parameters and token that Consul's routes have in common.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use watchpost::chain::ChainRequest;
use watchpost::{Scope, SecretHash, Selection, Wait};

use super::ApiError;
use crate::agent::Agent;

/// The parameters that only some routes read.
const ARGUMENTS: [&str; 7] =
    ["cas", "compile-dc", "source", "source-type", "destination", "by", "name"];

/// Unknown parameters are ignored, as in Consul.
pub struct Params {
    pub agent: Arc<Agent>,
    pub path: String,
    pub reading: Reading,
    index: u64,
    /// Whether a restore took `index` away from the catalog.
    index_is_lost: bool,
    wait: Duration,
}

/// For the routes of the service mesh, which has one scope and no filters. Ignoring either would
/// answer another question than the one that was asked, or write to the wrong place.
pub struct MeshParams(pub Params);

/// With the path, all that decides the body of a read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    pub secret: Option<SecretHash>,
    pub scope: Scope,
    pub selection: Selection,
    pub filter: String,
    pub pretty: bool,
    /// Those of [`ARGUMENTS`] that were given, in order.
    arguments: Vec<(&'static str, String)>,
    /// What a request for a discovery chain asks, its body included.
    pub chain: Option<Box<ChainRequest>>,
}

impl Params {
    pub fn wait(&self) -> Wait {
        self.wait_after(if self.blocks() { self.index } else { 0 })
    }

    /// Proxies have indexes of their own, which a restore does not take away.
    pub fn proxy_wait(&self) -> Wait {
        self.wait_after(self.index)
    }

    pub fn blocks(&self) -> bool {
        self.index > 0 && !self.index_is_lost
    }

    /// The same request, to be answered without blocking.
    pub fn at_once(&self) -> Self {
        let (agent, path, reading) =
            (Arc::clone(&self.agent), self.path.clone(), self.reading.clone());
        Self { agent, path, reading, index: 0, ..*self }
    }

    /// Every value of one of [`ARGUMENTS`].
    pub fn arguments(&self, key: &'static str) -> impl Iterator<Item = &str> {
        debug_assert!(ARGUMENTS.contains(&key), "?{key} is not kept");
        let given = self.reading.arguments.iter();
        given.filter_map(move |(name, value)| (*name == key).then_some(value.as_str()))
    }

    /// The value of one that may not be repeated.
    pub fn argument(&self, key: &'static str) -> Result<Option<&str>, ApiError> {
        let mut values = self.arguments(key);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(ApiError::bad_request(format_args!("?{key} may be given only once"))),
        }
    }

    pub fn required(&self, key: &'static str) -> Result<&str, ApiError> {
        let value = self.argument(key)?.filter(|value| !value.is_empty());
        value.ok_or_else(|| ApiError::bad_request(format_args!("Missing parameter ?{key}")))
    }

    fn wait_after(&self, index: u64) -> Wait {
        Wait::after(index).at_most(self.wait).until(&self.agent.shutdown)
    }

    fn read(&mut self, query: &str) -> Result<(), ApiError> {
        let (mut peer, mut partition, mut namespace) = Default::default();
        let (mut stale, mut consistent, mut selection) = (false, false, Selection::new());
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            if let Some(name) = ARGUMENTS.into_iter().find(|name| *name == key) {
                self.reading.arguments.push((name, value.into_owned()));
                continue;
            }
            let invalid = |expected| {
                ApiError::bad_request(format_args!("Invalid {key} {value:?}: expected {expected}"))
            };
            match &*key {
                "stale" => stale = true,
                "consistent" => consistent = true,
                "pretty" => self.reading.pretty = true,
                "passing" => match flag(&value) {
                    Some(true) => selection = selection.passing(),
                    Some(false) => {}
                    None => return Err(invalid("true or false")),
                },
                _ if value.is_empty() => {}
                "index" => self.index = value.parse().map_err(|_| invalid("a whole number"))?,
                "wait" => {
                    self.wait =
                        duration(&value).ok_or_else(|| invalid("a duration such as 30s"))?;
                }
                "dc" => self.agent.require_own_datacenter(&value)?,
                "token" => self.reading.secret = Some(SecretHash::of(&*value)),
                "filter" => self.reading.filter = value.into_owned(),
                "tag" => selection = selection.with_tag(value),
                "node-meta" => {
                    let (key, value) = value.split_once(':').unwrap_or((&value, ""));
                    selection = selection.with_node_meta(key, value);
                }
                "peer" => peer = value,
                "partition" => partition = value,
                "ns" => namespace = value,
                _ => {}
            }
        }
        if stale && consistent {
            return Err(ApiError::bad_request("Cannot specify ?stale with ?consistent"));
        }
        self.reading.scope = Scope::peer(peer).with_partition(partition).with_namespace(namespace);
        self.reading.selection = selection;
        Ok(())
    }
}

impl FromRequestParts<Arc<Agent>> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self, ApiError> {
        let mut params = Self {
            agent: Arc::clone(agent),
            path: parts.uri.path().to_owned(),
            reading: Reading { secret: secret(&parts.headers), ..Reading::default() },
            index: 0,
            index_is_lost: false,
            wait: Duration::ZERO,
        };
        params.read(parts.uri.query().unwrap_or_default())?;
        // Before any work is done for the request, such as compiling its filter.
        agent.permissions(params.reading.secret)?;
        params.index_is_lost = agent.was_lost_in_a_restore(params.index);
        Ok(params)
    }
}

impl FromRequestParts<Arc<Agent>> for MeshParams {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self, ApiError> {
        let params = Params::from_request_parts(parts, agent).await?;
        let Reading { scope, filter, .. } = &params.reading;
        for (key, value, reason) in [
            ("filter", filter.as_str(), "it has no filters"),
            ("peer", scope.peer_name(), "it serves only local records"),
            ("partition", scope.partition(), "it serves only the default partition"),
            ("ns", scope.namespace(), "it serves only the default namespace"),
        ] {
            if !value.is_empty() {
                let cause = format!("?{key} is not supported on this route: {reason}");
                return Err(ApiError::bad_request(cause));
            }
        }
        Ok(Self(params))
    }
}

pub fn secret(headers: &HeaderMap) -> Option<SecretHash> {
    let bearer = || {
        let (scheme, secret) =
            headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then_some(secret.trim_ascii())
    };
    let own =
        headers.get("x-consul-token").map(|secret| secret.as_bytes()).filter(|it| !it.is_empty());
    own.or_else(bearer).map(SecretHash::of)
}

/// Go's spellings. A bare flag is true.
fn flag(value: &str) -> Option<bool> {
    match &*value.to_ascii_lowercase() {
        "" | "1" | "t" | "true" => Some(true),
        "0" | "f" | "false" => Some(false),
        _ => None,
    }
}

/// A negative wait means the default, as zero does.
fn duration(value: &str) -> Option<Duration> {
    let length = watchpost::parse_duration(value.strip_prefix('-').unwrap_or(value))?;
    Some(if value.starts_with('-') { Duration::ZERO } else { length })
}
