//! Live configuration for sidecar proxies, ingress gateways and mesh gateways.
//!
//! Ask a [`ConfigSource`] for a proxy by node, service ID and token. The [`ProxyWatch`] that you
//! get yields a [`ProxySnapshot`] of all that the proxy needs, and another whenever that changes.
//!
//! ```
//! # #[cfg(feature = "ca")] {
//! use std::sync::Arc;
//! use watchpost::certificates::BuiltinCa;
//! use watchpost::mesh::{Proxy, Upstream};
//! use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, SourceOptions};
//! use watchpost::{Catalog, Node, Registration, Service};
//!
//! let catalog = Catalog::new();
//! let options = ManagerOptions::new("dc1", Arc::new(BuiltinCa::new(&catalog)));
//! let source = ConfigSource::new(&Manager::new(&catalog, options), SourceOptions::new());
//!
//! let host = Registration::new(Node::new("host-1", "10.0.0.1"));
//! let calls_db = Proxy::new("web").with_upstream(Upstream::new("db").with_local_bind_port(5432));
//! let web = Service::connect_proxy("web-proxy", "web").with_port(21000).with_proxy(calls_db);
//! catalog.apply(host.clone().with_service(web))?;
//!
//! let mut watch = source.watch("host-1", "web-proxy", None)?;
//! assert!(watch.recv()?.upstreams[0].serving().is_empty());
//!
//! catalog.apply(host.with_service(Service::connect_proxy("db-proxy", "db").with_port(21001)))?;
//! assert_eq!(watch.recv()?.upstreams[0].serving().len(), 1);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod build;
mod ending;
mod error;
mod id;
mod inputs;
mod limiter;
mod local;
mod managed;
mod manager;
pub(crate) mod merge;
mod options;
mod published;
mod registration;
mod snapshot;
mod source;
mod watch;

pub use self::error::{Fault, ProxyError};
pub use self::id::{ProxyId, UpstreamId};
pub use self::local::{LocalProxies, LocalSource};
pub use self::manager::{Manager, ManagerStats};
pub use self::options::ManagerOptions;
pub use self::snapshot::{
    Endpoints, ExposedCheck, GatewayRoutes, GatewayService, Ingress, ProxySnapshot, TargetState,
    UpstreamState,
};
pub use self::source::{ConfigSource, SourceOptions};
pub use self::watch::ProxyWatch;
