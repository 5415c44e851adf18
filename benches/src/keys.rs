//! Lookup keys that are laid out before the clock starts.

use std::ops::Range;

use watchpost_store::View;

use crate::rows::SERVICES;

/// Primary keys in one buffer, in order of use, so that fetching the next one misses no cache.
#[derive(Clone, Debug, Default)]
pub struct KeyList {
    text: String,
    /// Where each key's node starts, where its id starts, and where that ends.
    bounds: Vec<[u32; 3]>,
}

impl KeyList {
    /// Adds a key at the end.
    pub fn push(&mut self, (node, id): (&str, &str)) {
        self.bounds.push(["", node, id].map(|part| {
            self.text.push_str(part);
            u32::try_from(self.text.len()).expect("the keys fit in 4 GiB")
        }));
    }

    /// Key number `i`.
    #[inline]
    pub fn get(&self, i: usize) -> (&str, &str) {
        let [node, id, end] = self.bounds[i].map(|offset| offset as usize);
        (&self.text[node..id], &self.text[id..end])
    }

    /// Looks up the keys numbered `which`, for a watching view to record.
    pub fn read(&self, view: View<'_, '_>, which: Range<usize>) {
        for i in which {
            std::hint::black_box(view.get(&SERVICES, self.get(i)));
        }
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for KeyList {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(keys: I) -> Self {
        let mut list = Self::default();
        keys.into_iter().for_each(|key| list.push(key));
        list
    }
}
