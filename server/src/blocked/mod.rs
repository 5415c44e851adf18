//! The queries that requests are blocked on. Equal ones share an evaluation and an encoded body.

mod pool;

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use watchpost::acl::SecretHash;
use watchpost::chain::ChainRequest;
use watchpost::{Indexed, Scope, Selection, SharedQuery, Wait};

pub use self::pool::Size;
use crate::http::ApiError;
use crate::http::json::Json;

/// With the path, all that decides the body of a read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    pub secret: Option<SecretHash>,
    pub scope: Scope,
    pub selection: Selection,
    pub filter: String,
    pub pretty: bool,
    /// The parameters that only some routes read, in order.
    pub arguments: Vec<(&'static str, String)>,
    /// What a request for a discovery chain asks, its body included.
    pub chain: Option<Box<ChainRequest>>,
}

/// The outer error is answered at once. The inner one, a 404, has an index and can be waited out.
pub type Found<T> = Result<Indexed<Result<T, ApiError>>, ApiError>;

pub type Encoded = Result<Indexed<Encoding>, Halt>;

#[derive(Clone, PartialEq)]
pub struct Encoding {
    pub body: Result<Json, ApiError>,
    /// Whether the caller is told that their token left rows out.
    pub is_filtered: bool,
}

#[derive(Clone)]
pub enum Halt {
    Refused(ApiError),
    /// The query does not fit the size that it was tried at.
    TooLarge,
}

impl<E: Into<ApiError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

/// A path and its parameters. The token is among them, so different permissions never share.
type Key = (String, Reading, Size);

/// The queries that callers are blocked on, each with their number.
#[derive(Default)]
pub struct SharedQueries(Mutex<Blocked>);

#[derive(Default)]
struct Blocked {
    queries: HashMap<Arc<Key>, Counted>,
    with_regexes: usize,
}

/// A compiled regex can take a hundred times the memory of the rest of a blocked query.
const MOST_WITH_REGEXES: usize = 256;

fn may_have_regex((_, reading, _): &Key) -> bool {
    reading.filter.contains("matches")
}

/// A query, and how many requests wait on it.
type Counted = (SharedQuery<Encoded>, usize);

/// One caller's share in a query.
struct Share<'a> {
    queries: &'a SharedQueries,
    key: Arc<Key>,
}

impl SharedQueries {
    /// How many callers are blocked, and on how many different queries.
    pub fn count(&self) -> (usize, usize) {
        let queries = &self.0.lock().queries;
        (queries.values().map(|(_, callers)| callers).sum(), queries.len())
    }

    /// Gives `key` the size at which its query is being waited on, or else the smallest.
    pub fn find_size(&self, key: &mut Key) {
        let queries = &self.0.lock().queries;
        for size in Size::ALL.into_iter().rev() {
            key.2 = size;
            if queries.contains_key(key) {
                return;
            }
        }
    }

    /// Waits on the query with this key, which is made if nobody else is waiting on it.
    pub async fn wait(
        &self,
        key: Key,
        wait: &Wait,
        make: impl FnOnce() -> SharedQuery<Encoded>,
    ) -> Encoded {
        // The share is dropped last, so that it frees the query.
        let (share, query) = self.join(key, make)?;
        Encoded::clone(&*share.key.2.drive(query.wait(wait)).await)
    }

    fn join(
        &self,
        key: Key,
        make: impl FnOnce() -> SharedQuery<Encoded>,
    ) -> Result<(Share<'_>, SharedQuery<Encoded>), ApiError> {
        let Blocked { queries, with_regexes } = &mut *self.0.lock();
        if may_have_regex(&key) && !queries.contains_key(&key) {
            if *with_regexes == MOST_WITH_REGEXES {
                let cause = format!(
                    "{MOST_WITH_REGEXES} different blocked queries already filter with `matches`, which is the limit"
                );
                return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, cause));
            }
            *with_regexes += 1;
        }
        let entry = queries.entry(Arc::new(key));
        let key = Arc::clone(entry.key());
        let (query, callers) = entry.or_insert_with(|| (make(), 0));
        *callers += 1;
        Ok((Share { queries: self, key }, query.clone()))
    }

    /// Gives the query if this was its last caller, to be freed outside the lock.
    fn leave(&self, key: &Key) -> Option<SharedQuery<Encoded>> {
        let Blocked { queries, with_regexes } = &mut *self.0.lock();
        let (_, callers) = queries.get_mut(key)?;
        *callers -= 1;
        if *callers > 0 {
            return None;
        }
        *with_regexes -= usize::from(may_have_regex(key));
        queries.remove(key).map(|(query, _)| query)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let last = self.queries.leave(&self.key);
        // Freeing a large result, and all that it watches, takes about as long as making it.
        if let (Size::Medium | Size::Large, Some(_), Ok(runtime)) =
            (self.key.2, &last, Handle::try_current())
        {
            runtime.spawn_blocking(move || drop(last));
        }
    }
}
