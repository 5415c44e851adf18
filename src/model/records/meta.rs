//! Labels that take little room, and that many records can hold at the cost of one.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::json::{FromJson, Input, Plain, Read, read_or_default};

type Pair = (String, String);
type Pairs<'a> = std::iter::Map<std::slice::Iter<'a, Pair>, fn(&Pair) -> (&String, &String)>;

/// A node's or an instance's labels, in the order of their keys. Clones share one copy, until one
/// of them is changed. It reads like a `BTreeMap<String, String>`, compares with one, and converts
/// to and from one.
///
/// ```
/// use std::collections::BTreeMap;
/// use watchpost::Meta;
///
/// let mut meta = Meta::from([("zone".to_owned(), "a".to_owned())]);
/// let before = meta.clone();
/// meta.insert("rack".to_owned(), "7".to_owned());
/// assert_eq!(Vec::from_iter(meta.keys()), ["rack", "zone"]);
/// assert_eq!((&*meta["rack"], before.get("rack")), ("7", None));
/// assert_eq!(before, BTreeMap::from([("zone".to_owned(), "a".to_owned())]));
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Meta(pub(super) Option<Arc<Vec<Pair>>>);

impl Meta {
    /// No labels.
    pub const fn new() -> Self {
        Self(None)
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&String> {
        self.position(key).ok().map(|at| &self.pairs()[at].1)
    }

    /// Whether there is a value under `key`.
    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_ok()
    }

    /// How many labels there are.
    pub fn len(&self) -> usize {
        self.pairs().len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Each key with its value.
    pub fn iter(&self) -> Pairs<'_> {
        self.pairs().iter().map(|(key, value)| (key, value))
    }

    /// The keys.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &String> + ExactSizeIterator {
        self.iter().map(|(key, _)| key)
    }

    /// The values.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &String> + ExactSizeIterator {
        self.iter().map(|(_, value)| value)
    }

    /// Sets a label, and returns the value that it had. To add many, [`extend`](Extend::extend) is quicker.
    pub fn insert(&mut self, key: String, value: String) -> Option<String> {
        let position = self.position(&key);
        self.edit(|pairs| match position {
            Ok(at) => Some(std::mem::replace(&mut pairs[at].1, value)),
            Err(at) => {
                pairs.insert(at, (key, value));
                None
            }
        })
    }

    /// Removes a label, and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        let at = self.position(key).ok()?;
        Some(self.edit(|pairs| pairs.remove(at).1))
    }

    /// Removes the labels for which `keep` gives false.
    pub fn retain(&mut self, mut keep: impl FnMut(&String, &mut String) -> bool) {
        self.edit(|pairs| pairs.retain_mut(|(key, value)| keep(key, value)));
    }

    /// Removes them all.
    pub fn clear(&mut self) {
        self.0 = None;
    }

    fn pairs(&self) -> &[Pair] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.pairs().binary_search_by(|(own, _)| own.as_str().cmp(key))
    }

    /// No labels are always `None`, so that the derived comparisons hold.
    fn edit<T>(&mut self, edit: impl FnOnce(&mut Vec<Pair>) -> T) -> T {
        let outcome = edit(Arc::make_mut(self.0.get_or_insert_default()));
        self.0.take_if(|pairs| pairs.is_empty());
        outcome
    }
}

/// Of pairs with one key, the last counts.
impl FromIterator<Pair> for Meta {
    fn from_iter<I: IntoIterator<Item = Pair>>(pairs: I) -> Self {
        let mut pairs = Vec::from_iter(pairs);
        if !pairs.is_sorted_by(|left, right| left.0 < right.0) {
            pairs.reverse();
            pairs.sort_by(|left, right| left.0.cmp(&right.0));
            pairs.dedup_by(|later, first| later.0 == first.0);
        }
        Self((!pairs.is_empty()).then(|| Arc::new(pairs)))
    }
}

impl Extend<Pair> for Meta {
    fn extend<I: IntoIterator<Item = Pair>>(&mut self, pairs: I) {
        *self = std::mem::take(self).into_iter().chain(pairs).collect();
    }
}

impl<const N: usize> From<[Pair; N]> for Meta {
    fn from(pairs: [Pair; N]) -> Self {
        Self::from_iter(pairs)
    }
}

impl From<BTreeMap<String, String>> for Meta {
    fn from(map: BTreeMap<String, String>) -> Self {
        Self::from_iter(map)
    }
}

impl From<Meta> for BTreeMap<String, String> {
    fn from(meta: Meta) -> Self {
        Self::from_iter(meta)
    }
}

impl IntoIterator for Meta {
    type Item = Pair;
    type IntoIter = std::vec::IntoIter<Pair>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.map(Arc::unwrap_or_clone).unwrap_or_default().into_iter()
    }
}

impl<'a> IntoIterator for &'a Meta {
    type Item = (&'a String, &'a String);
    type IntoIter = Pairs<'a>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K: AsRef<str> + ?Sized> Index<&K> for Meta {
    type Output = String;

    #[track_caller]
    fn index(&self, key: &K) -> &String {
        self.get(key.as_ref()).expect("there is a label with this key")
    }
}

impl PartialEq<BTreeMap<String, String>> for Meta {
    fn eq(&self, other: &BTreeMap<String, String>) -> bool {
        self.iter().eq(other)
    }
}

impl fmt::Debug for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

impl Serialize for Meta {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self)
    }
}

impl FromJson for Meta {
    fn read(from: &mut dyn Input) -> Read<Self> {
        let mut pairs = Vec::new();
        from.map(&mut |key, value| {
            pairs.push((key, read_or_default(value)?));
            Ok(())
        })?;
        Ok(Self::from_iter(pairs))
    }
}

impl Plain for Meta {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn it_agrees_with_a_map(steps in prop::collection::vec((0..4, "[a-d]", "[xy]"), 0..30)) {
            let (mut meta, mut map) = (Meta::new(), BTreeMap::new());
            for (step, key, value) in steps {
                let (earlier, earlier_map) = (meta.clone(), map.clone());
                let pair = || (key.clone(), value.clone());
                match step {
                    0 => prop_assert_eq!(meta.insert(pair().0, pair().1), map.insert(pair().0, pair().1)),
                    1 => prop_assert_eq!(meta.remove(&key), map.remove(&key)),
                    2 => {
                        meta.extend([(key.clone(), "z".to_owned()), pair()]);
                        map.extend([pair()]);
                    }
                    _ => {
                        meta.retain(|_, held| *held == value);
                        map.retain(|_, held| *held == value);
                    }
                }
                prop_assert_eq!((meta.get(&key), meta.is_empty()), (map.get(&key), map.is_empty()));
                prop_assert!(meta == map && earlier == earlier_map);
                prop_assert_eq!(&meta, &Meta::from(map.clone()));
            }
        }
    }
}
