//! A list of tags that many records can hold at the cost of one.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::json::{FromJson, Input, Plain, Read, read_or_default};

/// A list of tags whose clones share one copy, until one of them is changed. It dereferences to a
/// `Vec<String>`, compares with one, and converts to and from one.
///
/// ```
/// use watchpost::Tags;
///
/// let mut tags = Tags::from(vec!["v1".to_owned()]);
/// let before = tags.clone();
/// tags.push("canary".to_owned());
/// assert_eq!(tags, ["v1", "canary"]);
/// assert_eq!(before, ["v1"]);
/// ```
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Tags(pub(super) Option<Arc<Vec<String>>>);

impl Deref for Tags {
    type Target = Vec<String>;

    fn deref(&self) -> &Vec<String> {
        static NONE: Vec<String> = Vec::new();
        self.0.as_deref().unwrap_or(&NONE)
    }
}

impl DerefMut for Tags {
    fn deref_mut(&mut self) -> &mut Vec<String> {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

impl From<Vec<String>> for Tags {
    fn from(tags: Vec<String>) -> Self {
        Self((!tags.is_empty()).then(|| Arc::new(tags)))
    }
}

impl From<Tags> for Vec<String> {
    fn from(tags: Tags) -> Self {
        tags.0.map(Arc::unwrap_or_clone).unwrap_or_default()
    }
}

impl FromIterator<String> for Tags {
    fn from_iter<I: IntoIterator<Item = String>>(tags: I) -> Self {
        Vec::from_iter(tags).into()
    }
}

impl IntoIterator for Tags {
    type Item = String;
    type IntoIter = std::vec::IntoIter<String>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from(self).into_iter()
    }
}

impl<'a> IntoIterator for &'a Tags {
    type Item = &'a String;
    type IntoIter = std::slice::Iter<'a, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Eq for Tags {}

impl std::hash::Hash for Tags {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

/// Tags compare with whatever a `Vec<String>` does, other tags included.
impl<L: ?Sized> PartialEq<L> for Tags
where
    Vec<String>: PartialEq<L>,
{
    fn eq(&self, other: &L) -> bool {
        **self == *other
    }
}

impl PartialEq<Tags> for Vec<String> {
    fn eq(&self, other: &Tags) -> bool {
        let other: &Self = other;
        std::ptr::eq(self, other) || self == other
    }
}

impl fmt::Debug for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl Serialize for Tags {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(to)
    }
}

impl FromJson for Tags {
    fn read(from: &mut dyn Input) -> Read<Self> {
        // Not shrunk as other lists are: it is dropped for an equal one, or shrunk, when it is stored.
        let mut tags = Vec::new();
        from.list(&mut |tag| read_or_default(tag).map(|tag| tags.push(tag)))?;
        Ok(tags.into())
    }
}

impl Plain for Tags {}
