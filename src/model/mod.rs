//! The catalog's records and requests, their rules, and their JSON as Consul has it.

mod abridge;
mod check;
mod config;
mod duration;
pub(crate) mod entry;
mod error;
mod file;
mod host;
mod join;
mod json;
mod keyword;
mod node;
mod normalize;
mod peering;
mod port;
mod proxy;
mod proxy_options;
mod request;
mod scope;
mod secret;
mod service;
mod setters;
mod tags;
mod timestamp;
mod token;
mod trust;
mod txn;
mod validate;

#[cfg(test)]
mod tests;

pub use abridge::abridge;
pub use check::{Check, CheckDefinition, CheckStatus};
pub use config::{ConfigNumber, ConfigValue, is_blank};
pub use duration::parse_duration;
pub use error::InvalidRecord;
pub use file::{
    FileError, FileErrorKind, FileRecord, Registrations, read_legacy_intentions, read_registrations,
};
pub use join::{BestAddress, ServiceHealth, ServiceNode};
pub use node::{Locality, Node, NodeId};
pub(crate) use peering::{Hold, PeeringSecrets};
pub use peering::{Peering, PeeringState};
pub use proxy::{Connect, PeerMeta, Proxy, ProxyMode, Upstream, UpstreamType};
pub use proxy_options::{
    AccessLogs, EnvoyExtension, Expose, ExposePath, LogSink, MeshGateway, MeshGatewayMode,
    TransparentProxy,
};
pub use request::{Deregistration, Registration};
pub use scope::Scope;
pub use secret::Secret;
pub use service::{Service, ServiceAddress, ServiceKind, Weights};
pub use tags::Tags;
pub use timestamp::Timestamp;
pub use token::{Access, Resource, Rules, SecretHash, Token};
pub use trust::{Authority, CaRoot, CaRoots, TrustBundle};
pub use txn::{TxnOp, TxnResult, Verb};

pub(crate) use config::{overlay, setting};
pub(crate) use duration::GoDuration;
pub(crate) use error::clip;
pub(crate) use host::{is_host_and_port, is_host_name, is_label, parse_ip};
pub(crate) use scope::WILDCARD;
pub(crate) use setters::setters;
pub(crate) use validate::{MAX_META_KEY, MAX_META_PAIRS, MAX_META_VALUE};

/// Whether two names are equal when case is ignored.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || !(a.is_ascii() && b.is_ascii()) && fold(a).eq(fold(b))
}

/// Folds as the store's keys do. `str::to_lowercase` differs: it treats a final sigma apart.
pub(crate) fn fold(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

/// A name as a key: the same for all its spellings.
pub(crate) fn folded(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { fold(name).collect() }
}
