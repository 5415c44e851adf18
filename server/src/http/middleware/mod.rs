//! What happens to every request before its route answers it, and to every answer after.
//!
//! The steps are plain calls in one layer. Each further layer would clone and box those below it for
//! every request, and a blocked query would hold them all.

mod access;
mod consistency;
mod forward;
mod passed;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use self::access::{add_default_policy, refuse_foreign_page};
use self::passed::Passed;
use super::Api;
use super::answer::Answer;
use super::measure::Stopwatch;

pub async fn around_api(State(api): State<Api>, request: Request, next: Next) -> Response {
    let (server, stopwatch) = (&api.server, Stopwatch::start(&request));
    let answer = async {
        refuse_foreign_page(server, &request)?;
        let mut request = request;
        // Boxed, like all that few requests need, or every blocked query would carry room for it.
        if let Some(to) = forward::destination(server, &request)? {
            match Box::pin(forward::pass_on(server, to, request)).await? {
                Passed::Answered(response) => return Ok(response),
                Passed::Returned(returned) => request = returned,
            }
        }
        match consistency::cluster_to_ask(server, &request) {
            Some(cluster) => {
                Box::pin(consistency::when_fresh(server, cluster, request, next)).await
            }
            None => Ok(next.run(request).await),
        }
    };
    finish(&api, stopwatch, answer.await)
}

/// The page's files need no leader, and are never another datacenter's.
pub async fn around_files(State(api): State<Api>, request: Request, next: Next) -> Response {
    let stopwatch = Stopwatch::start(&request);
    let answer = match refuse_foreign_page(&api.server, &request) {
        Ok(()) => Ok(next.run(request).await),
        Err(refusal) => Err(refusal),
    };
    finish(&api, stopwatch, answer)
}

fn finish(api: &Api, stopwatch: Stopwatch, answer: Answer) -> Response {
    let mut response = answer.into_response();
    add_default_policy(&api.server, &mut response);
    api.measures.count(stopwatch, response.status());
    response
}
