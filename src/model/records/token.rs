//! Tokens, and the rules that say what their holders may do.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::json::keywords;
use crate::model::{InvalidRecord, clip, folded, setters};

keywords! {
    /// How much may be done with something. More compares as greater.
    #[derive(Default)]
    pub enum Access as "access" {
        /// Nothing.
        #[default]
        Deny = "deny",
        /// Reading.
        Read = "read",
        /// Reading and writing.
        Write = "write",
    }
}

/// What access is asked for. Names are the same in every peer, partition and namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource<'a> {
    /// The node with this name, and its own checks.
    Node(&'a str),
    /// The instances with this name, and their checks.
    Service(&'a str),
    /// Whichever service the caller has the most access to.
    AnyService,
    /// What affects the whole mesh, such as mesh gateways.
    Mesh,
    /// Running the catalog: snapshots, tokens, imports, system metadata and metrics.
    Operator,
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(name) => write!(f, "node {:?}", clip(name)),
            Self::Service(name) => write!(f, "service {:?}", clip(name)),
            Self::AnyService => f.write_str("some service"),
            Self::Mesh => f.write_str("the mesh"),
            Self::Operator => f.write_str("operator work"),
        }
    }
}

/// Access to each resource. What no rule covers is denied.
///
/// Names ignore case. A rule for an exact name beats any prefix, and a longer prefix a shorter one.
///
/// ```
/// use watchpost::acl::{Access, Authorizer, Resource, Rules};
///
/// let rules = Rules::new()
///     .with_service_prefix("", Access::Read)
///     .with_service("vault", Access::Deny);
/// assert_eq!(rules.access(Resource::Service("web")), Access::Read);
/// assert_eq!(rules.access(Resource::Service("Vault")), Access::Deny);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Rules {
    node: ByName,
    node_prefix: ByName,
    service: ByName,
    service_prefix: ByName,
    mesh: Access,
    operator: Access,
}

/// Keyed by folded name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, Access>")]
struct ByName(BTreeMap<String, Access>);

impl ByName {
    /// Of two rules for one name, the stricter stands.
    fn add(&mut self, name: &str, access: Access) {
        let stored = self.0.entry(folded(name)).or_insert(access);
        *stored = access.min(*stored);
    }
}

impl From<BTreeMap<String, Access>> for ByName {
    fn from(spelled: BTreeMap<String, Access>) -> Self {
        let mut folded = Self::default();
        spelled.iter().for_each(|(name, access)| folded.add(name, *access));
        folded
    }
}

impl Rules {
    /// Denies everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the same access to everything.
    pub fn everything(access: Access) -> Self {
        let names = Self::new().with_node_prefix("", access).with_service_prefix("", access);
        names.with_mesh(access).with_operator(access)
    }

    /// Adds a rule for the node with this name. Of two for the same, the stricter stands.
    #[must_use]
    pub fn with_node(mut self, name: &str, access: Access) -> Self {
        self.node.add(name, access);
        self
    }

    /// Adds a rule for the nodes whose names start so. Of two for the same, the stricter stands.
    #[must_use]
    pub fn with_node_prefix(mut self, name: &str, access: Access) -> Self {
        self.node_prefix.add(name, access);
        self
    }

    /// Adds a rule for the service with this name. Of two for the same, the stricter stands.
    #[must_use]
    pub fn with_service(mut self, name: &str, access: Access) -> Self {
        self.service.add(name, access);
        self
    }

    /// Adds a rule for the services whose names start so. Of two for the same, the stricter stands.
    #[must_use]
    pub fn with_service_prefix(mut self, name: &str, access: Access) -> Self {
        self.service_prefix.add(name, access);
        self
    }

    setters! {
        with_mesh => value mesh: Access;
        with_operator => value operator: Access;
    }

    pub(crate) fn decide(&self, resource: Resource<'_>) -> Access {
        let (exact, prefixes, name) = match resource {
            Resource::Node(name) => (&self.node, &self.node_prefix, name),
            Resource::Service(name) => (&self.service, &self.service_prefix, name),
            Resource::AnyService => {
                let granted = self.service.0.values().chain(self.service_prefix.0.values());
                return granted.max().copied().unwrap_or_default();
            }
            Resource::Mesh => return self.mesh,
            Resource::Operator => return self.operator,
        };
        let name = folded(name);
        if let Some(access) = exact.0.get(&name) {
            return *access;
        }
        // Of the prefixes of one name, the longest sorts last.
        let longest = prefixes.0.iter().rev().find(|(prefix, _)| name.starts_with(*prefix));
        longest.map_or(Access::Deny, |(_, access)| *access)
    }
}

/// The SHA-256 hash of a token's secret. The secret itself is never kept, so make it long and random.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SecretHash(pub(crate) [u8; 32]);

impl SecretHash {
    /// Hashes a secret.
    pub fn of(secret: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(secret).into())
    }
}

impl fmt::Debug for SecretHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretHash(..)")
    }
}

/// Rules for whoever presents a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Token {
    /// A name for people, which is unique when case is ignored.
    pub name: String,
    /// `None` for the anonymous token.
    pub secret_hash: Option<SecretHash>,
    /// What the holder may do.
    pub rules: Rules,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
}

impl Token {
    /// The name of the token for those who present no secret.
    pub const ANONYMOUS: &str = "anonymous";

    /// A token for those who present `secret`.
    pub fn new(name: impl Into<String>, secret: &str, rules: Rules) -> Self {
        Self {
            name: name.into(),
            secret_hash: Some(SecretHash::of(secret)),
            ..Self::anonymous(rules)
        }
    }

    /// The token named `anonymous`, for those who present no secret.
    pub fn anonymous(rules: Rules) -> Self {
        let name = Self::ANONYMOUS.to_owned();
        Self { name, secret_hash: None, rules, create_index: 0, modify_index: 0 }
    }
}
