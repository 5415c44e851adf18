//! The query parameters and token that Consul's routes have in common.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use watchpost::{Scope, SecretHash, Selection, Wait};

use super::ApiError;
use crate::agent::Agent;

/// Unknown parameters are ignored, as in Consul.
pub struct Params {
    pub agent: Arc<Agent>,
    pub path: String,
    pub reading: Reading,
    index: u64,
    wait: Duration,
}

/// With the path, all that decides the body of a read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    pub secret: Option<SecretHash>,
    pub scope: Scope,
    pub selection: Selection,
    pub filter: String,
    pub pretty: bool,
}

impl Params {
    pub fn wait(&self) -> Wait {
        Wait::after(self.index).at_most(self.wait).until(&self.agent.shutdown)
    }

    pub fn blocks(&self) -> bool {
        self.index > 0
    }

    fn read(&mut self, query: &str) -> Result<(), ApiError> {
        let (mut peer, mut partition, mut namespace) = Default::default();
        let (mut stale, mut consistent, mut selection) = (false, false, Selection::new());
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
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
            wait: Duration::ZERO,
        };
        params.read(parts.uri.query().unwrap_or_default())?;
        // Before any work is done for the request, such as compiling its filter.
        agent.permissions(params.reading.secret)?;
        if agent.was_lost_in_a_restore(params.index) {
            params.index = 0;
        }
        Ok(params)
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
