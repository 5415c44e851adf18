//! Answers a read, at once or when it changes, with Consul's headers.

use std::sync::Arc;
use std::time::Instant;

use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use watchpost::runtime::Clock;
use watchpost::store::Pace;
use watchpost::{CatalogView, Indexed, Signal, WatchSet};

use crate::http::ApiError;
use crate::http::blocked::{Encoding, Found, Halt, Size};
use crate::http::evaluation::{Evaluation, Keeps, Query, Run};
use crate::http::json::{Json, encode, json_response};
use crate::http::outflow::Queue;
use crate::http::params::{Asked, Params, Reader};
use crate::net::header;

pub type Answer = Result<Response, ApiError>;

impl Params {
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
        self.find_and_encode(query, |run, value| run.encode(value)).await
    }

    /// As [`find`](Self::find), for a value that has a cheaper way to its body.
    pub async fn find_and_encode<T: 'static, Q>(
        self,
        query: Q,
        encode: fn(&Run<'_>, T) -> Result<Json, Halt>,
    ) -> Answer
    where
        Q: Fn(CatalogView<'_, '_>, &Reader) -> Found<T> + Send + Sync + 'static,
    {
        let query = move |view: CatalogView<'_, '_>, run: &Run<'_>| {
            let found = query(view, run.caller);
            run.check_size()?;
            let Indexed { index, value, .. } = found?;
            let body = match value {
                Ok(value) => Ok(encode(run, value)?),
                Err(absent) => Err(absent),
            };
            Ok(Indexed::new(index, body))
        };
        self.evaluate(Box::new(query), Keeps::Nothing).await
    }

    pub(super) async fn evaluate(self, query: Box<Query>, keeps: Keeps) -> Answer {
        let (server, wait, start) = (&self.server, self.wait(), Instant::now());
        let (queries, reading) = (Arc::clone(&self.queries), self.reading.clone());
        let evaluation = Evaluation { query, keeps, queries, reading, blocks: self.blocks() };
        let mut seat = None;
        let (encoded, queue) = if self.blocks() && !Box::pin(server.is_foreign_index(&wait)).await {
            // Boxed, or every read would carry room for the wait.
            let waiting = Arc::new(evaluation).when_changed(server, self.asked.path, wait, start);
            (Box::pin(waiting).await, Queue::Unlimited)
        } else {
            let queue = if self.blocks() { Queue::Unlimited } else { Queue::Limited };
            (evaluation.now(server, self.asked.path, self.copies.then_some(&mut seat)).await, queue)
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
}

impl Asked {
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

pub fn index_headers(index: u64) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(4);
    headers.insert(header::INDEX, index.into());
    headers.insert(header::KNOWN_LEADER, HeaderValue::from_static("true"));
    headers.insert(header::LAST_CONTACT, HeaderValue::from_static("0"));
    headers
}

/// Waits until what `read` gives has another hash than that of `?hash`, or the wait is over. It is
/// for answers that have no index of their own.
pub async fn when_hash_differs<T>(
    asked: &Asked,
    shutdown: &Signal,
    mut read: impl FnMut(&WatchSet) -> Result<(u64, T), ApiError>,
) -> Result<(String, T), ApiError> {
    let (known, mut pace) = (asked.argument("hash")?, Pace::new());
    let deadline = Clock::system().timer(asked.wait_until(shutdown).limit());
    loop {
        let (watch, ends) = (WatchSet::named("requests by hash"), [shutdown, deadline.signal()]);
        let (hash, value) = read(&watch)?;
        let hash = format!("{hash:016x}");
        if known != Some(&hash) || ends.iter().any(|it| it.is_fired()) {
            return Ok((hash, value));
        }
        ends.iter().for_each(|end| watch.add_signal(end));
        pace.wait(watch.changed()).await;
    }
}
