//! Declares a record once: its struct, constructor, setters and JSON.

/// ```text
/// record! {
///     pub struct Split (strict) {                     // (strict): read as `strict.rs` describes
///         "Weight" (always) weight: Weight,           // written even when it is the default
///         "Service" service: String => with_service,  // with a setter, which suits the type
///         "TTL" (nanos) ttl: Duration,                // written as a number, not as text
///     }
///     new(weight: Weight);                            // a constructor that sets these fields
///     reads { "Partition": default_scope, }           // more keys, each checked by a function
///     writes { "Type": |split| Some("consul"), }      // more output, derived from the record
/// }
/// ```
///
/// All after the fields is optional. A line of `reads` that ends in `=> field` stores what its
/// function returns, unless that is empty.
///
/// A struct that is declared elsewhere gives the same lines without types, and a field may then be
/// a path. `impl Type { .. }` reads and writes them, and `impl ReadFields for Type { .. }` only
/// reads. Neither implements `Deserialize`.
macro_rules! record {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident $(($strict:ident))? {$(
            $(#[$field_attribute:meta])*
            $key:literal $(($output:ident))? $field:ident:
            // The type is taken apart to choose its setter. `>>` is one token.
            $outer:ident $(<$($inner:ident),+ $(<$innermost:ident>>)? $(>)?)?
            $(=> $setter:ident)?,
        )*}
        $(new($($argument:ident: $argument_type:ty),*);)?
        $(reads $reads:tt)?
        $(writes $writes:tt)?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $outer $(<$($inner),+ $(<$innermost>)?>)?,)*
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                true $(&& record!(@same $outer &self.$field, &other.$field))*
            }
        }

        impl $name {
            $(record!(@new $($argument: $argument_type),*);)?
            $(record!(@setter [$($setter)?] $field $outer $($($inner)+ $($innermost)?)?);)*
        }

        record! {
            impl $name { $($key $(($output))? $field,)* }
            $(reads $reads)?
            $(writes $writes)?
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                record!(@reader $($strict)?)(from)
            }
        }
    };

    (
        impl ReadFields for $name:ident $((via $via:path))? { $($key:literal $($field:ident).+,)* }
        $(reads { $($extra:literal: $reader:expr $(=> $target:ident)?,)* })?
    ) => {
        impl $crate::model::json::ReadFields for $name {
            fn read_field(
                &mut self,
                key: &str,
                value: &mut dyn $crate::model::json::FieldValue,
            ) -> Option<$crate::model::json::Read<()>> {
                $($(if key.eq_ignore_ascii_case($extra) {
                    return Some(record!(@extra value $extra, $reader $(, &mut self.$target)?));
                })*)?
                record!(@fields self key value [$($via)?] $($key $($field).+,)*);
                None
            }
        }

        // An empty object can mean something, so `Some` of it is kept.
        impl $crate::model::json::FromJson for Option<$name> {
            #[inline]
            fn read(from: &mut dyn $crate::model::json::Input) -> $crate::model::json::Read<Self> {
                $crate::model::json::FromJson::read(from).map(Some)
            }
        }
    };

    // `via` turns a reference to the first part of a path into one that can be written through.
    (
        impl $name:ident $((via $via:path))? {
            $($key:literal $(($output:ident))? $($field:ident).+,)*
        }
        $(reads $reads:tt)?
        $(writes { $($derived:literal: $derive:expr,)* })?
    ) => {
        record! {
            impl ReadFields for $name $((via $via))? { $($key $($field).+,)* }
            $(reads $reads)?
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
                $(record!(@write map $key, &self.$($field).+, $($output)?);)*
                Ok(())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                $crate::model::json::write_object(self, to)
            }
        }

        impl $crate::model::json::Plain for $name {}
        impl $crate::model::json::Plain for Option<$name> {}
    };

    (@same String $ours:expr, $theirs:expr) => { $crate::model::same_text($ours, $theirs) };
    (@same $type:ident $ours:expr, $theirs:expr) => { PartialEq::eq($ours, $theirs) };

    (@reader) => { $crate::model::json::read_object };
    (@reader strict) => { $crate::model::json::read_strictly };

    (@extra $value:ident $key:literal, $check:expr) => { $value.check($key, $check) };
    (@extra $value:ident $key:literal, $read:expr, $field:expr) => {
        $value.store_unless_empty($key, $read, $field)
    };

    (@fields $this:ident $sent:ident $value:ident [] $($key:literal $($field:ident).+,)*) => {
        $(if $sent.eq_ignore_ascii_case($key) {
            return Some($value.store($key, &mut $this.$($field).+));
        })*
    };
    (
        @fields $this:ident $sent:ident $value:ident [$via:path]
        $($key:literal $part:ident.$field:ident,)*
    ) => {
        $(if $sent.eq_ignore_ascii_case($key) {
            return Some($value.store($key, &mut $via(&mut $this.$part).$field));
        })*
    };

    (@write $map:ident $key:literal, $value:expr, always) => {
        $map.serialize_entry($key, &$crate::model::json::Out($value))?;
    };
    (@write $map:ident $key:literal, $value:expr, nanos) => {
        record!(@write $map $key, &$crate::model::json::nanos(*$value),);
    };
    (@write $map:ident $key:literal, $value:expr,) => {
        if !$crate::model::json::is_default($value) {
            record!(@write $map $key, $value, always);
        }
    };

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
    (@setter [$method:ident] $field:ident Tags) => {
        $crate::model::setters!($method => texts $field;);
    };
    (@setter [$method:ident] $field:ident Meta) => {
        $crate::model::setters!($method => entry $field: String;);
    };
    (@setter [$method:ident] $field:ident Vec $item:ident) => {
        $crate::model::setters!($method => push $field: $item;);
    };
    (@setter [$method:ident] $field:ident Option Box $type:ident) => {
        #[doc = concat!("Sets `", stringify!($field), "`. One with nothing set is kept as `None`.")]
        #[must_use]
        pub fn $method(mut self, $field: $type) -> Self {
            self.$field = $crate::model::json::Part::boxed($field);
            self
        }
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
}
pub(crate) use record;
