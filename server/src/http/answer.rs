//! Answers a read: permissions, filter, encoding, blocking, and Consul's headers.

use std::sync::Arc;
use std::time::Instant;

use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use watchpost::acl::{Authorizer, Readable};
use watchpost::filter::{Filter, Filterable};
use watchpost::unstable::Allowance;
use watchpost::{CatalogView, Indexed, Wait};

use crate::http::ApiError;
use crate::http::blocked::{Encoded, Encoding, Found, Halt, Key, Reading, SharedQueries, Size};
use crate::http::json::{Json, encode, json_response};
use crate::http::outflow::{Queue, Seat, Seats};
use crate::http::params::{Params, Reader};
use crate::net::header;
use crate::node::Server;

/// Each may keep a copy of a whole table until its client has read it.
static COPIES: Seats = Seats::new(4, "large answers of this kind");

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
        T: Serialize + Send + Sync + 'static,
        Q: Fn(CatalogView<'_, '_>, &Reader) -> Indexed<T> + Send + Sync + 'static,
    {
        self.find(move |view, caller| Ok(query(view, caller).map(Ok))).await
    }

    /// As [`answer`](Self::answer), for a query that may be refused or find nothing.
    pub async fn find<T, Q>(self, query: Q) -> Answer
    where
        T: Serialize + Send + Sync + 'static,
        Q: Fn(CatalogView<'_, '_>, &Reader) -> Found<T> + Send + Sync + 'static,
    {
        let (server, wait, start) = (&self.server, self.wait(), Instant::now());
        let evaluation = Evaluation { query, reading: self.reading.clone(), blocks: self.blocks() };
        let mut seat = None;
        let (encoded, queue) = if self.blocks() && !server.is_foreign_index(&wait).await {
            (
                evaluation.when_changed(server, &self.queries, self.path, wait, start).await,
                Queue::Unlimited,
            )
        } else {
            let queue = if self.blocks() { Queue::Unlimited } else { Queue::Limited };
            (evaluation.now(server, self.copies.then_some(&mut seat)).await, queue)
        };
        let Indexed { index, value: Encoding { body, is_filtered }, .. } =
            encoded.map_err(|halt| match halt {
                Halt::Refused(error) => error,
                Halt::TooLarge => ApiError::internal("a large query was cut short"),
            })?;
        let mut headers = index_headers(index);
        if is_filtered {
            headers.insert(header::FILTERED, HeaderValue::from_static("true"));
        }
        let response = match body {
            Ok(body) => match seat {
                Some(seat) => body.into_response_from(seat)?,
                None => body.into_response(queue).await?,
            },
            Err(absent) => absent.into_response(),
        };
        Ok((headers, response).into_response())
    }

    /// Answers with a small value that has no index.
    pub fn json(&self, value: &impl Serialize) -> Answer {
        let mut text = Vec::new();
        encode(value, self.reading.pretty, &mut text).map_err(ApiError::internal)?;
        Ok(json_response(text.into()))
    }

    /// As [`json`](Self::json), for a value that may be large.
    pub async fn send(&self, value: impl Serialize + Send + Sync + 'static) -> Answer {
        let pretty = self.reading.pretty;
        for size in Size::ALL {
            if let Some((_, bytes)) = size.limits()
                && let Some(body) = size.run(|| Json::kept(&value, pretty, bytes)).await?
            {
                return body.into_response(Queue::Unlimited).await;
            }
        }
        Size::Large.run(|| Json::of(value, pretty)).await?.into_response(Queue::Unlimited).await
    }
}

struct Evaluation<Q> {
    query: Q,
    reading: Reading,
    blocks: bool,
}

impl<T, Q> Evaluation<Q>
where
    T: Serialize + Send + Sync + 'static,
    Q: Fn(CatalogView<'_, '_>, &Reader) -> Found<T> + Send + Sync + 'static,
{
    /// A large answer that copies takes its seat first, so that those who wait hold nothing.
    async fn now(&self, server: &Server, seat: Option<&mut Option<Seat>>) -> Encoded {
        let run_at = |size: Size| size.run(move || self.run(server.catalog.read().view(), size));
        for size in [Size::Small, Size::Medium] {
            match run_at(size).await {
                Err(Halt::TooLarge) => {}
                encoded => return encoded,
            }
        }
        if let Some(seat) = seat {
            *seat = Some(COPIES.take(Queue::Unlimited).await?);
        }
        run_at(Size::Large).await
    }

    async fn when_changed(
        self,
        server: &Server,
        queries: &SharedQueries,
        path: String,
        wait: Wait,
        start: Instant,
    ) -> Encoded {
        let this = Arc::new(self);
        let mut key = Key { path, reading: this.reading.clone(), size: Size::Small };
        queries.find_size(&mut key);
        loop {
            let (this, size) = (Arc::clone(&this), key.size);
            let make = || server.catalog.shared_query(move |view| this.run(view, size));
            let rest = wait.clone().at_most(wait.limit().saturating_sub(start.elapsed()));
            match queries.wait(key.clone(), &rest, make).await {
                Err(Halt::TooLarge) if size != Size::Large => key.size = size.next(),
                encoded => return encoded,
            }
        }
    }

    fn run(&self, view: CatalogView<'_, '_>, size: Size) -> Encoded {
        let Reading { secret, scope, selection, pretty, .. } = &self.reading;
        // Read through the same view, so that a change to the token is a change to the result.
        let caller = Reader::resolve(view, *secret)?;
        let view = view.in_scope(scope).only(selection);
        let allowance = size.limits().map(|(rows, _)| Allowance::of_rows(rows));
        let view = allowance.as_ref().map_or(view, |allowance| view.within(allowance));
        let found = (self.query)(view, &caller.value);
        if allowance.as_ref().is_some_and(Allowance::is_exceeded) {
            return Err(Halt::TooLarge);
        }
        let Indexed { index, value: (found, caller), .. } = found?.zip(caller);
        let body = match (found, size.limits()) {
            (Ok(value), Some((_, bytes))) => {
                Ok(Json::kept(&value, *pretty, bytes)?.ok_or(Halt::TooLarge)?)
            }
            (Ok(value), None) if self.blocks => Ok(Json::of(value, *pretty)?.comparable()?),
            (Ok(value), None) => Ok(Json::of(value, *pretty)?),
            (Err(absent), _) => Err(absent),
        };
        Ok(Indexed::new(index, Encoding { body, is_filtered: caller.is_told_of_hidden_rows() }))
    }
}

pub fn index_headers(index: u64) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(4);
    headers.insert(header::INDEX, index.into());
    headers.insert(header::KNOWN_LEADER, HeaderValue::from_static("true"));
    headers.insert(header::LAST_CONTACT, HeaderValue::from_static("0"));
    headers
}
