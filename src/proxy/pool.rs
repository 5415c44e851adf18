//! One value for each key, for as long as anybody holds it.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

type Members<K, V> = Mutex<HashMap<K, Weak<Member<K, V>>>>;

pub(super) struct Pool<K: Hash + Eq, V>(Arc<Members<K, V>>);

/// Leaves its pool when it is dropped.
pub(super) struct Member<K: Hash + Eq, V> {
    pub(super) key: K,
    value: V,
    pool: Weak<Members<K, V>>,
}

impl<K: Hash + Eq + Clone, V> Pool<K, V> {
    /// `make` runs under the pool's lock, so it must be quick.
    pub(super) fn join(&self, key: &K, make: impl FnOnce() -> V) -> Arc<Member<K, V>> {
        let mut members = self.0.lock();
        members.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let pool = Arc::downgrade(&self.0);
            let member = Arc::new(Member { key: key.clone(), value: make(), pool });
            members.insert(key.clone(), Arc::downgrade(&member));
            member
        })
    }

    pub(super) fn get(&self, key: &K) -> Option<Arc<Member<K, V>>> {
        self.0.lock().get(key)?.upgrade()
    }

    pub(super) fn members(&self) -> Vec<Arc<Member<K, V>>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().len()
    }
}

impl<K: Hash + Eq, V> Default for Pool<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Hash + Eq, V> Deref for Member<K, V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<K: Hash + Eq, V> Drop for Member<K, V> {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let mut members = pool.lock();
        // A successor may already have taken the key.
        if members.get(&self.key).is_some_and(|member| member.strong_count() == 0) {
            members.remove(&self.key);
        }
    }
}
