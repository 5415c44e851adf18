//! How each type of field is read.
//!
//! Fields read from a `dyn` [`Input`], and not from a serde `Deserializer`. Otherwise every record
//! would be compiled again for every deserializer, here and in each crate that reads one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::IgnoredAny;

use super::part::{Part, is_default};
use super::value::ConfigValue;

/// The error is only its text, which gains the name of each field that it passes through.
pub(crate) type Read<T> = Result<T, serde::de::value::Error>;

/// Takes a value, or `None` for null.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Option<&mut dyn Input>) -> Read<()>;

/// Takes a key of a map, and its value or `None` for null.
pub(crate) type PairSink<'a> = &'a mut dyn FnMut(String, Option<&mut dyn Input>) -> Read<()>;

/// A JSON value that is not null. Call one method, once.
pub(crate) trait Input {
    fn text(&mut self) -> Read<String>;
    fn bool(&mut self) -> Read<bool>;
    fn u8(&mut self) -> Read<u8>;
    fn port(&mut self) -> Read<u16>;
    fn u32(&mut self) -> Read<u32>;
    fn u64(&mut self) -> Read<u64>;
    fn i64(&mut self) -> Read<i64>;
    fn f64(&mut self) -> Read<f64>;
    fn duration(&mut self) -> Read<Duration>;
    fn any(&mut self) -> Read<ConfigValue>;
    fn list(&mut self, each: Sink<'_>) -> Read<()>;
    fn map(&mut self, each: PairSink<'_>) -> Read<()>;
    fn object(&mut self, into: &mut dyn ReadFields) -> Read<()>;
    fn skip(&mut self) -> Read<()>;
    /// Skips text or an object, and tells whether it was an object.
    fn skip_text_or_object(&mut self, expecting: &'static str) -> Read<bool>;
}

/// An object with known fields.
pub(crate) trait ReadFields {
    /// Reads the value of `key`, or returns `None` and leaves it if there is no such field.
    fn read_field(&mut self, key: &str, value: &mut dyn FieldValue) -> Option<Read<()>>;
}

/// The value after an object's key. Call one method, once.
pub(crate) trait FieldValue {
    /// Any error starts with `name`.
    fn pass_to(&mut self, name: &str, sink: Sink<'_>) -> Read<()>;
    fn any(&mut self) -> Read<ConfigValue>;
}

impl dyn FieldValue + '_ {
    pub(crate) fn store<T: FromJson + Default>(&mut self, name: &str, field: &mut T) -> Read<()> {
        self.pass_to(name, &mut |from| {
            *field = read_or_default(from)?;
            Ok(())
        })
    }

    /// For a second key of one field, where an empty value must not undo the first key's.
    pub(crate) fn store_unless_empty<T: Default + PartialEq>(
        &mut self,
        name: &str,
        read: fn(&mut dyn Input) -> Read<T>,
        field: &mut T,
    ) -> Read<()> {
        self.pass_to(name, &mut |from| {
            if let Some(value) = from.map(read).transpose()?.filter(|it| !is_default(it)) {
                *field = value;
            }
            Ok(())
        })
    }

    /// For a value that is not kept. Null always passes.
    pub(crate) fn check(&mut self, name: &str, check: fn(&mut dyn Input) -> Read<()>) -> Read<()> {
        self.pass_to(name, &mut |from| from.map_or(Ok(()), check))
    }
}

/// A field's value. Unlike serde's trait, this can be given to standard types.
pub(crate) trait FromJson: Sized {
    fn read(from: &mut dyn Input) -> Read<Self>;
}

pub(crate) fn read_or_default<T: FromJson + Default>(from: Option<&mut dyn Input>) -> Read<T> {
    match from {
        Some(from) => T::read(from),
        None => Ok(T::default()),
    }
}

impl<T: ReadFields + Default> FromJson for T {
    fn read(from: &mut dyn Input) -> Read<Self> {
        let mut object = T::default();
        from.object(&mut object)?;
        Ok(object)
    }
}

impl<T: FromJson + Default> FromJson for Vec<T> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        let mut items = Vec::new();
        from.list(&mut |item| {
            items.push(read_or_default(item)?);
            Ok(())
        })?;
        // Records are stored for long and in great numbers.
        items.shrink_to_fit();
        Ok(items)
    }
}

impl<T: FromJson + Default> FromJson for BTreeMap<String, T> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        let mut pairs = BTreeMap::new();
        from.map(&mut |key, value| {
            pairs.insert(key, read_or_default(value)?);
            Ok(())
        })?;
        Ok(pairs)
    }
}

impl<T: FromJson> FromJson for Arc<T> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        T::read(from).map(Arc::new)
    }
}

impl<T: Part + FromJson> FromJson for Option<Box<T>> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        T::read(from).map(T::boxed)
    }
}

impl FromJson for String {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.text()
    }
}

impl FromJson for bool {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.bool()
    }
}

impl FromJson for u8 {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.u8()
    }
}

/// Every `u16` in a record is a port.
impl FromJson for u16 {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.port()
    }
}

impl FromJson for u32 {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.u32()
    }
}

/// A 0 can mean something, so `Some` of it is kept.
impl FromJson for Option<u32> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.u32().map(Some)
    }
}

impl FromJson for u64 {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.u64()
    }
}

impl FromJson for f64 {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.f64()
    }
}

impl FromJson for Duration {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.duration()
    }
}

impl FromJson for ConfigValue {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.any()
    }
}

/// Notes only that the key has a value.
impl FromJson for Option<IgnoredAny> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        from.skip().map(|()| Some(IgnoredAny))
    }
}
