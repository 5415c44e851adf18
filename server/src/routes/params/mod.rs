//! The query parameters and token that Consul's routes have in common.

mod common;
mod reader;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use watchpost::Wait;
use watchpost::acl::{Access, Authorizer, Resource, SecretHash};

pub use self::reader::{Reader, add_default_policy};
use crate::agent::Agent;
use crate::blocked::Reading;
use crate::http::{ApiError, Query, header};

/// The parameters that only some routes read.
const ARGUMENTS: [&str; 12] = [
    "cas",
    "compile-dc",
    "source",
    "source-type",
    "destination",
    "by",
    "name",
    "address",
    "id",
    "pem",
    "merge-central-config",
    "replace-existing-checks",
];

/// Unknown parameters are ignored, as in Consul.
pub struct Params {
    pub agent: Arc<Agent>,
    pub path: String,
    pub reading: Reading,
    /// Whether the answer is made of copies, where most hold the catalog's own records.
    pub copies: bool,
    index: u64,
    wait: Duration,
}

/// For the routes of the service mesh, which have one scope and no filters.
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

    pub fn copying(self) -> Self {
        Self { copies: true, ..self }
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
        self.argument(key)?.map_or(Ok(false), |value| common::flag(key, value))
    }

    pub fn required(&self, key: &'static str) -> Result<&str, ApiError> {
        let value = self.argument(key)?.filter(|value| !value.is_empty());
        value.ok_or_else(|| ApiError::bad_request(format_args!("Missing parameter ?{key}")))
    }

    pub fn require_operator(&self, needed: Access) -> Result<(), ApiError> {
        Ok(self.agent.permissions(self.reading.secret)?.require(Resource::Operator, needed)?)
    }

    /// The service mesh has one scope. To ignore another would answer another question than the
    /// one that was asked, or write to the wrong place.
    pub fn require_mesh_scope(&self) -> Result<(), ApiError> {
        let scope = &self.reading.scope;
        let given = [
            (scope.peer_name(), "?peer", "it serves only local records"),
            (
                scope.partition(),
                "?partition",
                "it serves only the default partition, so leave out X-Consul-Partition too",
            ),
            (
                scope.namespace(),
                "?ns",
                "it serves only the default namespace, so leave out X-Consul-Namespace too",
            ),
        ];
        let other = given.into_iter().find(|(value, ..)| !value.is_empty());
        other.map_or(Ok(()), |(_, key, reason)| Err(unsupported(key, reason)))
    }
}

impl FromRequestParts<Arc<Agent>> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self, ApiError> {
        let mut params = Self {
            agent: Arc::clone(agent),
            path: parts.uri.path().to_owned(),
            reading: Reading { secret: secret(parts), ..Reading::default() },
            copies: false,
            index: 0,
            wait: Duration::ZERO,
        };
        params.read(parts)?;
        // Before any work is done for the request, such as compiling its filter.
        agent.permissions(params.reading.secret)?;
        Ok(params)
    }
}

impl FromRequestParts<Arc<Agent>> for MeshParams {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self, ApiError> {
        let params = Params::from_request_parts(parts, agent).await?;
        if !params.reading.filter.is_empty() {
            return Err(unsupported("?filter", "it has no filters"));
        }
        params.require_mesh_scope()?;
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

fn unsupported(key: &str, reason: &str) -> ApiError {
    ApiError::bad_request(format_args!("{key} is not supported on this route: {reason}"))
}
