//! Answers the peers that dial this server.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_TYPE, SERVER, USER_AGENT};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::time::timeout;
use watchpost::Secret;
use watchpost::peering::{Code, Connection, Status};

use super::frames::{Frames, frame};
use super::pump::pump;
use super::{CONSUL_DIALLER_BYTES, EXCHANGE_SECRET, GRPC, PRODUCT, STREAM_RESOURCES, status};
use crate::grpc::proto::peerstream::{ExchangeSecretRequest, ExchangeSecretResponse};
use crate::net::tasks::may_block;
use crate::node::Server;

const REQUEST_TIME: Duration = Duration::from_secs(10);

pub fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route(STREAM_RESOURCES, post(stream_resources))
        .route(EXCHANGE_SECRET, post(exchange_secret))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&server), refuse_if_unsafe))
        .with_state(server)
}

async fn refuse_if_unsafe(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Response {
    match server.peers.refusal {
        Some(cause) => tonic::Status::permission_denied(cause).into_http(),
        None => next.run(request).await,
    }
}

async fn stream_resources(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let (ours, theirs) = Connection::pair();
    tokio::spawn(may_block(server.peers.peerings.accept(theirs)));
    let (messages, pump) = pump(ours, CONSUL_DIALLER_BYTES);
    // gRPC's libraries always name themselves, and the first release of this server did not.
    if headers.get(USER_AGENT).is_none_or(|agent| agent == PRODUCT) {
        pump.lift_send_limit();
    }
    let pumping = tokio::spawn(async move { pump.run(ready(Ok(Frames::new(body)))).await });
    answer(messages, async { pumping.await.unwrap_or_else(|it| Status::new(Code::INTERNAL, it)) })
}

async fn exchange_secret(State(server): State<Arc<Server>>, body: Body) -> Response {
    let exchange = async {
        let late = |_| Status::new(Code::DEADLINE_EXCEEDED, "the request did not come in time");
        let request: ExchangeSecretRequest =
            timeout(REQUEST_TIME, Frames::new(body).only()).await.map_err(late)??;
        let secret = Secret::new(request.establishment_secret);
        may_block(server.peers.peerings.exchange_secret(&request.peer_id, &secret)).await
    };
    match exchange.await {
        Ok(secret) => {
            let message = frame(&ExchangeSecretResponse { stream_secret: secret.reveal().into() });
            answer(stream::iter([Ok(Frame::data(message))]), ready(Status::new(Code::OK, "")))
        }
        Err(refusal) => status::to_grpc(&refusal).into_http(),
    }
}

fn answer(
    messages: impl Stream<Item = Result<Frame<Bytes>, Infallible>> + Send + 'static,
    ending: impl Future<Output = Status> + Send + 'static,
) -> Response {
    let trailers = stream::once(async {
        let mut trailers = HeaderMap::new();
        // The code goes in first, and the rest is escaped.
        _ = status::to_grpc(&ending.await).add_header(&mut trailers);
        Ok(Frame::trailers(trailers))
    });
    (
        [(CONTENT_TYPE, GRPC), (SERVER, PRODUCT)],
        Body::new(StreamBody::new(messages.chain(trailers))),
    )
        .into_response()
}
