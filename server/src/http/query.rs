//! The query string. Every layer reads it through this, so that they agree on what it says.

use std::borrow::Cow;

use axum::http::Uri;

#[derive(Clone, Copy)]
pub struct Query<'a>(&'a str);

impl<'a> Query<'a> {
    pub fn of(uri: &'a Uri) -> Self {
        Self(uri.query().unwrap_or_default())
    }

    pub fn pairs(self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
        form_urlencoded::parse(self.0.as_bytes())
    }

    /// Whether `key` is there, with a value or without.
    pub fn has(self, key: &str) -> bool {
        self.pairs().any(|(name, _)| name == key)
    }

    /// The last value of `key` that is not empty.
    pub fn value(self, key: &str) -> Option<Cow<'a, str>> {
        self.pairs().filter(|(name, value)| name == key && !value.is_empty()).last().map(|it| it.1)
    }

    /// The query, with `value` as the only one of `key`.
    pub fn with(self, key: &str, value: &str) -> String {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.pairs().filter(|(name, _)| name != key))
            .append_pair(key, value)
            .finish()
    }
}
