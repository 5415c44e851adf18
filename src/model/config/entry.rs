//! The enum that holds an entry of any kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::rules::Rules;
use super::{
    ConfigKind, ExportedServices, IngressGateway, InvalidEntry, Mesh, ProxyDefaults,
    ServiceDefaults, ServiceIntentions, ServiceResolver, ServiceRouter, ServiceSplitter,
};
use crate::model::ConfigValue;
use crate::model::json::decode;

/// The struct of one kind of config entry. It cannot be implemented outside this crate.
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Entry: Sealed {
    /// Its kind.
    const KIND: ConfigKind;

    /// What `entry` holds, if it is of this kind.
    fn of(entry: &ConfigEntry) -> Option<&Arc<Self>>;
}

trait Sealed {}

/// Each name is both a struct and a variant of [`ConfigKind`].
macro_rules! kinds {
    ($($kind:ident,)*) => {
        /// A config entry of any kind. Cloning it is cheap.
        ///
        /// Its JSON is Consul's. Keys match in any case and in snake case, and an unknown one is
        /// an error. Numbers and booleans may be given as text, and a block as a list of one.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ConfigEntry {
            $(
                #[doc = concat!("See [`", stringify!($kind), "`].")]
                $kind(Arc<$kind>),
            )*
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
    ProxyDefaults,
    ServiceDefaults,
    ServiceResolver,
    ServiceSplitter,
    ServiceRouter,
    Mesh,
    IngressGateway,
    ExportedServices,
    ServiceIntentions,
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
