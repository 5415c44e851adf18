//! What the catalog holds besides config entries, the requests that write it, and their rules.

mod check;
mod definition;
mod join;
mod meta;
mod node;
mod normalize;
mod peering;
mod request;
mod scope;
mod secret;
mod service;
mod sharing;
mod tags;
mod timestamp;
mod token;
mod trust;
mod txn;
mod validate;

#[cfg(test)]
mod tests;

pub use check::{Check, CheckDefinition, CheckStatus};
pub(crate) use definition::NO_SCRIPTS;
pub use definition::{AgentCheck, ServiceDefinition};
pub use join::{BestAddress, ServiceHealth, ServiceNode};
pub use meta::Meta;
pub use node::{Locality, Node, NodeId};
pub(crate) use peering::{Hold, PeeringSecrets};
pub use peering::{Peering, PeeringState};
pub use request::{Deregistration, Registration};
pub use scope::Scope;
pub(crate) use scope::clear_default;
pub use secret::Secret;
pub use service::{Connect, Service, ServiceAddress, Weights};
pub(crate) use sharing::Sharing;
pub use tags::Tags;
pub use timestamp::Timestamp;
pub use token::{Access, Resource, Rules, SecretHash, Token};
#[cfg(feature = "ca")]
pub(crate) use trust::NextRoot;
pub use trust::{Authority, CaRoot, CaRoots, TrustBundle};
pub use txn::{TxnOp, TxnResult, Verb};
