//! Raft's own threads, on which no client's work runs, so that no query delays a heartbeat.

use std::io;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyStream, StreamBody};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use watchpost::unstable::abridge;

use crate::net::tasks::run_on;

/// One can parse a large message while the other keeps time.
const THREADS: usize = 2;

pub fn raft_runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(THREADS)
        .thread_name("watchpost-raft")
        .enable_all()
        .build()
}

/// The members share a port with clients. This layer has `runtime` answer those, body and all.
pub(super) async fn answer_on(
    State(runtime): State<Handle>,
    request: Request,
    next: Next,
) -> Result<Response, (StatusCode, String)> {
    let response = run_on(&runtime, next.run(request)).await.map_err(|error| {
        let cause = abridge(error.to_string());
        tracing::error!("a request failed: {cause:?}");
        (StatusCode::INTERNAL_SERVER_ERROR, cause)
    })?;
    // A refusal in gRPC must end with its headers.
    Ok(response.map(|body| if body.is_end_stream() { body } else { made_on(&runtime, body) }))
}

fn made_on(runtime: &Handle, body: Body) -> Body {
    let (sender, mut made) = mpsc::channel(1);
    let maker = AbortOnDropHandle::new(runtime.spawn(async move {
        let mut frames = BodyStream::new(body);
        while let Ok(place) = sender.reserve().await
            && let Some(frame) = frames.next().await
        {
            place.send(frame);
        }
    }));
    Body::new(StreamBody::new(stream::poll_fn(move |context| {
        let _until_the_body_is_dropped = &maker;
        made.poll_recv(context)
    })))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use axum::Router;
    use axum::middleware::from_fn_with_state;
    use tonic::codegen::Service;

    use super::*;

    fn thread() -> String {
        std::thread::current().name().unwrap_or_default().to_owned()
    }

    #[test]
    fn a_clients_answer_and_its_body_are_made_off_rafts_threads() -> anyhow::Result<()> {
        let clients = Builder::new_multi_thread().thread_name("clients").build()?;
        let handler = || async {
            let later = stream::once(async { Ok::<_, Infallible>(thread()) });
            ([("made-on", thread())], Body::from_stream(later))
        };
        let layer = from_fn_with_state(clients.handle().clone(), answer_on);
        let mut router: Router = Router::new().fallback(handler).layer(layer);
        let raft = raft_runtime()?;
        raft.block_on(raft.spawn(async move {
            let (head, body) = router.call(Request::new(Body::empty())).await?.into_parts();
            assert_eq!(head.headers["made-on"], "clients");
            assert_eq!(axum::body::to_bytes(body, usize::MAX).await?, "clients");
            Ok(())
        }))?
    }
}
