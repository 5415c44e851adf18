//! The kinds of entry, and what the structs of all kinds share.

use serde::de::Error;

use crate::model::InvalidRecord;
use crate::model::json::{FromJson, Input, Read, keywords};

keywords! {
    /// What a config entry configures.
    pub enum ConfigKind as "config entry kind" {
        /// Defaults for every proxy.
        ProxyDefaults = "proxy-defaults",
        /// Defaults for one service.
        ServiceDefaults = "service-defaults",
        /// Which instances answer for a service.
        ServiceResolver = "service-resolver",
        /// How a service's requests are shared out by weight.
        ServiceSplitter = "service-splitter",
        /// Where a service's requests go, by what they ask for.
        ServiceRouter = "service-router",
        /// Settings of the whole mesh.
        Mesh = "mesh",
        /// The listeners of an ingress gateway.
        IngressGateway = "ingress-gateway",
        /// Which services each peer may import.
        ExportedServices = "exported-services",
        /// Who may call a service.
        ServiceIntentions = "service-intentions",
    }
    unsupported [
        "terminating-gateway", "api-gateway", "bound-api-gateway", "http-route", "tcp-route",
        "inline-certificate", "file-system-certificate", "jwt-provider", "sameness-group",
        "control-plane-request-limit", "rate-limit",
    ]
}

impl ConfigKind {
    /// The kinds that make the nodes of a discovery chain.
    pub(crate) const ROUTING: [Self; 3] =
        [Self::ServiceRouter, Self::ServiceSplitter, Self::ServiceResolver];

    /// Whether secondary datacenters copy entries of this kind from the primary. Only
    /// `exported-services` stays local, since each datacenter has its own peers.
    pub const fn is_replicated(self) -> bool {
        !matches!(self, Self::ExportedServices)
    }
}

/// Checks an entry's `Kind` key, which may name no other kind than its `own`.
pub(super) fn expect_kind(own: ConfigKind, from: &mut dyn Input) -> Read<()> {
    match ConfigKind::read(from)? {
        kind if kind == own => Ok(()),
        kind => Err(Error::custom(format_args!("expected kind {own}, not {kind}"))),
    }
}

/// `record!` for a whole entry: it adds the fields and keys that every kind has.
macro_rules! entry {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident { $($fields:tt)* }
        $(new $arguments:tt;)?
        $(reads { $($reads:tt)* })?
    ) => {
        record! {
            $(#[$attribute])*
            pub struct $name (strict) {
                $($fields)*
                /// Free-form labels: at most 64, with keys to 128 bytes and values to 512.
                "Meta" meta: BTreeMap<String, String> => with_meta,
                /// The index of the write that created it. The catalog sets this.
                "CreateIndex" (always) create_index: u64,
                /// The index of the write that last changed it. The catalog sets this.
                "ModifyIndex" (always) modify_index: u64,
            }
            $(new $arguments;)?
            reads {
                "Kind": |from| {
                    use $crate::model::config::kind::{ConfigKind, expect_kind};
                    expect_kind(ConfigKind::$name, from)
                },
                "Namespace": $crate::model::config::checked::default_scope,
                "Partition": $crate::model::config::checked::default_scope,
                "Hash": $crate::model::config::checked::derived,
                $($($reads)*)?
            }
            writes {
                "Kind": |_| Some($crate::model::config::ConfigKind::$name),
            }
        }
    };
}
pub(super) use entry;
