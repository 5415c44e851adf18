//! Consul's JSON habits, in one place: keys match in any case, null means the default, and
//! unknown fields are skipped. Each record gives a table of its fields to [`json_object!`].

mod duration;
mod keyword;
mod port;
mod value;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::abridge::{abridge, abridge_error};

pub(crate) use duration::GoDuration;
pub use duration::parse_duration;
pub(super) use keyword::keywords;
pub use value::{ConfigNumber, ConfigValue, is_blank};

/// A field's value, for reading. Unlike serde's trait, this can be given to standard types.
pub(super) trait FromJson: Default {
    /// Reads anything but null, which [`In`] has dealt with.
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error>;
}

/// A field's value, for writing.
pub(super) trait ToJson {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error>;
}

/// Deserialises a value, taking null as its default.
pub(super) struct In<T>(pub T);

impl<'de, T: FromJson> Deserialize<'de> for In<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct NotNull<T>(T);

        impl<'de, T: FromJson> Deserialize<'de> for NotNull<T> {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                T::read(from).map(NotNull)
            }
        }

        let value = Option::<NotNull<T>>::deserialize(from)?;
        Ok(In(value.map_or_else(T::default, |value| value.0)))
    }
}

/// Serialises a value.
pub(super) struct Out<'a, T>(pub &'a T);

impl<T: ToJson> Serialize for Out<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.write(to)
    }
}

/// Implements [`FromJson`] for types whose serde form is already right.
macro_rules! plain_input {
    ($($type:ty),*) => {$(
        impl $crate::model::json::FromJson for $type {
            fn read<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                serde::Deserialize::deserialize(from)
            }
        }
    )*};
}
pub(super) use plain_input;

/// [`plain_input!`], and [`ToJson`] as well.
macro_rules! plain_value {
    ($($type:ty),*) => {$(
        $crate::model::json::plain_input!($type);

        impl $crate::model::json::ToJson for $type {
            fn write<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(self, to)
            }
        }
    )*};
}
pub(super) use plain_value;

plain_value!(String, bool, u32, u64);
plain_input!(f64, Option<IgnoredAny>);

impl<T: FromJson> FromJson for Vec<T> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let items = Vec::<In<T>>::deserialize(from)?;
        let mut items: Self = items.into_iter().map(|item| item.0).collect();
        // Records are stored for long and in great numbers.
        items.shrink_to_fit();
        Ok(items)
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter().map(Out))
    }
}

impl<T: FromJson> FromJson for BTreeMap<String, T> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let pairs = BTreeMap::<String, In<T>>::deserialize(from)?;
        Ok(pairs.into_iter().map(|(key, value)| (key, value.0)).collect())
    }
}

impl<T: ToJson> ToJson for BTreeMap<String, T> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter().map(|(key, value)| (key, Out(value))))
    }
}

impl<T: FromJson> FromJson for Arc<T> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::read(from).map(Arc::new)
    }
}

impl<T: ToJson> ToJson for Arc<T> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        T::write(self, to)
    }
}

/// A rarely used part of a record. It is boxed, and one that says nothing counts as absent.
pub(super) trait Part: Default + PartialEq {
    fn boxed(self) -> Option<Box<Self>> {
        (!is_default(&self)).then(|| Box::new(self))
    }
}

impl<T: Part + FromJson> FromJson for Option<Box<T>> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::read(from).map(T::boxed)
    }
}

impl<T: Part + ToJson> ToJson for Option<Box<T>> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Some(part) => part.write(to),
            None => T::default().write(to),
        }
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An object with known fields, for reading.
pub(super) trait ReadFields: Default {
    /// Reads the value of `key`, or returns false and leaves it if there is no such field.
    fn read_field<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut A,
    ) -> Result<bool, A::Error>;
}

/// An object with known fields, for writing.
pub(super) trait WriteFields {
    fn write_fields<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error>;
}

/// Reads the value of the field `name`, naming the field in any error.
pub(super) fn read_value<'de, T: FromJson, A: MapAccess<'de>>(
    name: &str,
    map: &mut A,
) -> Result<T, A::Error> {
    match map.next_value() {
        Ok(In(value)) => Ok(value),
        Err(error) => Err(A::Error::custom(abridge(format!("{name}: {error}")))),
    }
}

pub(super) fn read_object<'de, T: ReadFields, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    struct Fields<T>(PhantomData<T>);

    impl<'de, T: ReadFields> Visitor<'de> for Fields<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
            let mut object = T::default();
            while let Some(Key(mut key)) = map.next_key()? {
                // Consul takes `local_bind_port` for `LocalBindPort`. `_id` is someone else's.
                if key.find('_').is_some_and(|at| at > 0) {
                    key = key.replace('_', "").into();
                }
                if !object.read_field(&key, &mut map)? {
                    map.next_value::<IgnoredAny>()?;
                }
            }
            Ok(object)
        }
    }

    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Object<T>(T);

    impl<'de, T: ReadFields> Deserialize<'de> for Object<T> {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            from.deserialize_map(Fields(PhantomData)).map(Object)
        }
    }

    let object = Option::<Object<T>>::deserialize(from).map_err(abridge_error)?;
    Ok(object.map_or_else(T::default, |object| object.0))
}

pub(super) fn write_object<T: WriteFields, S: Serializer>(
    object: &T,
    to: S,
) -> Result<S::Ok, S::Error> {
    let mut map = to.serialize_map(None)?;
    object.write_fields(&mut map)?;
    map.end()
}

/// Implements [`ReadFields`]. `$via` turns a reference to a field into one that can be assigned.
macro_rules! read_fields {
    ($type:ty, $via:path, $($key:literal: $head:ident $(.$tail:ident)*,)*) => {
        impl $crate::model::json::ReadFields for $type {
            fn read_field<'de, A: serde::de::MapAccess<'de>>(
                &mut self,
                key: &str,
                map: &mut A,
            ) -> Result<bool, A::Error> {
                $(if key.eq_ignore_ascii_case($key) {
                    let value = $crate::model::json::read_value($key, map)?;
                    (*$via(&mut self.$head))$(.$tail)* = value;
                    return Ok(true);
                })*
                Ok(false)
            }
        }
    };
}
pub(super) use read_fields;

/// Implements [`ReadFields`], [`WriteFields`] and `Serialize` from lines of `"Key": field,`.
/// A trailing `omit_empty` leaves a default value out of the output.
macro_rules! json_fields {
    (@wanted $value:ident) => { true };
    (@wanted $value:ident omit_empty) => { !$crate::model::json::is_default($value) };
    ($type:ty { $($table:tt)* }) => {
        $crate::model::json::json_fields!($type, via std::convert::identity, { $($table)* });
    };
    ($type:ty, via $via:path, {
        $($key:literal: $head:ident $(.$tail:ident)* $($omit:ident)?,)*
    }) => {
        $crate::model::json::read_fields!($type, $via, $($key: $head$(.$tail)*,)*);

        impl $crate::model::json::WriteFields for $type {
            fn write_fields<M>(&self, map: &mut M) -> Result<(), M::Error>
            where
                M: serde::ser::SerializeMap,
            {
                $(
                    let value = &self.$head$(.$tail)*;
                    if $crate::model::json::json_fields!(@wanted value $($omit)?) {
                        map.serialize_entry($key, &$crate::model::json::Out(value))?;
                    }
                )*
                Ok(())
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                $crate::model::json::write_object(self, to)
            }
        }
    };
}
pub(super) use json_fields;

/// [`json_fields!`] for a record that needs no more work once its fields are read.
macro_rules! json_object {
    ($type:ty { $($table:tt)* }) => {
        $crate::model::json::json_fields!($type { $($table)* });
        $crate::model::json::plain_value!($type);

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::model::json::read_object(from)
            }
        }
    };
}
pub(super) use json_object;

/// Declares a private struct that is only ever read, from lines of `"Key": field as Type,`.
macro_rules! json_input {
    ($name:ident { $($key:literal: $field:ident as $type:ty,)* }) => {
        #[derive(Default)]
        struct $name {
            $($field: $type,)*
        }

        $crate::model::json::read_fields!($name, std::convert::identity, $($key: $field,)*);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::model::json::read_object(from)
            }
        }
    };
}
pub(super) use json_input;
