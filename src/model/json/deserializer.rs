//! Presents a serde `Deserializer` as an [`Input`]. Only this file is compiled for each of them.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::duration::SentDuration;
use super::port::Port;
use super::read::{FieldValue, Input, PairSink, Read, ReadFields, Sink};
use super::value::ConfigValue;
use crate::model::abridge::{abridge, abridge_error};

/// Reads a whole record. Null gives the default one.
pub(crate) fn read_object<'de, T, D>(from: D) -> Result<T, D::Error>
where
    T: ReadFields + Default,
    D: Deserializer<'de>,
{
    let mut object = T::default();
    from.deserialize_option(FieldsOrNull(&mut object)).map_err(abridge_error)?;
    Ok(object)
}

struct Unread<'de, D>(Option<D>, PhantomData<&'de ()>);

impl<'de, D: Deserializer<'de>> Unread<'de, D> {
    fn take(&mut self) -> D {
        self.0.take().expect("a value is read once")
    }

    fn plain<T: Deserialize<'de>>(&mut self) -> Read<T> {
        T::deserialize(self.take()).map_err(Error::custom)
    }
}

impl<'de, D: Deserializer<'de>> Input for Unread<'de, D> {
    fn text(&mut self) -> Read<String> {
        self.plain()
    }

    fn bool(&mut self) -> Read<bool> {
        self.plain()
    }

    fn u8(&mut self) -> Read<u8> {
        self.plain()
    }

    fn port(&mut self) -> Read<u16> {
        self.take().deserialize_u16(Port).map_err(Error::custom)
    }

    fn u32(&mut self) -> Read<u32> {
        self.plain()
    }

    fn u64(&mut self) -> Read<u64> {
        self.plain()
    }

    fn i64(&mut self) -> Read<i64> {
        self.plain()
    }

    fn f64(&mut self) -> Read<f64> {
        self.plain()
    }

    fn duration(&mut self) -> Read<Duration> {
        self.take().deserialize_any(SentDuration).map_err(Error::custom)
    }

    fn any(&mut self) -> Read<ConfigValue> {
        self.plain()
    }

    fn list(&mut self, each: Sink<'_>) -> Read<()> {
        self.take().deserialize_seq(Items(each)).map_err(Error::custom)
    }

    fn map(&mut self, each: PairSink<'_>) -> Read<()> {
        self.take().deserialize_map(Pairs(each)).map_err(Error::custom)
    }

    fn object(&mut self, into: &mut dyn ReadFields) -> Read<()> {
        let outcome = self.take().deserialize_map(Fields(into));
        outcome.map_err(|error| Error::custom(abridge(error.to_string())))
    }

    fn skip(&mut self) -> Read<()> {
        self.plain().map(|IgnoredAny| ())
    }

    fn skip_text_or_object(&mut self, expecting: &'static str) -> Read<bool> {
        self.take().deserialize_any(TextOrObject(expecting)).map_err(Error::custom)
    }
}

/// Hands the next value, whatever it is, to a sink.
pub(super) struct Nullable<'a>(pub Sink<'a>);

impl<'de> DeserializeSeed<'de> for Nullable<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Nullable<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("option")
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.0(None).map_err(E::custom)
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.0(Some(&mut Unread(Some(from), PhantomData))).map_err(Error::custom)
    }
}

struct Items<'a>(Sink<'a>);

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Nullable(self.0))?.is_some() {}
        Ok(())
    }
}

struct Pairs<'a>(PairSink<'a>);

impl<'de> Visitor<'de> for Pairs<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(mut key) = map.next_key::<String>()? {
            map.next_value_seed(Nullable(&mut |value| self.0(std::mem::take(&mut key), value)))?;
        }
        Ok(())
    }
}

/// For the outermost object. It bypasses [`Input`], whose errors are only text, so that the caller
/// can still tell a fault of syntax from one of data.
struct FieldsOrNull<'a>(&'a mut dyn ReadFields);

impl<'de> Visitor<'de> for FieldsOrNull<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("option")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(Fields(self.0))
    }
}

struct Fields<'a>(&'a mut dyn ReadFields);

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            let value = &mut AfterKey(&mut map, PhantomData);
            let mut outcome = self.0.read_field(&key, value);
            // Consul takes `local_bind_port` for `LocalBindPort`. `_id` is someone else's.
            if outcome.is_none() && key.find('_').is_some_and(|at| at > 0) {
                outcome = self.0.read_field(&key.replace('_', ""), value);
            }
            match outcome {
                Some(outcome) => outcome.map_err(A::Error::custom)?,
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

struct AfterKey<'a, 'de, A>(&'a mut A, PhantomData<&'de ()>);

impl<'de, A: MapAccess<'de>> FieldValue for AfterKey<'_, 'de, A> {
    fn pass_to(&mut self, name: &str, sink: Sink<'_>) -> Read<()> {
        let outcome = self.0.next_value_seed(Nullable(sink));
        outcome.map_err(|error| Error::custom(abridge(format!("{name}: {error}"))))
    }

    fn any(&mut self) -> Read<ConfigValue> {
        self.0.next_value().map_err(Error::custom)
    }
}

struct TextOrObject(&'static str);

impl<'de> Visitor<'de> for TextOrObject {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E>(self, _: &str) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<bool, A::Error> {
        IgnoredAny.visit_map(map).map(|_| true)
    }
}
