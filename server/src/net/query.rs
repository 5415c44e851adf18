//! The query string. Every layer reads it through this, so that they agree on what it says.

use std::borrow::Cow;

use axum::http::Uri;

const ALIASES: [(&str, &str); 4] =
    [("datacenter", "dc"), ("namespace", "ns"), ("ap", "partition"), ("sg", "sameness-group")];

#[derive(Clone, Copy)]
pub struct Query<'a>(&'a str);

impl<'a> Query<'a> {
    pub fn of(uri: &'a Uri) -> Self {
        Self(uri.query().unwrap_or_default())
    }

    /// A key that Consul has two names for comes under the usual one.
    pub fn pairs(self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
        form_urlencoded::parse(self.0.as_bytes()).map(|(key, value)| {
            let usual = ALIASES.iter().find(|(alias, _)| *alias == key);
            (usual.map_or(key, |&(_, usual)| usual.into()), value)
        })
    }

    /// Whether `key` is there, with a value or without.
    pub fn has(self, key: &str) -> bool {
        self.pairs().any(|(name, _)| name == key)
    }

    /// The first value of `key` that is not empty. Consul too takes the first.
    pub fn value(self, key: &str) -> Option<Cow<'a, str>> {
        self.pairs().find_map(|(name, value)| (name == key && !value.is_empty()).then_some(value))
    }

    /// A query of these keys and values.
    pub fn encode<'p>(pairs: impl IntoIterator<Item = (&'p str, &'p str)>) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }

    /// The query, with `value` as the only one of `key`.
    pub fn with(self, key: &str, value: &str) -> String {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.pairs().filter(|(name, _)| name != key))
            .append_pair(key, value)
            .finish()
    }
}
