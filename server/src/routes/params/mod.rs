//! The query parameters and token that Consul's routes have in common.

mod reader;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use watchpost::acl::{Access, Authorizer, Resource, SecretHash};
use watchpost::{Scope, Selection, Wait};

pub use self::reader::{Reader, add_default_policy};
use crate::agent::Agent;
use crate::blocked::Reading;
use crate::http::{ApiError, Query, header};

/// The parameters that only some routes read.
const ARGUMENTS: [&str; 10] = [
    "pem",
    "cas",
    "compile-dc",
    "source",
    "source-type",
    "destination",
    "by",
    "name",
    "address",
    "id",
];

/// Unknown parameters are ignored, as in Consul.
pub struct Params {
    pub agent: Arc<Agent>,
    pub path: String,
    pub reading: Reading,
    index: u64,
    wait: Duration,
}

/// For the routes of the service mesh, which has one scope and no filters. Ignoring either would
/// answer another question than the one that was asked, or write to the wrong place.
pub struct MeshParams(pub Params);

impl Params {
    pub fn wait(&self) -> Wait {
        let wait = Wait::after(self.index).until(&self.agent.shutdown);
        // As in Consul, zero asks for the default.
        if self.wait.is_zero() { wait } else { wait.at_most(self.wait) }
    }

    pub fn blocks(&self) -> bool {
        self.index > 0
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

    /// Whether one that says yes or no is given, and says yes.
    pub fn flag(&self, key: &'static str) -> Result<bool, ApiError> {
        let Some(value) = self.argument(key)? else { return Ok(false) };
        flag(value).ok_or_else(|| {
            ApiError::bad_request(format_args!("Invalid {key} {value:?}: expected true or false"))
        })
    }

    pub fn required(&self, key: &'static str) -> Result<&str, ApiError> {
        let value = self.argument(key)?.filter(|value| !value.is_empty());
        value.ok_or_else(|| ApiError::bad_request(format_args!("Missing parameter ?{key}")))
    }

    pub fn require_operator(&self, needed: Access) -> Result<(), ApiError> {
        Ok(self.agent.permissions(self.reading.secret)?.require(Resource::Operator, needed)?)
    }

    fn read(&mut self, query: Query<'_>) -> Result<(), ApiError> {
        let (mut peer, mut partition, mut namespace) = Default::default();
        let (mut stale, mut consistent, mut selection) = (false, false, Selection::new());
        for (key, value) in query.pairs() {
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
                // Any other route has been forwarded.
                "dc" if is_for_the_agent(&self.path)
                    && self.agent.remotes.named(&value).is_some() => {}
                "dc" => self.agent.require_own_datacenter(&value)?,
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
            reading: Reading { secret: secret(parts), ..Reading::default() },
            index: 0,
            wait: Duration::ZERO,
        };
        params.read(Query::of(&parts.uri))?;
        // Before any work is done for the request, such as compiling its filter.
        agent.permissions(params.reading.secret)?;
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

/// `?token` counts before the headers.
pub fn secret(parts: &Parts) -> Option<SecretHash> {
    let in_query = Query::of(&parts.uri).value("token").map(|secret| SecretHash::of(&*secret));
    in_query.or_else(|| header::secret(&parts.headers))
}

/// As in Consul, an agent speaks for itself, whichever datacenter is named.
pub fn is_for_the_agent(path: &str) -> bool {
    path.starts_with("/v1/agent/")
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
    let length = watchpost::unstable::parse_duration(value.strip_prefix('-').unwrap_or(value))?;
    Some(if value.starts_with('-') { Duration::ZERO } else { length })
}
