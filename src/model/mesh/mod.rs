//! The parts of an instance that join it to the mesh.

mod options;
mod proxy;
mod settings;

pub use options::{
    AccessLogs, EnvoyExtension, Expose, ExposePath, LogSink, MeshGateway, MeshGatewayMode,
    TransparentProxy,
};
pub use proxy::{PeerMeta, Proxy, ProxyMode, Upstream, UpstreamType};
pub(crate) use settings::{is_too_deep, overlay, setting};
