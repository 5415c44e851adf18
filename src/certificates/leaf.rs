//! A service's certificate, and the request for one.

use serde::{Deserialize, Serialize};

use crate::model::{Secret, Timestamp, setters};

/// Whom a certificate is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LeafRequest {
    /// The service's name.
    pub service: String,
    /// The datacenter that it runs in.
    pub datacenter: String,
    /// Host names that the certificate must also be valid for.
    pub dns_names: Vec<String>,
    /// Whether it is to bear the ID of the datacenter's mesh gateways,
    /// `spiffe://<trust domain>/gateway/mesh/dc/<datacenter>`, in place of the service's.
    pub is_mesh_gateway: bool,
}

impl LeafRequest {
    /// A request for the service's SPIFFE ID alone.
    pub fn new(service: impl Into<String>, datacenter: impl Into<String>) -> Self {
        let (service, datacenter) = (service.into(), datacenter.into());
        Self { service, datacenter, dns_names: Vec::new(), is_mesh_gateway: false }
    }

    setters! {
        with_dns_names => texts dns_names;
    }
}

/// A service's certificate with its key. Its JSON is Consul's `IssuedCert`, and holds the key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Leaf {
    /// The serial number, as bytes in hexadecimal with colons between them.
    pub serial_number: String,
    /// The certificate.
    #[serde(rename = "CertPEM")]
    pub cert_pem: String,
    /// Its private key.
    #[serde(rename = "PrivateKeyPEM")]
    pub private_key_pem: Secret,
    /// The service's name.
    pub service: String,
    /// The service's SPIFFE ID.
    #[serde(rename = "ServiceURI")]
    pub service_uri: String,
    /// When it becomes valid.
    pub valid_after: Timestamp,
    /// When it expires.
    pub valid_before: Timestamp,
}

impl Leaf {
    /// A certificate that is valid for the given time.
    pub fn new(
        cert_pem: impl Into<String>,
        private_key_pem: Secret,
        valid_after: Timestamp,
        valid_before: Timestamp,
    ) -> Self {
        Self {
            serial_number: String::new(),
            cert_pem: cert_pem.into(),
            private_key_pem,
            service: String::new(),
            service_uri: String::new(),
            valid_after,
            valid_before,
        }
    }

    setters! {
        with_serial_number => text serial_number;
        with_service => text service;
        with_service_uri => text service_uri;
    }
}
