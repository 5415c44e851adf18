//! The gRPC service: joins each stream to a proxy's watch.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use envoy_types::pb::google::protobuf::value::Kind as Json;
use futures_util::future::OptionFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::time::{Instant, sleep_until, timeout};
use tonic::codegen::{Body, BoxFuture, Bytes, Service, StdError, http};
use tonic::metadata::MetadataMap;
use tonic::server::{Grpc, NamedService, StreamingService};
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;
use watchpost::acl::{AclError, SecretHash};
use watchpost::proxy::{ConfigSource, Fault, ProxyError, ProxySnapshot, ProxyWatch};
use watchpost::unstable::abridge;

use crate::delta::{Delta, Rejection};
use crate::requests::Requests;
use crate::stats::Stats;
use crate::translate::{Shared, Translator};
use crate::wire::{Request, Response};

const MOST_NAME_BYTES: usize = 4096;
const TIME_TO_ASK: Duration = Duration::from_secs(30);
const TIME_TO_BE_READY: Duration = Duration::from_secs(5);

/// Envoy's aggregated discovery service, for a `tonic` or `axum` server on Tokio. It speaks the
/// delta protocol. Clones share their [`Stats`].
///
/// A stream's first request names the proxy: `node.id` is its service ID, and
/// `node.metadata.node_name` its node. The token is the metadata `x-consul-token`, or a bearer's in
/// `authorization`. A proxy that is not registered is sent nothing until it is.
#[derive(Clone)]
pub struct Ads {
    source: Arc<ConfigSource>,
    default_node: Arc<str>,
    shared: Arc<Shared>,
}

impl Ads {
    /// Serves the proxies of `source`.
    pub fn new(source: impl Into<Arc<ConfigSource>>) -> Self {
        Self { source: source.into(), default_node: "".into(), shared: Arc::default() }
    }

    /// Sets the node of the proxies that name none. Without one they are refused.
    #[must_use]
    pub fn with_default_node(self, node: &str) -> Self {
        Self { default_node: node.into(), ..self }
    }

    /// What its streams have done.
    pub fn stats(&self) -> &Stats {
        &self.shared.stats
    }

    async fn open(
        self,
        token: Option<SecretHash>,
        mut requests: Requests,
    ) -> Result<Session, Status> {
        let first = timeout(TIME_TO_ASK, requests.next()).await.ok().transpose()?.flatten();
        let mut first = first.ok_or_else(|| Status::invalid_argument("no request came"))?;
        let envoy = first.node.take().unwrap_or_default();
        let named = envoy.metadata.and_then(|mut it| it.fields.remove("node_name")?.kind);
        let node = match named {
            Some(Json::StringValue(node)) if !node.is_empty() => node,
            _ => self.default_node.to_string(),
        };
        for (field, name) in [("node.id", &envoy.id), ("node.metadata.node_name", &node)] {
            if !(1..=MOST_NAME_BYTES).contains(&name.len()) {
                let cause =
                    format!("the first request needs a {field} of 1 to {MOST_NAME_BYTES} bytes");
                return Err(Status::invalid_argument(cause));
            }
        }
        let watch = self.source.watch(&node, &envoy.id, token).map_err(status)?;
        self.shared.stats.opened();
        let mut session = Session {
            requests,
            watch,
            delta: Delta::default(),
            translator: Translator::default(),
            ready_since: None,
            overdue_at: Some(Instant::now() + TIME_TO_BE_READY),
            faults: Vec::new(),
            node,
            proxy: envoy.id,
            shared: self.shared,
        };
        session.receive(first)?;
        Ok(session)
    }
}

struct Session {
    requests: Requests,
    watch: ProxyWatch,
    delta: Delta,
    translator: Translator,
    ready_since: Option<Instant>,
    /// When to log that the first snapshot has not come.
    overdue_at: Option<Instant>,
    /// Those that have been logged, and still hold.
    faults: Vec<Fault>,
    node: String,
    proxy: String,
    shared: Arc<Shared>,
}

impl Session {
    /// `None` once the client has finished.
    async fn next_response(&mut self) -> Result<Option<Response>, Status> {
        loop {
            if let Some((kind, response)) = self.delta.next_response() {
                self.shared.stats.pushed(kind, response.resources.len());
                return Ok(Some(response));
            }
            let deadline = self.ready_since.zip(self.delta.next_age());
            let wait = async |(since, age): (Instant, Duration)| {
                sleep_until(since + age).await;
                age
            };
            tokio::select! {
                request = self.requests.next() => match request? {
                    Some(request) => self.receive(request)?,
                    None => return Ok(None),
                },
                snapshot = self.watch.recv_async() => match snapshot {
                    Ok(snapshot) => self.follow(&snapshot),
                    Err(error) if error.is_final() => return Err(status(error)),
                    Err(cause) => {
                        let (node, proxy) = (&self.node, &self.proxy);
                        tracing::warn!(?node, ?proxy, cause = ?cause.to_string(), "an Envoy must wait");
                    }
                },
                Some(age) = async { Some(wait(deadline?).await) } => self.delta.set_age(age),
                Some(()) = OptionFuture::from(self.overdue_at.map(sleep_until)) => {
                    let (node, proxy) = (&self.node, &self.proxy);
                    tracing::warn!(?node, ?proxy, "an Envoy is sent nothing yet: is its proxy registered?");
                    self.overdue_at = None;
                }
            }
        }
    }

    fn receive(&mut self, request: Request) -> Result<(), Status> {
        let rejection = self.delta.receive(request).map_err(Status::invalid_argument)?;
        if let Some(Rejection { kind, names, reason }) = rejection {
            self.shared.stats.rejected(kind);
            let (node, proxy, kind) = (&self.node, &self.proxy, kind.as_str());
            let (names, reason) = (abridge(names.join(", ")), abridge(reason));
            tracing::warn!(?node, ?proxy, kind, ?names, ?reason, "Envoy rejected an update");
        }
        Ok(())
    }

    fn follow(&mut self, snapshot: &Arc<ProxySnapshot>) {
        let mut resources = self.translator.translate(snapshot, &self.shared);
        let mut faults = std::mem::take(&mut resources.faults);
        let of_upstreams = snapshot.upstreams.iter().flat_map(|it| &it.faults);
        faults.extend(snapshot.faults.iter().chain(of_upstreams).cloned());
        for fault in faults.iter().filter(|it| !self.faults.contains(it)) {
            let (node, proxy, cause) = (&self.node, &self.proxy, abridge(fault.to_string()));
            tracing::warn!(?node, ?proxy, ?cause, "a part of an Envoy's configuration is left out");
        }
        self.faults = faults;
        self.overdue_at = None;
        self.ready_since.get_or_insert_with(Instant::now);
        self.delta.want(resources);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared.stats.closed();
    }
}

fn token(metadata: &MetadataMap) -> Option<SecretHash> {
    let text = |key| Some(String::from_utf8_lossy(metadata.get(key)?.as_bytes()).into_owned());
    let bearer = || {
        let (scheme, secret) = text("authorization")?
            .split_once(' ')
            .map(|(scheme, secret)| (scheme.to_ascii_lowercase(), secret.to_owned()))?;
        (scheme == "bearer").then_some(secret)
    };
    let secret = text("x-consul-token").filter(|it| !it.trim().is_empty()).or_else(bearer)?;
    Some(SecretHash::of(secret.trim()))
}

fn status(error: ProxyError) -> Status {
    let cause = error.to_string();
    match error {
        ProxyError::Acl(AclError::Denied { .. }) => Status::permission_denied(cause),
        ProxyError::Acl(_) => Status::unauthenticated(cause),
        ProxyError::NotAProxy(_) | ProxyError::Invalid(_) => Status::invalid_argument(cause),
        ProxyError::AtCapacity(_) | ProxyError::Evicted | ProxyError::TooLarge(_) => {
            Status::resource_exhausted(cause)
        }
        ProxyError::Panicked(_) => Status::internal(cause),
        _ => Status::unavailable(cause),
    }
}

/// It has the body until it is called, so that Tonic reads none of it.
struct DeltaCall(Ads, tonic::body::Body);

impl StreamingService<Request> for DeltaCall {
    type Response = Response;
    type ResponseStream = BoxStream<'static, Result<Response, Status>>;
    type Future = BoxFuture<tonic::Response<Self::ResponseStream>, Status>;

    fn call(&mut self, request: tonic::Request<Streaming<Request>>) -> Self::Future {
        let (token, requests) =
            (token(request.metadata()), Requests::new(std::mem::take(&mut self.1)));
        // Opened within the stream, since some clients send nothing until they have the headers.
        let sessions = stream::once(Box::pin(self.0.clone().open(token, requests)));
        let responses = sessions.flat_map(|opened| {
            stream::try_unfold(opened.map(Box::new), async |session| {
                let mut session = session?;
                Ok(session.next_response().await?.map(|response| (response, Ok(session))))
            })
        });
        Box::pin(std::future::ready(Ok(tonic::Response::new(responses.boxed()))))
    }
}

impl<B> Service<http::Request<B>> for Ads
where
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<StdError> + Send,
{
    type Response = http::Response<tonic::body::Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let call = DeltaCall(self.clone(), tonic::body::Body::new(body));
        Box::pin(async move {
            if !head.uri.path().ends_with("/DeltaAggregatedResources") {
                let cause = "only the delta protocol is served: set api_type to DELTA_GRPC";
                return Ok(Status::unimplemented(cause).into_http());
            }
            let request = http::Request::from_parts(head, tonic::body::Body::empty());
            Ok(Grpc::new(ProstCodec::default()).streaming(call, request).await)
        })
    }
}

impl NamedService for Ads {
    const NAME: &str = "envoy.service.discovery.v3.AggregatedDiscoveryService";
}

impl fmt::Debug for Ads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ads").field("streams", &self.stats().streams()).finish_non_exhaustive()
    }
}
