//! Decodes a JSON body, and refuses the keys that nothing would read.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use axum::body::Body;
use serde::Deserializer;
use serde::de::{DeserializeOwned, Error, MapAccess, Visitor};
use watchpost::mesh::ConfigValue;
use watchpost::unstable::is_blank;

use super::keys::{Sent, Skipped, Step, Trail, same_key};
use super::read_body;
use crate::http::ApiError;
use crate::net::bom;

pub async fn read_json<T: Sent>(body: Body) -> Result<T, ApiError> {
    parse_request(&read_body(body).await?)
}

/// The library's readers skip a key that they do not know, which suits a file of saved answers. In
/// a request it is a mistake, and to skip it could remove a whole node in place of one instance.
pub fn parse_request<T: Sent>(body: &[u8]) -> Result<T, ApiError> {
    // Bodies are often files that were sent as they were saved.
    let body = bom::skip(body);
    let (mut unknown, mut unsupported) = (None, Vec::new());
    let mut parser = serde_json::Deserializer::from_slice(body);
    let parsed = serde_ignored::deserialize(&mut parser, |path| {
        let trail = Trail::from(&path);
        match T::PART.judge(&trail) {
            Skipped::Harmless => {}
            Skipped::Unsupported => unsupported.push(trail),
            Skipped::Unknown => _ = unknown.get_or_insert(trail),
        }
    });
    // First, since the other error may be that the misspelled field is missing.
    if let Some(trail) = unknown {
        return Err(unknown_key(trail));
    }
    if !unsupported.is_empty() {
        let tree = parse_json(body)?;
        let is_set = |trail: &&Trail| follow(&tree, trail).is_some_and(|it| !is_blank(it));
        if let Some(trail) = unsupported.iter().find(is_set) {
            return Err(invalid(format_args!(
                "{trail}: this setting is unsupported, and must be empty"
            )));
        }
    }
    parsed.and_then(|value| parser.end().map(|()| value)).map_err(|error| malformed(body, &error))
}

/// Refuses an object that gives one key two values. The last would count, and in a deregistration
/// an empty one stands for the whole node.
pub fn refuse_repeats(body: &[u8]) -> Result<(), ApiError> {
    struct Once;

    impl<'de> Visitor<'de> for Once {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            let mut seen = BTreeMap::new();
            while let Some((key, value)) = fields.next_entry::<String, ConfigValue>()? {
                let first = seen.entry(key.replace('_', "").to_ascii_lowercase());
                if *first.or_insert_with(|| value.clone()) != value {
                    return Err(A::Error::custom(format_args!("field {key:?} is given twice")));
                }
            }
            Ok(())
        }
    }

    serde_json::Deserializer::from_slice(bom::skip(body)).deserialize_map(Once).map_err(invalid)
}

/// The fields of an object, for a body or a part of one that the library has no record for.
pub struct Fields {
    /// Those that have not been taken.
    rest: BTreeMap<String, ConfigValue>,
    /// The keys that lead to the object, each with a dot after it.
    path: String,
}

impl Fields {
    pub async fn read(body: Body) -> Result<Self, ApiError> {
        Self::parse(&read_body(body).await?)
    }

    pub fn parse(body: &[u8]) -> Result<Self, ApiError> {
        match parse_json(body)? {
            ConfigValue::Map(rest) => Ok(Self { rest, path: String::new() }),
            _ => Err(invalid("the body must be an object")),
        }
    }

    /// One that is absent has no fields.
    pub fn take_object(&mut self, name: &str) -> Result<Self, ApiError> {
        let rest = self.take(name, "an object")?;
        Ok(Self { rest, path: format!("{}{name}.", self.path) })
    }

    /// Removes a field in every spelling. It is null if it is absent.
    pub fn take_value(&mut self, name: &str) -> ConfigValue {
        let mut found = ConfigValue::Null;
        self.rest.retain(|key, value| {
            let is_other = !same_key(key, name);
            if !is_other && found == ConfigValue::Null {
                found = std::mem::take(value);
            }
            is_other
        });
        found
    }

    /// Serde's own error would quote the value, which may be a secret.
    pub fn take<T: DeserializeOwned + Default>(
        &mut self,
        name: &str,
        expected: &str,
    ) -> Result<T, ApiError> {
        let value = serde_json::to_value(self.take_value(name))
            .and_then(serde_json::from_value::<Option<T>>);
        value
            .map(Option::unwrap_or_default)
            .map_err(|_| invalid(format_args!("{}{name} must be {expected}", self.path)))
    }

    /// Refuses a field that was not taken.
    pub fn finish(self) -> Result<(), ApiError> {
        self.rest.keys().next().map_or(Ok(()), |key| Err(unknown_key(self.path + key)))
    }
}

/// Reads as the type itself does. For a tree, use `ConfigValue`: `serde_json::Value` gives some
/// keys a meaning of its own.
pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let body = bom::skip(body);
    serde_json::from_slice(body).map_err(|error| malformed(body, &error))
}

fn follow<'v>(tree: &'v ConfigValue, trail: &Trail) -> Option<&'v ConfigValue> {
    trail.0.iter().try_fold(tree, |value, step| match (value, step) {
        (ConfigValue::Map(fields), Step::Key(key)) => fields.get(key),
        (ConfigValue::List(items), Step::Item(position)) => items.get(*position),
        _ => None,
    })
}

fn invalid(cause: impl Display) -> ApiError {
    ApiError::bad_request(format_args!("Request decode failed: {cause}"))
}

fn unknown_key(path: impl Display) -> ApiError {
    invalid(format_args!("unknown field {:?}", path.to_string()))
}

/// Names the causes that the parser would only call an unexpected character.
fn malformed(body: &[u8], error: &serde_json::Error) -> ApiError {
    let line = body.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1));
    let culprit = line.and_then(|line| line.get(error.column().checked_sub(1)?));
    match body {
        _ if body.trim_ascii().is_empty() => invalid("the body is empty: send JSON"),
        [0 | 0xFE | 0xFF, ..] | [_, 0, ..] => {
            invalid("the body looks like UTF-16: save it as UTF-8")
        }
        _ if str::from_utf8(body).is_err() => {
            invalid("the body is not valid UTF-8: save it as UTF-8")
        }
        _ if matches!(culprit, Some(b'#' | b'/' | b'`')) => invalid(format_args!(
            "invalid JSON: remove the comment or code fence at line {}",
            error.line()
        )),
        _ => invalid(error),
    }
}
