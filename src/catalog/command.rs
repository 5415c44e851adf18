//! Writes as plain data.

use serde::{Deserialize, Serialize};

use super::Edition;
use super::agents::AgentChanges;
use super::intentions::{FederationChange, FederationOp, IntentionOp};
use super::peering::{PeeringChange, PeeringOp};
use crate::model::config::{ConfigEntry, ConfigKind, Entry, Intention};
use crate::model::{
    Authority, Deregistration, Node, Registration, Scope, Token, TrustBundle, TxnOp, Verb,
};

/// One write to the catalog, applied in one transaction.
///
/// Applying reads no clock and no random source, so commands can be logged, sent and replayed.
/// A [`Registration`], a [`Deregistration`], a [`Token`], a `Vec<TxnOp>`, a config entry and an
/// [`IntentionOp`] each convert into one. The variants with named fields have constructors, such as
/// [`delete_token`](Self::delete_token).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
#[non_exhaustive]
pub enum Command {
    /// Writes a local node, then its instance, then its checks. Each replaces the stored record
    /// whole, and records that are not mentioned stay.
    Register(Box<Registration>),
    /// As `Register`, for records that come from a peer. The node must name the peer, and the
    /// rules on addresses, kinds and upstreams are left to it.
    Import(Box<Registration>),
    /// Removes an instance, a check or a node, with all that belongs to it. Removing what is
    /// absent succeeds.
    Deregister(Deregistration),
    /// Runs operations in order. If one fails, none has happened.
    Txn(Vec<TxnOp>),
    /// Writes one entry of the system metadata.
    #[non_exhaustive]
    SetSystemMetadata {
        /// The entry's name, which may not be empty.
        key: String,
        /// Its value.
        value: String,
    },
    /// Removes one entry of the system metadata.
    #[non_exhaustive]
    DeleteSystemMetadata {
        /// The entry's name.
        key: String,
    },
    /// Writes a token. From the first one on, callers have only what their tokens allow.
    SetToken(Box<Token>),
    /// As `SetToken`, but refused if a token has its name.
    CreateToken(Box<Token>),
    /// Removes a token. Once the last is gone, everything is allowed again.
    #[non_exhaustive]
    DeleteToken {
        /// The token's name.
        name: String,
    },
    /// Makes these the only tokens.
    ReplaceTokens(Vec<Token>),
    /// Writes the record of the built-in certificate authority, if the stored one still has its
    /// modify index.
    SetAuthority(Box<Authority>),
    /// Writes the roots of a peer.
    SetTrustBundle(Box<TrustBundle>),
    /// Removes the roots of a peer.
    #[non_exhaustive]
    DeleteTrustBundle {
        /// Our name for the peer.
        peer: String,
    },
    /// Writes a config entry, replacing the one of its kind and name. It is refused if it would
    /// break a discovery chain, or what an ingress gateway, an intention or an export needs of one.
    #[non_exhaustive]
    SetConfig {
        /// The entry.
        entry: ConfigEntry,
        /// The modify index that the stored entry must have, or 0 if there must be none.
        cas: Option<u64>,
    },
    /// Removes a config entry, unless the others need it. Removing what is absent succeeds.
    #[non_exhaustive]
    DeleteConfig {
        /// The entry's kind.
        kind: ConfigKind,
        /// Its name.
        name: String,
        /// If set, the entry must exist and have this modify index.
        cas: Option<u64>,
    },
    /// Edits one intention.
    Intention(Box<IntentionOp>),
    /// Changes a peering, or what is imported through it.
    Peering(Box<PeeringChange>),
    /// Edits the legacy table of intentions, and puts the catalog in the legacy format. It is
    /// refused once intentions are config entries.
    #[non_exhaustive]
    LegacyIntentions {
        /// The IDs of rows to remove first. An unknown one is passed over.
        delete: Vec<String>,
        /// Rows to write, by ID. One that is stored already keeps its time of creation.
        put: Vec<Intention>,
    },
    /// A step of the migration of intentions, or of replication from the primary datacenter.
    Federation(Box<FederationChange>),
    /// What a node's agent has found there.
    Agent(Box<AgentChanges>),
}

impl Command {
    /// The earliest edition that can carry this command.
    pub fn edition(&self) -> Edition {
        let has_new_verb = |it: &TxnOp| matches!(it.verb(), Verb::Prune | Verb::CheckNotExists);
        match self {
            Self::CreateToken(_) | Self::Agent(_) => Edition::V2,
            Self::Txn(operations) if operations.iter().any(has_new_verb) => Edition::V2,
            Self::SetAuthority(authority) if authority.next.is_some() => Edition::V2,
            Self::Peering(change) if change.is_new() => Edition::V2,
            // Named one by one, so that a new command cannot pass for an old one.
            Self::Register(_)
            | Self::Import(_)
            | Self::Deregister(_)
            | Self::Txn(_)
            | Self::SetSystemMetadata { .. }
            | Self::DeleteSystemMetadata { .. }
            | Self::SetToken(_)
            | Self::DeleteToken { .. }
            | Self::ReplaceTokens(_)
            | Self::SetAuthority(_)
            | Self::SetTrustBundle(_)
            | Self::DeleteTrustBundle { .. }
            | Self::SetConfig { .. }
            | Self::DeleteConfig { .. }
            | Self::Intention(_)
            | Self::Peering(_)
            | Self::LegacyIntentions { .. }
            | Self::Federation(_) => Edition::V1,
        }
    }

    /// An [`Import`](Self::Import).
    pub fn import(registration: Registration) -> Self {
        Self::Import(Box::new(registration))
    }

    /// A [`SetSystemMetadata`](Self::SetSystemMetadata).
    pub fn set_system_metadata(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self::SetSystemMetadata { key: key.into(), value: value.into() }
    }

    /// A [`DeleteSystemMetadata`](Self::DeleteSystemMetadata).
    pub fn delete_system_metadata(key: impl Into<String>) -> Self {
        Self::DeleteSystemMetadata { key: key.into() }
    }

    /// A [`DeleteToken`](Self::DeleteToken).
    pub fn delete_token(name: impl Into<String>) -> Self {
        Self::DeleteToken { name: name.into() }
    }

    /// A [`DeleteTrustBundle`](Self::DeleteTrustBundle).
    pub fn delete_trust_bundle(peer: impl Into<String>) -> Self {
        Self::DeleteTrustBundle { peer: peer.into() }
    }

    /// A [`SetConfig`](Self::SetConfig). With no `cas` to give, apply the entry itself.
    pub fn set_config(entry: impl Into<ConfigEntry>, cas: Option<u64>) -> Self {
        Self::SetConfig { entry: entry.into(), cas }
    }

    /// A [`DeleteConfig`](Self::DeleteConfig).
    pub fn delete_config(kind: ConfigKind, name: impl Into<String>, cas: Option<u64>) -> Self {
        Self::DeleteConfig { kind, name: name.into(), cas }
    }

    /// A [`LegacyIntentions`](Self::LegacyIntentions).
    pub fn edit_legacy_intentions(delete: Vec<String>, put: Vec<Intention>) -> Self {
        Self::LegacyIntentions { delete, put }
    }

    /// A [`LegacyIntentions`](Self::LegacyIntentions) that only writes rows.
    pub fn legacy_intentions(rows: Vec<Intention>) -> Self {
        Self::edit_legacy_intentions(Vec::new(), rows)
    }

    /// Puts the local nodes, instances and checks that the command names in the partition and
    /// namespace of `scope`, unless they name their own.
    ///
    /// ```
    /// use watchpost::{Catalog, Command, Node, Registration, Scope, Service};
    ///
    /// let (catalog, billing) = (Catalog::new(), Scope::local().with_namespace("billing"));
    /// let web = Registration::new(Node::new("ash", "10.0.0.1")).with_service(Service::new("web"));
    /// catalog.apply(Command::from(web).with_default_scope(&billing))?;
    /// assert_eq!(catalog.read().view().in_scope(&billing).health("web").value.len(), 1);
    /// # Ok::<(), watchpost::ApplyError>(())
    /// ```
    #[must_use]
    pub fn with_default_scope(mut self, scope: &Scope) -> Self {
        match &mut self {
            Self::Register(request) => request.fill_scope(scope),
            Self::Deregister(request) => scope.fill(&mut request.partition, &mut request.namespace),
            Self::Txn(operations) => operations.iter_mut().for_each(|it| it.fill_scope(scope)),
            _ => {}
        }
        self
    }

    /// Puts the local nodes that the command writes in `datacenter`, unless they name one.
    #[must_use]
    pub fn with_default_datacenter(mut self, datacenter: &str) -> Self {
        let fill = |node: &mut Node| {
            if node.datacenter.is_empty() {
                datacenter.clone_into(&mut node.datacenter);
            }
        };
        match &mut self {
            Self::Register(request) => fill(&mut request.node),
            Self::Agent(changes) => fill(&mut changes.node),
            Self::Txn(operations) => {
                for operation in operations {
                    if let TxnOp::Node { node, .. } = operation {
                        fill(node);
                    }
                }
            }
            _ => {}
        }
        self
    }
}

impl From<Registration> for Command {
    fn from(registration: Registration) -> Self {
        Self::Register(Box::new(registration))
    }
}

impl From<Deregistration> for Command {
    fn from(deregistration: Deregistration) -> Self {
        Self::Deregister(deregistration)
    }
}

impl From<Token> for Command {
    fn from(token: Token) -> Self {
        Self::SetToken(Box::new(token))
    }
}

impl From<TrustBundle> for Command {
    fn from(bundle: TrustBundle) -> Self {
        Self::SetTrustBundle(Box::new(bundle))
    }
}

impl From<ConfigEntry> for Command {
    fn from(entry: ConfigEntry) -> Self {
        Self::set_config(entry, None)
    }
}

impl<T: Entry + Into<ConfigEntry>> From<T> for Command {
    fn from(entry: T) -> Self {
        Self::set_config(entry, None)
    }
}

impl From<IntentionOp> for Command {
    fn from(operation: IntentionOp) -> Self {
        Self::Intention(Box::new(operation))
    }
}

impl From<Vec<TxnOp>> for Command {
    fn from(operations: Vec<TxnOp>) -> Self {
        Self::Txn(operations)
    }
}

impl From<AgentChanges> for Command {
    fn from(changes: AgentChanges) -> Self {
        Self::Agent(Box::new(changes))
    }
}

impl From<PeeringOp> for Command {
    fn from(operation: PeeringOp) -> Self {
        Self::Peering(Box::new(PeeringChange(operation)))
    }
}

impl From<FederationOp> for Command {
    fn from(operation: FederationOp) -> Self {
        Self::Federation(Box::new(FederationChange(operation)))
    }
}
