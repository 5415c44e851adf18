//! One value for each key, for as long as anybody holds it.

#![expect(missing_debug_implementations, reason = "keys and values may hold secrets")]

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

type Members<K, V> = Mutex<HashMap<Arc<K>, Weak<Member<K, V>>>>;

/// Lets callers who ask for the same key share one value.
pub struct Pool<K: Hash + Eq, V>(Arc<Members<K, V>>);

/// A shared value. It leaves its pool when its last holder drops it, and is freed outside the
/// pool's lock.
pub struct Member<K: Hash + Eq, V> {
    key: Arc<K>,
    value: V,
    pool: Weak<Members<K, V>>,
}

impl<K: Hash + Eq + Clone, V> Pool<K, V> {
    /// The member with this key, which is made if nobody holds one. `make` runs under the pool's
    /// lock, so it must be quick.
    pub fn join(&self, key: &K, make: impl FnOnce() -> V) -> Arc<Member<K, V>> {
        let Ok(member) = self.try_join(key, || Ok::<V, Infallible>(make()));
        member
    }

    /// As [`join`](Self::join), for a value that may be refused.
    ///
    /// # Errors
    ///
    /// If `make` fails, which leaves the pool as it was.
    pub fn try_join<E>(
        &self,
        key: &K,
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<Arc<Member<K, V>>, E> {
        let mut members = self.0.lock();
        if let Some(member) = members.get(key).and_then(Weak::upgrade) {
            return Ok(member);
        }
        let (value, key) = (make()?, Arc::new(key.clone()));
        let pool = Arc::downgrade(&self.0);
        let member = Arc::new(Member { key: Arc::clone(&key), value, pool });
        members.insert(key, Arc::downgrade(&member));
        Ok(member)
    }

    /// The member with this key, if somebody holds one.
    pub fn get(&self, key: &K) -> Option<Arc<Member<K, V>>> {
        self.0.lock().get(key)?.upgrade()
    }

    /// How many members there are.
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// How many holders the members have between them.
    pub fn holders(&self) -> usize {
        self.0.lock().values().map(Weak::strong_count).sum()
    }

    pub(crate) fn members(&self) -> Vec<Arc<Member<K, V>>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }
}

impl<K: Hash + Eq, V> Default for Pool<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Hash + Eq, V> Member<K, V> {
    pub(crate) fn key(&self) -> &K {
        &self.key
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
