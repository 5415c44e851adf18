//! The parts of a [`Service`](crate::Service) that join it to the mesh.
//!
//! A sidecar is an instance with a [`Proxy`], whose [`Upstream`]s are the services that it calls.
//! An instance that needs no sidecar says so in its [`Connect`]. Settings for many proxies at once
//! are in [`config`](crate::config), and [`proxy`](crate::proxy) works out what each must do.
//!
//! ```
//! use watchpost::Service;
//! use watchpost::mesh::{Proxy, Upstream};
//!
//! let calls_db = Proxy::new("web").with_upstream(Upstream::new("db").with_local_bind_port(5432));
//! let sidecar = Service::connect_proxy("web-proxy", "web").with_port(21000).with_proxy(calls_db);
//! assert_eq!(sidecar.connect_name(), Some("web"));
//! ```

pub use crate::catalog::VirtualIp;
pub use crate::model::{
    AccessLogs, ConfigNumber, ConfigValue, Connect, EnvoyExtension, Expose, ExposePath, LogSink,
    MeshGateway, MeshGatewayMode, PeerMeta, Proxy, ProxyMode, TransparentProxy, Upstream,
    UpstreamType,
};
