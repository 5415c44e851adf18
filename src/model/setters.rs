//! The records' `with_*` methods.

/// Declares builder methods from lines of `method => how field: Type;`.
macro_rules! setters {
    ($($method:ident => $how:ident $field:ident $(: $type:ty)?;)*) => {
        $($crate::model::setters!(@$how $method $field $($type)?);)*
    };
    (@value $method:ident $field:ident $type:ty) => {
        #[doc = concat!("Sets `", stringify!($field), "`.")]
        #[must_use]
        pub fn $method(mut self, $field: $type) -> Self {
            self.$field = $field;
            self
        }
    };
    (@some $method:ident $field:ident $type:ty) => {
        #[doc = concat!("Sets `", stringify!($field), "`.")]
        #[must_use]
        pub fn $method(mut self, $field: $type) -> Self {
            self.$field = Some($field);
            self
        }
    };
    (@text $method:ident $field:ident) => {
        #[doc = concat!("Sets `", stringify!($field), "`.")]
        #[must_use]
        pub fn $method(mut self, $field: impl Into<String>) -> Self {
            self.$field = $field.into();
            self
        }
    };
    (@texts $method:ident $field:ident) => {
        #[doc = concat!("Replaces `", stringify!($field), "`.")]
        #[must_use]
        pub fn $method(mut self, $field: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.$field = $field.into_iter().map(Into::into).collect();
            self
        }
    };
    (@push $method:ident $field:ident $type:ty) => {
        #[doc = concat!("Adds one to `", stringify!($field), "`.")]
        #[must_use]
        pub fn $method(mut self, item: $type) -> Self {
            self.$field.push(item);
            self
        }
    };
    (@entry $method:ident $field:ident $type:ty) => {
        #[doc = concat!("Sets one key of `", stringify!($field), "`.")]
        #[must_use]
        pub fn $method(mut self, key: impl Into<String>, value: impl Into<$type>) -> Self {
            self.$field.insert(key.into(), value.into());
            self
        }
    };
}
pub(crate) use setters;
