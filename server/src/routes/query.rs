//! Answers a read: permissions, filter, encoding, blocking, and Consul's headers.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde::Serialize;
use watchpost::{
    Authorizer, CatalogView, Filter, Filterable, Indexed, Permissions, Readable, SharedQuery,
};

use crate::http::{ApiError, Params, Reading};

pub type Answer = Result<Response, ApiError>;

/// The outer error is answered at once. The inner one, a 404, has an index and can be waited out.
pub type Found<T> = Result<Indexed<Result<T, ApiError>>, ApiError>;

type Encoded = Found<Bytes>;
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
struct Share<'a> {
    queries: &'a SharedQueries,
    key: Arc<Key>,
    query: SharedQuery<Encoded>,
}

impl SharedQueries {
    /// How many callers are blocked, and on how many different queries.
    pub fn count(&self) -> (usize, usize) {
        let queries = &self.0.lock().queries;
        (queries.values().map(|(_, callers)| callers).sum(), queries.len())
    }

    fn join(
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

impl Params {
    /// Answers with the rows that the caller may read and the filter keeps.
    pub async fn rows<T, Q>(self, query: Q) -> Answer
    where
        T: Filterable + Send + Sync + 'static,
        Q: Fn(CatalogView<'_, '_>) -> Indexed<Vec<T>> + Send + Sync + 'static,
        T: Readable + Serialize,
    {
        let filter = Filter::<T>::parse(&self.reading.filter)?;
        self.answer(move |view, caller| {
            query(view).map(|rows| {
                let mut rows = caller.readable(rows);
                rows.retain(|row| filter.matches(row));
                rows
            })
        })
        .await
    }

    /// Answers with whatever `query` gives, which must leave out what the caller may not read.
    pub async fn answer<T, Q>(self, query: Q) -> Answer
    where
        T: Serialize,
        Q: Fn(CatalogView<'_, '_>, &Permissions) -> Indexed<T> + Send + Sync + 'static,
    {
        self.find(move |view, caller| Ok(query(view, caller).map(Ok))).await
    }

    /// As [`answer`](Self::answer), for a query that may be refused or find nothing.
    pub async fn find<T, Q>(self, query: Q) -> Answer
    where
        T: Serialize,
        Q: Fn(CatalogView<'_, '_>, &Permissions) -> Found<T> + Send + Sync + 'static,
    {
        let (agent, wait, reading) = (&self.agent, self.wait(), self.reading.clone());
        let encode = move |view: CatalogView<'_, '_>| -> Encoded {
            // Read through the same view, so that a change to the token is a change to the result.
            let caller = Permissions::resolve(view, reading.secret)?;
            let found =
                query(view.in_scope(&reading.scope).only(&reading.selection), &caller.value)?;
            Ok(found.zip(caller).map(|(found, _)| to_json(&found?, reading.pretty)))
        };
        let encoded = if self.blocks() {
            let share = agent
                .queries
                .join((self.path, self.reading), || agent.catalog.shared_query(encode))?;
            Encoded::clone(&*share.query.wait(&wait).await)
        } else {
            encode(agent.catalog.read().view())
        }?;
        Ok((index_headers(encoded.index), encoded.value.map(json_response)).into_response())
    }

    /// Answers with a value that has no index.
    pub fn json(&self, value: &impl Serialize) -> Answer {
        to_json(value, self.reading.pretty).map(json_response)
    }
}

pub fn index_headers(index: u64) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(4);
    headers.insert("x-consul-index", index.into());
    headers.insert("x-consul-knownleader", HeaderValue::from_static("true"));
    headers.insert("x-consul-lastcontact", HeaderValue::from_static("0"));
    headers
}

fn to_json(value: &impl Serialize, pretty: bool) -> Result<Bytes, ApiError> {
    let json = if pretty { serde_json::to_vec_pretty(value) } else { serde_json::to_vec(value) };
    json.map(Bytes::from).map_err(ApiError::internal)
}

fn json_response(body: Bytes) -> Response {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
}
