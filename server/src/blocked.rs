//! The queries that requests are blocked on. Equal ones share an evaluation and an encoded body.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::StatusCode;
use parking_lot::Mutex;
use watchpost::acl::SecretHash;
use watchpost::chain::ChainRequest;
use watchpost::{Indexed, Scope, Selection, SharedQuery};

use crate::http::ApiError;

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

pub type Encoded = Found<Bytes>;
/// A path and its parameters. The token is among them, so different permissions never share.
type Key = (String, Reading);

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

fn may_have_regex((_, reading): &Key) -> bool {
    reading.filter.contains("matches")
}

/// A query, and how many requests wait on it.
type Counted = (SharedQuery<Encoded>, usize);

/// One caller's share in a query.
pub struct Share<'a> {
    queries: &'a SharedQueries,
    key: Arc<Key>,
    pub query: SharedQuery<Encoded>,
}

impl SharedQueries {
    /// How many callers are blocked, and on how many different queries.
    pub fn count(&self) -> (usize, usize) {
        let queries = &self.0.lock().queries;
        (queries.values().map(|(_, callers)| callers).sum(), queries.len())
    }

    pub fn join(
        &self,
        key: Key,
        make: impl FnOnce() -> SharedQuery<Encoded>,
    ) -> Result<Share<'_>, ApiError> {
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
        Ok(Share { queries: self, key, query: query.clone() })
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let Blocked { queries, with_regexes } = &mut *self.queries.0.lock();
        if let Some((_, callers)) = queries.get_mut(&self.key) {
            *callers -= 1;
            if *callers == 0 {
                queries.remove(&self.key);
                *with_regexes -= usize::from(may_have_regex(&self.key));
            }
        }
    }
}
