//! Dials the peers whose tokens this server took.

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, SERVER, TE, USER_AGENT};
use http_body_util::StreamBody;
use hyper::{Request, Response};
use tokio::runtime::Handle;
use watchpost::Secret;
use watchpost::peering::{Code, Connection, Destination, Status, Transport};
use watchpost::runtime::BoxFuture;

use super::frames::{Frames, frame};
use super::pump::pump;
use super::{CONSUL_ACCEPTOR_BYTES, EXCHANGE_SECRET, GRPC, PRODUCT, STREAM_RESOURCES, status};
use crate::grpc::proto::peerstream::{ExchangeSecretRequest, ExchangeSecretResponse};
use crate::net::address::{host_of, is_loopback_host};
use crate::net::tasks::run_on;
use crate::net::{Channel, Client, Trust};

/// The library polls its futures on threads of its own, so the work is handed to this runtime.
pub struct Dialler(pub Handle);

impl Dialler {
    async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Status>> + Send + 'static,
    ) -> Result<T, Status> {
        let stopped = |_| Status::new(Code::UNAVAILABLE, "the call was stopped");
        run_on(&self.0, work).await.map_err(stopped)?
    }
}

impl Transport for Dialler {
    fn exchange_secret(
        &self,
        to: Destination,
        peer_id: String,
        secret: Secret,
    ) -> BoxFuture<'_, Result<Secret, Status>> {
        Box::pin(self.run(async move {
            let mut channel = channel(&to).await?;
            let establishment_secret = secret.reveal().into();
            let request = frame(&ExchangeSecretRequest { peer_id, establishment_secret });
            let answer = call(&mut channel, EXCHANGE_SECRET, request.into()).await?;
            let answer: ExchangeSecretResponse = Frames::new(answer.into_body()).only().await?;
            Ok(Secret::new(answer.stream_secret))
        }))
    }

    fn connect(&self, to: Destination) -> BoxFuture<'_, Result<Connection, Status>> {
        Box::pin(self.run(async move {
            let (mut channel, (ours, theirs)) = (channel(&to).await?, Connection::pair());
            let (messages, pump) = pump(ours, CONSUL_ACCEPTOR_BYTES);
            let body = Body::new(StreamBody::new(messages));
            // It ends when `theirs` is dropped.
            tokio::spawn(async move {
                let incoming = async {
                    let answer = call(&mut channel, STREAM_RESOURCES, body).await?;
                    if answer.headers().get(SERVER).is_some_and(|server| server == PRODUCT) {
                        pump.lift_send_limit();
                    }
                    Ok(Frames::new(answer.into_body()))
                };
                pump.run(incoming).await
            });
            Ok(theirs)
        }))
    }
}

async fn channel(to: &Destination) -> Result<Channel, Status> {
    let trust = tls_for(&to.address, &to.ca_pems, &to.server_name)?;
    let opened = async { Client::new(trust)?.channel(&to.address).await };
    opened.await.map_err(|error| Status::new(Code::UNAVAILABLE, format_args!("{error:#}")))
}

pub(super) fn tls_for(
    address: &str,
    roots: &[String],
    name: &str,
) -> Result<Option<Trust>, Status> {
    let tls = match roots {
        [] if is_loopback_host(host_of(address)) => Ok(None),
        [] => Err(anyhow::anyhow!(
            "{address:?} is not a loopback address, and the token has no CA: peering off \
             loopback needs TLS, so start the peer with --tls-cert and --tls-key"
        )),
        _ => Trust::from_pems(roots, name).map(Some),
    };
    tls.map_err(|cause| Status::new(Code::INVALID_ARGUMENT, cause))
}

/// The answer's headers may come only with its first message.
async fn call(channel: &mut Channel, path: &str, body: Body) -> Result<Response<Body>, Status> {
    let request = Request::post(path).header(CONTENT_TYPE, GRPC).header(TE, "trailers");
    let request = request
        .header(USER_AGENT, PRODUCT)
        .body(body)
        .map_err(|error| Status::new(Code::INTERNAL, error))?;
    let answer = channel.send(request).await.map_err(|error| status::broken(&error))?;
    if let Some(refusal) = status::in_headers(answer.headers()) {
        return Err(refusal);
    }
    if !answer.status().is_success() {
        let cause = format!("the other side answered with HTTP status {}", answer.status());
        return Err(Status::new(Code::UNAVAILABLE, cause));
    }
    Ok(answer.map(Body::new))
}
