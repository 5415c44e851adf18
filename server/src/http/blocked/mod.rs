//! The queries that requests are blocked on. Equal ones share an evaluation and an encoded body.

mod memo;
mod reading;
mod size;

use std::pin::pin;
use std::sync::Arc;

use axum::http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use watchpost::runtime::Pool;
use watchpost::{SharedQuery, Wait};

use self::memo::Memos;
pub use self::memo::{Held, Memo};
pub use self::reading::{Encoded, Encoding, Found, Halt, Key, Reading};
pub use self::size::Size;
use crate::http::ApiError;

/// A compiled regex can take a hundred times the memory of the rest of a blocked query.
const MOST_WITH_REGEXES: usize = 256;

/// The queries that callers are blocked on.
pub struct SharedQueries {
    queries: Pool<Key, Blocked>,
    pub memos: Memos<Key>,
    regex_places: Arc<Semaphore>,
}

struct Blocked {
    /// `None` only while it is being dropped.
    query: Option<SharedQuery<Encoded>>,
    size: Size,
    _regex_place: Option<OwnedSemaphorePermit>,
}

impl Default for SharedQueries {
    fn default() -> Self {
        Self {
            queries: Pool::default(),
            memos: Memos::default(),
            regex_places: Arc::new(Semaphore::new(MOST_WITH_REGEXES)),
        }
    }
}

impl SharedQueries {
    /// How many callers are blocked, and on how many different queries.
    pub fn count(&self) -> (usize, usize) {
        (self.queries.holders(), self.queries.count())
    }

    /// Gives `key` the size at which its query is being waited on or was lately answered, or else the smallest.
    pub fn find_size(&self, key: &mut Key) {
        for size in Size::ALL.into_iter().rev() {
            key.size = size;
            if self.queries.get(key).is_some() || self.memos.has(key) {
                return;
            }
        }
    }

    /// Waits on the query with this key, which is made if nobody else is waiting on it.
    pub async fn wait(
        &self,
        key: &Key,
        wait: &Wait,
        make: impl FnOnce() -> SharedQuery<Encoded>,
    ) -> Encoded {
        let Key { reading, size, .. } = key;
        let blocked = self.queries.try_join(key, || {
            let place = self.regex_place(reading);
            place.map(|place| Blocked { query: Some(make()), size: *size, _regex_place: place })
        })?;
        let query = blocked.query.as_ref().expect("it is still held");
        Encoded::clone(&*size.drive(pin!(query.wait(wait))).await)
    }

    fn regex_place(&self, reading: &Reading) -> Result<Option<OwnedSemaphorePermit>, ApiError> {
        if !reading.filter.contains("matches") {
            return Ok(None);
        }
        Arc::clone(&self.regex_places).try_acquire_owned().map(Some).map_err(|_| {
            let cause = format!(
                "{MOST_WITH_REGEXES} different blocked queries already filter with `matches`, which is the limit"
            );
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, cause)
        })
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // Freeing a large result, and all that it watches, takes about as long as making it.
        if let (Size::Medium | Size::Large, Ok(runtime)) = (self.size, Handle::try_current()) {
            let query = self.query.take();
            runtime.spawn_blocking(move || drop(query));
        }
    }
}
