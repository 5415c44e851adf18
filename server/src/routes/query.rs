//! Answers a read: permissions, filter, encoding, blocking, and Consul's headers.

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use watchpost::acl::{Authorizer, Permissions, Readable};
use watchpost::filter::{Filter, Filterable};
use watchpost::{CatalogView, Indexed};

use super::params::Params;
use crate::blocked::{Encoded, Found};
use crate::http::{ApiError, header};

pub type Answer = Result<Response, ApiError>;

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
    headers.insert(header::INDEX, index.into());
    headers.insert(header::KNOWN_LEADER, HeaderValue::from_static("true"));
    headers.insert(header::LAST_CONTACT, HeaderValue::from_static("0"));
    headers
}

fn to_json(value: &impl Serialize, pretty: bool) -> Result<Bytes, ApiError> {
    let json = if pretty { serde_json::to_vec_pretty(value) } else { serde_json::to_vec(value) };
    json.map(Bytes::from).map_err(ApiError::internal)
}

fn json_response(body: Bytes) -> Response {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
}
