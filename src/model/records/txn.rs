//! The operations and results of a catalog transaction.

use std::sync::Arc;

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

use super::request::SentService;
use super::{Check, Node, Service};
use crate::model::InvalidRecord;
use crate::model::json::{FromJson, Input, Read, keywords, read_object, record};

keywords! {
    /// What an operation does with its record.
    pub enum Verb as "verb" {
        /// Reads it, and fails if there is none.
        Get = "get",
        /// Writes it.
        Set = "set",
        /// Writes it if the stored modify index is the record's own `modify_index`, 0 standing for
        /// no record.
        Cas = "cas",
        /// Removes it.
        Delete = "delete",
        /// Removes it if the stored modify index is the record's own `modify_index`.
        DeleteCas = "delete-cas",
        /// As `DeleteCas`, but fails if an instance or a check would go with it, or if it is an
        /// agent's.
        Prune = "prune",
        /// Fails where `Get` would find a record.
        CheckNotExists = "check-not-exists",
    }
}

impl Verb {
    pub(crate) fn only_reads(self) -> bool {
        matches!(self, Self::Get | Self::CheckNotExists)
    }
}

/// One step of a transaction. Its JSON is an element of the body of `PUT /v1/txn`.
///
/// ```
/// use watchpost::{Service, TxnOp, Verb};
///
/// let json = r#"{"Service": {"Verb": "set", "Node": "host-1", "Service": {"Service": "web"}}}"#;
/// let op = TxnOp::service(Verb::Set, "host-1", Service::new("web"));
/// assert_eq!(serde_json::from_str::<TxnOp>(json)?, op);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all_fields = "PascalCase")]
#[non_exhaustive]
pub enum TxnOp {
    /// An operation on a node.
    #[non_exhaustive]
    Node {
        /// What to do.
        verb: Verb,
        /// The node.
        node: Node,
    },
    /// An operation on an instance.
    #[non_exhaustive]
    Service {
        /// What to do.
        verb: Verb,
        /// The name of the instance's node.
        node: String,
        /// The instance.
        service: Service,
    },
    /// An operation on a check.
    #[non_exhaustive]
    Check {
        /// What to do.
        verb: Verb,
        /// The check, which names its node.
        check: Check,
    },
}

impl TxnOp {
    /// An operation on a node.
    pub fn node(verb: Verb, node: Node) -> Self {
        Self::Node { verb, node }
    }

    /// An operation on an instance of the named node.
    pub fn service(verb: Verb, node: impl Into<String>, service: Service) -> Self {
        Self::Service { verb, node: node.into(), service }
    }

    /// An operation on a check, which must [name its node](Check::with_node).
    pub fn check(verb: Verb, check: Check) -> Self {
        Self::Check { verb, check }
    }

    pub(crate) fn verb(&self) -> Verb {
        let (Self::Node { verb, .. } | Self::Service { verb, .. } | Self::Check { verb, .. }) =
            self;
        *verb
    }
}

/// A record that a transaction read or wrote. Its JSON is an element of `Results` in the answer
/// to `PUT /v1/txn`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum TxnResult {
    /// A node.
    Node(Arc<Node>),
    /// An instance.
    Service(Arc<Service>),
    /// A check.
    Check(Arc<Check>),
}

impl FromJson for Option<Verb> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        Verb::read(from).map(Some)
    }
}

/// Go clients send every choice, with null for those that they do not mean.
#[derive(Default)]
struct SentOp {
    node: Option<NodeOp>,
    service: Option<ServiceOp>,
    check: Option<CheckOp>,
    kv: Option<IgnoredAny>,
    session: Option<IgnoredAny>,
}

record! {
    impl ReadFields for SentOp {
        "Node" node,
        "Service" service,
        "Check" check,
        "KV" kv,
        "Session" session,
    }
}

#[derive(Default)]
struct NodeOp {
    verb: Option<Verb>,
    node: Node,
}

record! {
    impl ReadFields for NodeOp {
        "Verb" verb,
        "Node" node,
    }
}

#[derive(Default)]
struct ServiceOp {
    verb: Option<Verb>,
    node: String,
    service: SentService,
}

record! {
    impl ReadFields for ServiceOp {
        "Verb" verb,
        "Node" node,
        "Service" service,
    }
}

#[derive(Default)]
struct CheckOp {
    verb: Option<Verb>,
    check: Check,
}

record! {
    impl ReadFields for CheckOp {
        "Verb" verb,
        "Check" check,
    }
}

#[derive(Default)]
struct SentResult {
    node: Option<Node>,
    service: Option<Service>,
    check: Option<Check>,
}

record! {
    impl ReadFields for SentResult {
        "Node" node,
        "Service" service,
        "Check" check,
    }
}

const ONE_OF: &str = "exactly one of Node, Service and Check must be set";

impl<'de> Deserialize<'de> for TxnOp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let sent: SentOp = read_object(from)?;
        if sent.kv.is_some() || sent.session.is_some() {
            let name = if sent.kv.is_some() { "KV" } else { "Session" };
            return Err(D::Error::custom(format_args!(
                "{name} operations are not supported, only Node, Service and Check"
            )));
        }
        let verb = |verb: Option<Verb>| verb.ok_or_else(|| D::Error::missing_field("Verb"));
        match (sent.node, sent.service, sent.check) {
            (Some(op), None, None) => Ok(Self::Node { verb: verb(op.verb)?, node: op.node }),
            (None, Some(op), None) => {
                Ok(Self::Service { verb: verb(op.verb)?, node: op.node, service: op.service.0 })
            }
            (None, None, Some(op)) => Ok(Self::Check { verb: verb(op.verb)?, check: op.check }),
            _ => Err(D::Error::custom(ONE_OF)),
        }
    }
}

impl<'de> Deserialize<'de> for TxnResult {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let sent: SentResult = read_object(from)?;
        match (sent.node, sent.service, sent.check) {
            (Some(node), None, None) => Ok(Self::Node(node.into())),
            (None, Some(service), None) => Ok(Self::Service(service.into())),
            (None, None, Some(check)) => Ok(Self::Check(check.into())),
            _ => Err(D::Error::custom(ONE_OF)),
        }
    }
}
