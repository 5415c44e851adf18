//! The query parameters and token that Consul's routes have in common.

mod extract;
mod reader;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{Method, Uri};
use watchpost::acl::{Access, Authorizer, Resource, SecretHash};
use watchpost::{Applied, ApplyError, Command, Signal, Wait};

pub use self::extract::require_own_datacenter;
pub use self::reader::Reader;
use crate::http::ApiError;
use crate::http::blocked::{Reading, SharedQueries};
use crate::net::{Query, header};
use crate::node::Server;

/// The parameters that only some routes read.
const ARGUMENTS: [&str; 24] = [
    "notice",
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
    "hash",
    "note",
    "enable",
    "reason",
    "format",
    "wan",
    "search",
    "status",
    "kind",
    "from",
    "limit",
];

/// What a request asks. Unknown parameters are ignored, as in Consul.
#[derive(Clone, Default)]
pub struct Asked {
    pub path: String,
    pub reading: Reading,
    index: u64,
    wait: Duration,
}

/// What a request asks of a server.
#[derive(Clone)]
pub struct Params {
    pub server: Arc<Server>,
    pub queries: Arc<SharedQueries>,
    /// Boxed, since each `async fn` that a request passes through keeps a copy of its arguments.
    pub asked: Box<Asked>,
    /// Whether the answer is made of copies, where most hold the catalog's own records.
    pub copies: bool,
}

impl Deref for Params {
    type Target = Asked;

    fn deref(&self) -> &Asked {
        &self.asked
    }
}

/// For the routes of the service mesh, which have one scope and no filters.
pub struct MeshParams(pub Params);

impl Asked {
    /// A wait that also ends at `shutdown`.
    pub fn wait_until(&self, shutdown: &Signal) -> Wait {
        let wait = Wait::after(self.index).until(shutdown);
        // As in Consul, zero asks for the default.
        if self.wait.is_zero() { wait } else { wait.at_most(self.wait) }
    }

    pub fn blocks(&self) -> bool {
        self.index > 0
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
        self.argument(key)?.map_or(Ok(false), |value| flag(key, value))
    }

    pub fn required(&self, key: &'static str) -> Result<&str, ApiError> {
        let value = self.argument(key)?.filter(|value| !value.is_empty());
        value.ok_or_else(|| ApiError::bad_request(format_args!("Missing parameter ?{key}")))
    }

    /// For a write.
    pub fn require_local(&self) -> Result<(), ApiError> {
        if self.reading.scope.peer_name().is_empty() {
            return Ok(());
        }
        Err(ApiError::bad_request("?peer is for reads: a peer's records can only be imported"))
    }
}

impl Params {
    pub fn wait(&self) -> Wait {
        self.wait_until(&self.server.shutdown)
    }

    pub fn copying(self) -> Self {
        Self { copies: true, ..self }
    }

    /// The same request, to be answered without blocking.
    pub fn at_once(&self) -> Self {
        let mut params = self.clone();
        params.asked.index = 0;
        params
    }

    pub fn require_operator(&self, needed: Access) -> Result<(), ApiError> {
        Ok(self.server.permissions(self.reading.secret)?.require(Resource::Operator, needed)?)
    }

    /// The outer error is for a caller who may not, and the inner one for a command that cannot be.
    pub async fn apply(
        &self,
        command: impl Into<Command>,
    ) -> Result<Result<Applied, ApplyError>, ApiError> {
        self.require_local()?;
        let command = command.into().with_default_scope(&self.reading.scope);
        Ok(self.server.apply(self.reading.secret, command).await?)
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

/// `?token` counts before the headers.
pub fn secret(parts: &Parts) -> Option<SecretHash> {
    let in_query = Query::of(&parts.uri).value("token").map(|secret| SecretHash::of(&*secret));
    in_query.or_else(|| header::secret(&parts.headers))
}

/// As in Consul, an agent speaks for itself, whichever datacenter is named.
pub fn is_for_the_agent(path: &str) -> bool {
    path.starts_with("/v1/agent/")
}

/// Two questions are asked with a POST: a discovery chain with overrides, and whom to let in.
pub fn is_read(method: &Method, uri: &Uri) -> bool {
    let questions = ["/v1/discovery-chain", "/v1/agent/connect/authorize"];
    matches!(*method, Method::GET | Method::HEAD)
        || questions.iter().any(|it| uri.path().starts_with(it))
}

fn unsupported(key: &str, reason: &str) -> ApiError {
    ApiError::bad_request(format_args!("{key} is not supported on this route: {reason}"))
}

/// Go's spellings. A bare flag is true.
fn flag(key: &str, value: &str) -> Result<bool, ApiError> {
    match &*value.to_ascii_lowercase() {
        "" | "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(invalid(key, value, "true or false")),
    }
}

fn invalid(key: &str, value: &str, expected: &str) -> ApiError {
    ApiError::bad_request(format_args!("Invalid {key} {value:?}: expected {expected}"))
}
