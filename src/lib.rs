//! An embeddable service catalog whose readers wake when, and only when, what they read changes.
//!
//! A [`Catalog`] holds [`Node`]s, [`Service`] instances and [`Check`]s, with Consul's rules and
//! JSON. You write by applying [`Command`]s, and read through a [`CatalogView`]. A view made by
//! [`CatalogSnapshot::watching`] records its reads in a [`WatchSet`], which you can then wait on.
//!
//! ```
//! use watchpost::{Catalog, Node, Registration, Service, WatchSet};
//!
//! let catalog = Catalog::new();
//! let watch = WatchSet::new();
//! assert!(catalog.read().watching(&watch).health("web").value.is_empty());
//!
//! let host = Registration::new(Node::new("host-1", "10.0.0.1"));
//! catalog.apply(host.clone().with_service(Service::new("db")))?;
//! assert!(watch.fired().is_none());
//!
//! catalog.apply(host.with_service(Service::new("web").with_port(80)))?;
//! watch.wait();
//! let web = catalog.read().view().health("web").value;
//! assert_eq!(web[0].best_address(false).to_string(), "10.0.0.1:80");
//! # Ok::<(), watchpost::ApplyError>(())
//! ```
//!
//! For rows of your own types, use the [`store`] underneath.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/config.md")]
#[doc = include_str!("../docs/proxies.md")]
struct Manual;

mod acl;
mod catalog;
mod certificates;
pub mod chain;
pub mod config;
mod datacenters;
pub mod federation;
mod filter;
mod model;
pub mod peering;
pub mod proxy;
mod ready_servers;
mod runtime;
mod stream;

/// The store that the catalog is built on, for tables of your own.
pub use watchpost_store as store;
pub use watchpost_store::{Fired, Live, Signal, WatchSet};

pub use acl::{AclError, Authorizer, Permissions, Readable, TokenFileError, read_tokens};
pub use catalog::{
    Applied, Apply, ApplyError, Catalog, CatalogSnapshot, CatalogView, Command, Decision, Indexed,
    IngressBinding, IntentionCheck, IntentionFormat, IntentionOp, NodeInfo, NodeServices,
    QueryResult, Selection, SharedQuery, SnapshotError, SystemMetadata, VirtualIp, Wait,
};
#[cfg(feature = "ca")]
pub use certificates::BuiltinCa;
pub use certificates::{Certificates, Leaf, LeafRequest};
pub use datacenters::{Datacenters, LinkedCatalogs, Replica};
pub use filter::{Filter, FilterError, FilterErrorKind, Filterable, check_filter_syntax};
pub use model::{
    Access, AccessLogs, Authority, BestAddress, CaRoot, CaRoots, Check, CheckDefinition,
    CheckStatus, ConfigNumber, ConfigValue, Connect, Deregistration, EnvoyExtension, Expose,
    ExposePath, FileError, FileErrorKind, FileRecord, InvalidRecord, Locality, LogSink,
    MeshGateway, MeshGatewayMode, Node, NodeId, PeerMeta, Proxy, ProxyMode, Registration,
    Registrations, Resource, Rules, Scope, Secret, SecretHash, Service, ServiceAddress,
    ServiceHealth, ServiceKind, ServiceNode, Timestamp, Token, TransparentProxy, TrustBundle,
    TxnOp, TxnResult, Upstream, UpstreamType, Verb, Weights, parse_duration, read_registrations,
};
pub use ready_servers::{
    HealthRule, MemberStatus, RaftProgress, RaftRole, ReadyServer, ReadyServerList, ReadyServers,
    ServerState,
};
pub use runtime::{BoxFuture, Clock, ManualClock, SourceError, Timer, Updates};
pub use stream::{
    Event, HealthEvent, HealthOp, Payload, Publisher, ServiceSubject, StreamError, Subscribe,
    Subscription, Topic, TopicError, TopicOptions,
};
