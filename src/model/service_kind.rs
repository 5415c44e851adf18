//! The roles of instances. Errors name them, so they come before the records.

use super::json::keywords;

keywords! {
    /// An instance's role in the mesh.
    #[derive(Default)]
    pub enum ServiceKind as "service kind" {
        /// An ordinary service, spelled as the empty string.
        #[default]
        Typical = "" | "typical",
        /// A sidecar proxy for another service.
        ConnectProxy = "connect-proxy",
        /// Carries mesh traffic between datacenters, partitions and peers.
        MeshGateway = "mesh-gateway",
        /// Carries mesh traffic to services outside the mesh.
        TerminatingGateway = "terminating-gateway",
        /// Lets outside traffic into the mesh.
        IngressGateway = "ingress-gateway",
        /// Lets outside traffic into the mesh, by routes.
        ApiGateway = "api-gateway",
    }
}

impl ServiceKind {
    /// Whether this is a connect proxy or a gateway.
    pub const fn is_proxy(self) -> bool {
        !matches!(self, Self::Typical)
    }

    /// Whether this is any of the gateways.
    pub const fn is_gateway(self) -> bool {
        !matches!(self, Self::Typical | Self::ConnectProxy)
    }
}
