//! What holds for every gRPC call.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Frame;
use tonic::Status;
use watchpost::Signal;

use crate::net::foreign_header;
use crate::net::tasks::until_fired;
use crate::node::Server;

pub async fn guard(
    State((server, bound)): State<(Arc<Server>, SocketAddr)>,
    request: Request,
    next: Next,
) -> Response {
    let foreign = foreign_header(&request, bound, &server.own.node.name);
    match foreign.and_then(|header| server.refusal_of_page(header)) {
        Some(cause) => Status::permission_denied(cause).into_http(),
        None if !server.is_servable() => {
            Status::unavailable("this server has not joined a cluster yet").into_http()
        }
        None => next.run(request).await,
    }
}

/// Health and reflection have endless streams too, which would otherwise hold up the exit.
pub async fn end_at_shutdown(State(shutdown): State<Signal>, response: Response) -> Response {
    end_when(shutdown, "the server is shutting down", response)
}

pub fn end_when(signal: Signal, cause: &'static str, response: Response) -> Response {
    // Such an answer must end with its headers.
    if response.headers().contains_key(Status::GRPC_STATUS) {
        return response;
    }
    let stopped = async move { until_fired(&signal).await };
    // A call that ends by itself has sent its own trailers, and hyper reads nothing after those.
    let farewell = stream::once(async move {
        let mut trailers = HeaderMap::new();
        let status = Status::unavailable(cause);
        status.add_header(&mut trailers).map_err(axum::Error::new)?;
        Ok(Frame::trailers(trailers))
    });
    response.map(|body| {
        Body::new(StreamBody::new(BodyStream::new(body).take_until(stopped).chain(farewell)))
    })
}
