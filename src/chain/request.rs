//! What to compile, and what the caller overrides.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::model::{MeshGatewayMode, setters};

/// Asks for a service's chain. An override that is empty, zero or unset is no override.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ChainRequest {
    /// The service that is called.
    pub service: String,
    /// The datacenter of every target for which no entry names another.
    pub datacenter: String,
    /// The mesh's trust domain, which ends each TLS server name.
    pub trust_domain: String,
    /// Overrides the protocol. Any but `http`, `http2` and `grpc` skips routers and splitters.
    pub protocol: String,
    /// Overrides every target's connect timeout.
    pub connect_timeout: Duration,
    /// Overrides the gateway mode of every target that is not external.
    pub mesh_gateway: MeshGatewayMode,
}

impl ChainRequest {
    /// A request with no overrides.
    pub fn new(
        service: impl Into<String>,
        datacenter: impl Into<String>,
        trust_domain: impl Into<String>,
    ) -> Self {
        Self {
            service: service.into(),
            datacenter: datacenter.into(),
            trust_domain: trust_domain.into(),
            protocol: String::new(),
            connect_timeout: Duration::ZERO,
            mesh_gateway: MeshGatewayMode::Unset,
        }
    }

    setters! {
        with_protocol => text protocol;
        with_connect_timeout => value connect_timeout: Duration;
        with_mesh_gateway => value mesh_gateway: MeshGatewayMode;
    }
}

/// The overrides that made a difference.
#[derive(Default, PartialEq)]
pub(super) struct Customization {
    pub protocol: String,
    pub connect_timeout: Duration,
    pub mesh_gateway: MeshGatewayMode,
}

impl Customization {
    /// Eight hex digits, or nothing if no override made a difference.
    pub(super) fn hash(&self) -> String {
        if *self == Self::default() {
            return String::new();
        }
        // Proxies name their clusters by this, so it must not vary between releases. The only
        // free text comes last, which keeps the parts apart.
        let nanos = self.connect_timeout.as_nanos();
        let digest = Sha256::digest(format!("{nanos}/{}/{}", self.mesh_gateway, self.protocol));
        digest[..4].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
