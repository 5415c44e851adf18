//! Declares a block of a config entry once: its struct, constructor, setters and JSON.

use std::time::Duration;

use crate::model::json::plain_value;

/// Fields are lines of `"Key" field: Type => setter,`. A default value is left out of the output,
/// unless `(always)` follows the key; `(nanos)` writes a duration as a number.
///
/// `reads` lists more keys, each with the type that checks it and perhaps the field that it sets.
/// `writes` lists output that is derived. A block decodes strictly unless it names another reader.
macro_rules! block {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {$(
            $(#[$field_attribute:meta])*
            $key:literal $(($output:ident))? $field:ident: $outer:ident $(<$($inner:ident),+>)?
            $(=> $setter:ident)?,
        )*}
        $(new($($argument:ident: $argument_type:ty),*);)?
        $(reads { $($extra:literal: $extra_type:ty $(=> $target:ident)?,)* })?
        $(writes { $($derived:literal: $derive:expr,)* })?
        $(decoded by $reader:path;)?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $outer $(<$($inner),+>)?,)*
        }

        impl $name {
            $($crate::model::config::block::block!(@new $($argument: $argument_type),*);)?
            $($crate::model::config::block::block!(
                @setter [$($setter)?] $field $outer $($($inner)+)?
            );)*
        }

        impl $crate::model::json::ReadFields for $name {
            fn read_field<'de, A: serde::de::MapAccess<'de>>(
                &mut self,
                key: &str,
                map: &mut A,
            ) -> Result<bool, A::Error> {
                use $crate::model::json::read_value;
                $($(if key.eq_ignore_ascii_case($extra) {
                    let _value: $extra_type = read_value($extra, map)?;
                    $(if !$crate::model::json::is_default(&_value) {
                        self.$target = _value.into();
                    })?
                    return Ok(true);
                })*)?
                $(if key.eq_ignore_ascii_case($key) {
                    self.$field = read_value($key, map)?;
                    return Ok(true);
                })*
                Ok(false)
            }
        }

        impl $crate::model::json::WriteFields for $name {
            fn write_fields<M>(&self, map: &mut M) -> Result<(), M::Error>
            where
                M: serde::ser::SerializeMap,
            {
                $($(
                    let derive: fn(&Self) -> _ = $derive;
                    if let Some(value) = derive(self) {
                        map.serialize_entry($derived, &value)?;
                    }
                )*)?
                $($crate::model::config::block::block!(@write map $key, &self.$field, $($output)?);)*
                Ok(())
            }
        }

        impl $crate::model::json::FromJson for $name {
            fn read<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::model::json::read_object(from)
            }
        }

        impl $crate::model::json::ToJson for $name {
            fn write<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                $crate::model::json::write_object(self, to)
            }
        }

        $crate::model::config::block::block!(@optional $name);

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                $crate::model::json::write_object(self, to)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::model::config::block::block!(@reader $($reader)?)(from)
            }
        }
    };

    // An empty block or a 0 can mean something, so `Some` of it is kept.
    (@optional $type:ty) => {
        impl $crate::model::json::FromJson for Option<$type> {
            fn read<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::model::json::FromJson::read(from).map(Some)
            }
        }

        impl $crate::model::json::ToJson for Option<$type> {
            fn write<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(self, to)
            }
        }
    };

    (@reader) => { $crate::model::config::decode::read_strictly };
    (@reader $reader:path) => { $reader };

    (@new) => {
        /// One with nothing set.
        pub fn new() -> Self {
            Self::default()
        }
    };
    (@new $($argument:ident: $type:ty),+) => {
        /// One with these fields set, and no other.
        #[allow(clippy::needless_update)]
        pub fn new($($argument: $type),+) -> Self {
            Self { $($argument: $argument.into(),)+ ..Self::default() }
        }
    };

    (@setter [] $($field_and_type:ident)+) => {};
    (@setter [$method:ident] $field:ident String) => {
        $crate::model::setters!($method => text $field;);
    };
    (@setter [$method:ident] $field:ident Vec String) => {
        $crate::model::setters!($method => texts $field;);
    };
    (@setter [$method:ident] $field:ident Vec $item:ident) => {
        $crate::model::setters!($method => push $field: $item;);
    };
    (@setter [$method:ident] $field:ident Option $type:ident) => {
        $crate::model::setters!($method => some $field: $type;);
    };
    (@setter [$method:ident] $field:ident BTreeMap String $value:ident) => {
        $crate::model::setters!($method => entry $field: $value;);
    };
    (@setter [$method:ident] $field:ident $type:ident) => {
        $crate::model::setters!($method => value $field: $type;);
    };

    (@write $map:ident $key:literal, $value:expr, always) => {
        $map.serialize_entry($key, &$crate::model::json::Out($value))?;
    };
    (@write $map:ident $key:literal, $value:expr, nanos) => {
        $crate::model::config::block::block!(
            @write $map $key, &$crate::model::config::block::nanos(*$value),
        );
    };
    (@write $map:ident $key:literal, $value:expr,) => {
        if !$crate::model::json::is_default($value) {
            $crate::model::config::block::block!(@write $map $key, $value, always);
        }
    };
}
pub(super) use block;

plain_value!(u8);
block!(@optional u32);

/// Go's clients read a few durations only as numbers. A valid entry's durations all fit.
pub(super) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
