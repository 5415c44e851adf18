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
//! This page has all that a service catalog needs. The modules add to it, and each can be
//! learned when it is wanted:
//!
//! | To | See |
//! |---|---|
//! | Narrow results by an expression | [`filter`] |
//! | Load registrations from a file | [`mod@file`] |
//! | Follow changes as events | [`stream`], [`ready_servers`] |
//! | Run health checks, and keep a node's records true | [`agent`] |
//! | Serve callers who may not see everything | [`acl`] |
//! | Run a service mesh | [`mesh`], [`config`], [`chain`], [`proxy`], [`certificates`] |
//! | Span clusters and datacenters | [`peering`], [`federation`] |
//! | Control time in tests | [`runtime`] |
//! | Keep rows of your own types, beside the catalog's or alone | [`tables`], [`store`] |
//!
//! The feature `ca` adds a built-in certificate authority, and needs a C compiler.

// What the docs show must keep working, so whatever is public is meant, nameable and able to grow.
#![warn(
    unnameable_types,
    unreachable_pub,
    clippy::exhaustive_enums,
    clippy::exhaustive_structs,
    clippy::missing_errors_doc,
    clippy::return_self_not_must_use
)]

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

// A variant for each page, so that a failure names its own file and line.
#[cfg(doctest)]
enum Manual {
    #[doc = include_str!("../docs/access.md")]
    Access,
    #[doc = include_str!("../docs/agents.md")]
    Agents,
    #[doc = include_str!("../docs/catalog.md")]
    Catalog,
    #[doc = include_str!("../docs/changes.md")]
    Changes,
    #[doc = include_str!("../docs/config.md")]
    Config,
    #[doc = include_str!("../docs/datacenters.md")]
    Datacenters,
    #[doc = include_str!("../docs/filters.md")]
    Filters,
    #[doc = include_str!("../docs/from-go-memdb.md")]
    FromGoMemdb,
    #[doc = include_str!("../docs/inspecting.md")]
    Inspecting,
    #[doc = include_str!("../docs/keys.md")]
    Keys,
    #[doc = include_str!("../docs/own-tables.md")]
    OwnTables,
    #[doc = include_str!("../docs/peering.md")]
    Peering,
    #[doc = include_str!("../docs/proxies.md")]
    Proxies,
    #[doc = include_str!("../docs/saving.md")]
    Saving,
    #[doc = include_str!("../docs/snapshots.md")]
    Snapshots,
    #[doc = include_str!("../docs/store.md")]
    Store,
    #[doc = include_str!("../docs/streams.md")]
    Streams,
    #[doc = include_str!("../docs/tokio.md")]
    Tokio,
    #[doc = include_str!("../docs/watches.md")]
    Watches,
}

pub mod acl;
pub mod agent;
mod catalog;
pub mod certificates;
pub mod chain;
pub mod config;
mod datacenters;
pub mod federation;
pub mod file;
pub mod filter;
pub mod mesh;
mod model;
pub mod peering;
pub mod proxy;
pub mod ready_servers;
pub mod runtime;
pub mod stream;
pub mod tables;

/// The store that the catalog is built on, for tables of your own.
pub use watchpost_store as store;
pub use watchpost_store::{Fired, Live, Signal, WatchSet};

pub use catalog::{
    Applied, Apply, ApplyError, Catalog, CatalogBuilder, CatalogSnapshot, CatalogTxn, CatalogView,
    Command, Edition, Indexed, NodeInfo, NodeServices, QueryResult, Selection, SharedQuery,
    SnapshotError, SystemMetadata, Wait,
};
pub use model::{
    BestAddress, Check, CheckDefinition, CheckStatus, Deregistration, InvalidRecord, Locality,
    Meta, Node, NodeId, Registration, Scope, Secret, Service, ServiceAddress, ServiceHealth,
    ServiceKind, ServiceNode, Tags, Timestamp, TxnOp, TxnResult, Verb, Weights,
};

/// For this workspace's server, tests and benchmarks, which pin the version. Any release may
/// change or remove what is here.
#[doc(hidden)]
pub mod unstable {
    pub use crate::catalog::{
        Allowance, Callee, Fate, KeptHealth, KeptList, KeptServices, Listed, ServicesMark,
    };
    pub use crate::catalog::{Browser, HealthRow, Traits};
    pub use crate::federation::convert::{Converted, convert};
    pub use crate::model::config::envoy::{EnvoyPiece, envoy_cipher_suite};
    pub use crate::model::{abridge, folded, is_blank, parse_duration};
    pub use crate::peering::import::Importer;
    pub use crate::proxy::merge::{CentralConfig, TooMuchToMerge};

    /// Why Envoy would reject a piece of a stored entry, if it would.
    pub fn envoy_objection(piece: EnvoyPiece<'_>) -> Option<String> {
        crate::filter::ENVOY.piece(piece).err()
    }
}
