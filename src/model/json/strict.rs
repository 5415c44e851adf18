//! Reads config entries as Consul does: strict about keys, and loose about the types of values.
//!
//! The input is first read into a tree, since `Kind` may come last. The ordinary readers then run
//! over that tree, and a key that they would skip is an error here.

use std::cell::RefCell;
use std::fmt;
use std::str::FromStr;

use serde::de::value::{Error as TreeError, StrDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::deserializer::Nullable;
use super::read::{FromJson, Sink, read_or_default};
use super::value::ConfigValue;
use crate::model::{abridge, clip};

const UNKNOWN_KEY: &str = "invalid config key";

pub(crate) fn read_strictly<'de, T: FromJson + Default, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    decode(&ConfigValue::deserialize(from)?).map_err(D::Error::custom)
}

/// Reads a tree, or says where and how it is wrong.
pub(crate) fn decode<T: FromJson + Default>(tree: &ConfigValue) -> Result<T, String> {
    let mut record = T::default();
    pass_tree_to(tree, &mut |from| {
        record = read_or_default(from)?;
        Ok(())
    })?;
    Ok(record)
}

fn pass_tree_to(value: &ConfigValue, sink: Sink<'_>) -> Result<(), String> {
    let trail = Trail::default();
    let Err(error) = Nullable(sink).deserialize(Loose { value, trail: &trail }) else {
        return Ok(());
    };
    let Some((path, cause)) = trail.0.into_inner() else {
        return Err(abridge(error.to_string()));
    };
    // The path starts with the dot before its first key.
    let path = &path[1..];
    Err(match cause.as_str() {
        UNKNOWN_KEY => format!("{cause} {path:?}"),
        _ => abridge(format!("{path}: {cause}")),
    })
}

/// The path to the first error, built as that error unwinds, and its cause.
#[derive(Default)]
struct Trail(RefCell<Option<(String, String)>>);

impl Trail {
    fn note(&self, step: fmt::Arguments<'_>, error: &TreeError) {
        let mut trail = self.0.borrow_mut();
        let (path, _) = trail.get_or_insert_with(|| (String::new(), error.to_string()));
        path.insert_str(0, &step.to_string());
    }
}

#[derive(Clone, Copy)]
struct Loose<'a> {
    value: &'a ConfigValue,
    trail: &'a Trail,
}

impl Loose<'_> {
    /// Takes a scalar as it is, or from its text. Empty text is the default.
    fn scalar<'de, T: FromStr + Default, V: Visitor<'de>>(
        self,
        visitor: V,
        visit: fn(V, T) -> Result<V::Value, TreeError>,
    ) -> Result<V::Value, TreeError> {
        match self.value.as_str() {
            None => self.deserialize_any(visitor),
            Some("") => visit(visitor, T::default()),
            Some(text) => match text.to_ascii_lowercase().parse() {
                Ok(value) => visit(visitor, value),
                Err(_) => visitor.visit_str(&clip(text)),
            },
        }
    }

    fn items<'de, V: Visitor<'de>>(
        self,
        items: &[ConfigValue],
        visitor: V,
    ) -> Result<V::Value, TreeError> {
        visitor.visit_seq(Items { rest: items.iter().enumerate(), trail: self.trail })
    }
}

impl<'de> Deserializer<'de> for Loose<'_> {
    type Error = TreeError;

    /// Opaque maps are read through this, so it converts nothing.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        match self.value {
            ConfigValue::Null => visitor.visit_unit(),
            ConfigValue::Bool(value) => visitor.visit_bool(*value),
            ConfigValue::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64()),
            },
            ConfigValue::String(text) => visitor.visit_str(text),
            ConfigValue::List(items) => self.items(items, visitor),
            ConfigValue::Map(pairs) => {
                visitor.visit_map(Pairs { rest: pairs.iter().peekable(), trail: self.trail })
            }
        }
    }

    fn deserialize_u8<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        self.scalar(visitor, V::visit_u64)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        self.scalar(visitor, V::visit_u64)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        self.scalar(visitor, V::visit_u64)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        self.scalar(visitor, V::visit_u64)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        self.scalar(visitor, V::visit_i64)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        self.scalar(visitor, V::visit_f64)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        match scalar_text(self.value).as_deref() {
            Some("0") => visitor.visit_bool(false),
            Some("1") => visitor.visit_bool(true),
            _ => self.scalar(visitor, V::visit_bool),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        match scalar_text(self.value) {
            Some(text) => visitor.visit_string(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        match self.value {
            ConfigValue::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    /// A lone value stands for a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        match self.value {
            ConfigValue::List(items) => self.items(items, visitor),
            ConfigValue::Map(pairs) if pairs.is_empty() => self.items(&[], visitor),
            lone => self.items(std::slice::from_ref(lone), visitor),
        }
    }

    /// HCL gives a block as a list of one.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TreeError> {
        match self.value {
            ConfigValue::List(items) => match items.as_slice() {
                [value @ ConfigValue::Map(_)] => Loose { value, ..self }.deserialize_any(visitor),
                _ => self.deserialize_any(visitor),
            },
            ConfigValue::String(text) => visitor.visit_str(&clip(text)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, TreeError> {
        Err(TreeError::custom(UNKNOWN_KEY))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 f32 char str bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct
        struct enum identifier
    }
}

fn scalar_text(value: &ConfigValue) -> Option<String> {
    match value {
        ConfigValue::String(text) => Some(text.clone()),
        ConfigValue::Bool(_) | ConfigValue::Number(_) => serde_json::to_string(value).ok(),
        _ => None,
    }
}

struct Items<'a> {
    rest: std::iter::Enumerate<std::slice::Iter<'a, ConfigValue>>,
    trail: &'a Trail,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = TreeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, TreeError> {
        let Some((position, value)) = self.rest.next() else {
            return Ok(None);
        };
        let item = seed.deserialize(Loose { value, trail: self.trail });
        item.map(Some).inspect_err(|error| self.trail.note(format_args!("[{position}]"), error))
    }
}

struct Pairs<'a> {
    rest: std::iter::Peekable<std::collections::btree_map::Iter<'a, String, ConfigValue>>,
    trail: &'a Trail,
}

impl<'de> MapAccess<'de> for Pairs<'_> {
    type Error = TreeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, TreeError> {
        self.rest.peek().map(|(key, _)| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, TreeError> {
        let (key, value) = self.rest.next().ok_or_else(|| TreeError::custom("no value is left"))?;
        seed.deserialize(Loose { value, trail: self.trail })
            .inspect_err(|error| self.trail.note(format_args!(".{}", clip(key)), error))
    }
}
