//! The kinds of entry, and the enum that holds any one of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::rules::Rules;
use super::{
    ExportedServices, IngressGateway, InvalidEntry, Mesh, ProxyDefaults, ServiceDefaults,
    ServiceIntentions, ServiceResolver, ServiceRouter, ServiceSplitter,
};
use crate::model::ConfigValue;
use crate::model::json::{FromJson, Input, Read, decode, keywords};

/// The struct of one kind of config entry. It cannot be implemented outside this crate.
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Entry: Sealed {
    /// Its kind.
    const KIND: ConfigKind;

    /// What `entry` holds, if it is of this kind.
    fn of(entry: &ConfigEntry) -> Option<&Arc<Self>>;
}

trait Sealed {}

macro_rules! kinds {
    ($($(#[$attribute:meta])* $kind:ident = $text:literal,)*) => {
        keywords! {
            /// What a config entry configures.
            pub enum ConfigKind as "config entry kind" {
                $($(#[$attribute])* $kind = $text,)*
            }
            unsupported [
                "terminating-gateway", "api-gateway", "bound-api-gateway", "http-route", "tcp-route",
                "inline-certificate", "file-system-certificate", "jwt-provider", "sameness-group",
                "control-plane-request-limit", "rate-limit",
            ]
        }

        /// A config entry of any kind. Cloning it is cheap.
        ///
        /// Its JSON is Consul's. Keys match in any case and in snake case, and an unknown one is
        /// an error. Numbers and booleans may be given as text, and a block as a list of one.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ConfigEntry {
            $($(#[$attribute])* $kind(Arc<$kind>),)*
        }

        impl ConfigEntry {
            /// Its kind.
            pub fn kind(&self) -> ConfigKind {
                match self {
                    $(Self::$kind(_) => ConfigKind::$kind,)*
                }
            }

            /// Its name, which is unique within its kind, ignoring case.
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$kind(entry) => entry.name(),)*
                }
            }

            /// Its free-form labels.
            pub fn meta(&self) -> &BTreeMap<String, String> {
                match self {
                    $(Self::$kind(entry) => &entry.meta,)*
                }
            }

            /// The index of the write that created it.
            pub fn create_index(&self) -> u64 {
                match self {
                    $(Self::$kind(entry) => entry.create_index,)*
                }
            }

            /// The index of the write that last changed it.
            pub fn modify_index(&self) -> u64 {
                match self {
                    $(Self::$kind(entry) => entry.modify_index,)*
                }
            }

            pub(crate) fn set_indexes(&mut self, indexes: (u64, u64)) {
                match self {
                    $(Self::$kind(entry) => {
                        let entry = Arc::make_mut(entry);
                        (entry.create_index, entry.modify_index) = indexes;
                    })*
                }
            }

            pub(crate) fn normalize(&mut self) {
                match self {
                    $(Self::$kind(entry) => Rules::normalize(Arc::make_mut(entry)),)*
                }
            }

            /// Checks a normalised entry alone, whatever the catalog holds.
            pub(crate) fn validate(&self) -> Result<(), InvalidEntry> {
                let verdict = super::rules::meta("Meta", self.meta()).and_then(|()| match self {
                    $(Self::$kind(entry) => entry.check(),)*
                });
                verdict.map_err(|fault| fault.of(self.kind(), self.name()))
            }

            fn decode(kind: ConfigKind, tree: &ConfigValue) -> Result<Self, String> {
                match kind {
                    $(ConfigKind::$kind => decode(tree).map(Self::$kind),)*
                }
            }
        }

        impl Serialize for ConfigEntry {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                match self {
                    $(Self::$kind(entry) => entry.serialize(to),)*
                }
            }
        }

        $(
            impl Sealed for $kind {}

            impl Entry for $kind {
                const KIND: ConfigKind = ConfigKind::$kind;

                fn of(entry: &ConfigEntry) -> Option<&Arc<Self>> {
                    match entry {
                        ConfigEntry::$kind(entry) => Some(entry),
                        _ => None,
                    }
                }
            }

            impl From<$kind> for ConfigEntry {
                fn from(entry: $kind) -> Self {
                    Self::$kind(Arc::new(entry))
                }
            }
        )*
    };
}

kinds! {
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

impl<'de> Deserialize<'de> for ConfigEntry {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let tree = ConfigValue::deserialize(from)?;
        let ConfigValue::Map(pairs) = &tree else {
            return Err(D::Error::custom("a config entry must be an object that names its kind"));
        };
        let kind = pairs.iter().find(|(key, _)| key.eq_ignore_ascii_case("Kind"));
        let kind = kind.and_then(|(_, kind)| kind.as_str()).ok_or_else(|| {
            D::Error::custom("Kind is missing or not text: a config entry must name its kind")
        })?;
        Self::decode(kind.parse().map_err(D::Error::custom)?, &tree).map_err(D::Error::custom)
    }
}

/// Checks the `Kind` key of a `T`, which may name no other kind.
pub(super) fn kind_of<T: Entry>(from: &mut dyn Input) -> Read<()> {
    match ConfigKind::read(from)? {
        kind if kind == T::KIND => Ok(()),
        kind => Err(Error::custom(format_args!("expected kind {}, not {kind}", T::KIND))),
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
                "Kind": $crate::model::config::kind::kind_of::<$name>,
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
