//! Lets records with equal tags or equal labels hold one copy between them.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

use foldhash::fast::RandomState;

use super::{Meta, Tags};

/// Past this many lists of a kind, all are forgotten. Each then gets one more copy, at worst.
const MOST_KNOWN: usize = 28_000;

/// The lists that were stored lately. It keeps none of them alive.
#[derive(Debug, Default)]
pub(crate) struct Sharing {
    tags: Known<String>,
    meta: Known<(String, String)>,
}

/// By hash.
#[derive(Debug, Default)]
struct Known<T>(HashMap<u64, Weak<Vec<T>>, RandomState>);

impl Sharing {
    pub(crate) fn share_tags(&mut self, tags: &mut Tags) {
        tags.0.iter_mut().for_each(|list| self.tags.share(list));
    }

    pub(crate) fn share_meta(&mut self, meta: &mut Meta) {
        meta.0.iter_mut().for_each(|list| self.meta.share(list));
    }
}

impl<T: Hash + Eq> Known<T> {
    fn share(&mut self, list: &mut Arc<Vec<T>>) {
        let hash = self.0.hasher().hash_one(&*list);
        if let Some(equal) = self.0.get(&hash).and_then(Weak::upgrade).filter(|it| it == list) {
            *list = equal;
            return;
        }
        if self.0.len() >= MOST_KNOWN {
            self.0.clear();
        }
        Arc::get_mut(list).into_iter().for_each(Vec::shrink_to_fit);
        self.0.insert(hash, Arc::downgrade(list));
    }
}
