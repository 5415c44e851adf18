//! Config entries and intentions: their records, their JSON, and the rules that each meets alone.

mod checked;
mod defaults;
mod entry;
pub(crate) mod envoy;
mod error;
mod ingress;
mod intention;
mod intentions;
mod kind;
mod legacy_table;
mod mesh;
mod resolver;
mod router;
mod rules;
mod splitter;

#[cfg(test)]
mod tests;

pub use defaults::{
    ConnectionBalance, ExternalDestination, MutualTlsMode, PassiveHealthCheck, ProxyDefaults,
    ServiceDefaults, UpstreamConfig, UpstreamConfiguration, UpstreamLimits,
};
pub use entry::{ConfigEntry, Entry};
pub use error::{EntryFault, InvalidEntry};
pub use ingress::{
    GatewayTls, IngressDefaults, IngressGateway, IngressListener, IngressService,
    IngressServiceTls, SecretSource,
};
pub use intention::Intention;
pub use intentions::{
    HttpPermission, IntentionAction, IntentionPermission, IntentionSource, ServiceIntentions,
};
pub use kind::ConfigKind;
pub use mesh::{
    Consumer, ExportedService, ExportedServices, Mesh, MeshHttp, MeshPeering, MeshTls,
    MeshTransparentProxy, TlsParameters, TlsVersion,
};
pub use resolver::{
    BalancerPolicy, CookieConfig, Failover, FailoverTarget, HashField, HashPolicy,
    LeastRequestConfig, LoadBalancer, Redirect, RingHashConfig, ServiceResolver, Subset,
};
pub use router::{
    HeaderMatch, HeaderModifiers, HttpMatch, QueryMatch, Route, RouteDestination, RouteMatch,
    ServiceRouter,
};
pub use splitter::{ServiceSplitter, Split, Weight};

pub(crate) use checked::SOURCE_TYPE;

/// Whether a lower-cased protocol has requests that can be routed and split.
pub(crate) fn is_http_like(protocol: &str) -> bool {
    matches!(protocol, "http" | "http2" | "grpc")
}
