//! Keys that Consul's clients send, whose values are checked and not kept.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::model::json::FromJson;
use crate::model::{ConfigValue, clip, is_blank};

/// Declares types that read a value and refuse it if the closure returns a complaint.
macro_rules! checked {
    ($($(#[$attribute:meta])* $name:ident = |$value:ident: $type:ty| $complaint:expr;)*) => {$(
        $(#[$attribute])*
        #[derive(Default)]
        pub(super) struct $name;

        impl FromJson for $name {
            fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let $value = <$type>::deserialize(from)?;
                let complaint: Option<String> = $complaint;
                complaint.map_or(Ok(Self), |complaint| Err(D::Error::custom(complaint)))
            }
        }
    )*};
}

pub(super) const DEFAULT_NAMESPACE: &str = "default";
pub(crate) const SOURCE_TYPE: &str = "consul";

checked! {
    /// Something that the server derives, and a client may send back.
    Derived = |_value: ConfigValue| None;

    /// A namespace or a partition.
    DefaultScope = |name: String| differs(&name, DEFAULT_NAMESPACE).then(|| {
        format!("{:?} is unsupported: only the default namespace and partition exist", clip(&name))
    });

    /// The type of an intention's source.
    SourceType = |name: String| differs(&name, SOURCE_TYPE).then(|| {
        format!("the source type must be {SOURCE_TYPE:?}, not {:?}", clip(&name))
    });

    /// A feature that is not implemented. Accepting it silently would hide that it does nothing.
    Unsupported = |value: ConfigValue| {
        (!is_blank(&value)).then(|| "this setting is unsupported, and must be empty".to_owned())
    };
}

fn differs(name: &str, only: &str) -> bool {
    !name.is_empty() && !name.eq_ignore_ascii_case(only)
}

/// A count of milliseconds, where a negative one means none.
#[derive(Default, PartialEq)]
pub(super) struct Millis(u32);

impl FromJson for Millis {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let millis = i64::deserialize(from)?.max(0);
        let too_long = |_| D::Error::custom(format_args!("the limit is {}", u32::MAX));
        millis.try_into().map(Self).map_err(too_long)
    }
}

impl From<Millis> for u32 {
    fn from(millis: Millis) -> Self {
        millis.0
    }
}
