//! An embeddable service catalog.

#[allow(dead_code)]
mod model;

pub use model::{
    AccessLogs, BestAddress, Check, CheckDefinition, CheckStatus, ConfigNumber, ConfigValue,
    Connect, Deregistration, EnvoyExtension, Expose, ExposePath, FileError, FileErrorKind,
    FileRecord, InvalidRecord, Locality, LogSink, MeshGateway, MeshGatewayMode, Node, NodeId,
    PeerMeta, Proxy, ProxyMode, Registration, Registrations, Scope, Service, ServiceAddress,
    ServiceHealth, ServiceKind, ServiceNode, TransparentProxy, TxnOp, TxnResult, Upstream,
    UpstreamType, Verb, Weights, read_registrations,
};
