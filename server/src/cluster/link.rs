//! Calls from one member to another: JSON over HTTP/2, on the gRPC port.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use axum::response::IntoResponse;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::runtime::Handle;

use super::storage::Identity;
use crate::net::address::{host_of, is_loopback_host};
use crate::net::tasks::run_on;
use crate::net::{Channel, Client};

/// Every path starts so. The number is that of the protocol.
pub(super) const ROOT: &str = "/watchpost.cluster.v1";
const KEY: HeaderName = HeaderName::from_static("x-watchpost-key");
/// The cluster and the member that a call is meant for.
const ADDRESSEE: HeaderName = HeaderName::from_static("x-watchpost-to");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// Unknown for a server that is only being asked who it is.
    pub id: Option<u64>,
    pub address: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The other side has done nothing, so the call can be made again.
    #[error("{0}")]
    NotTaken(String),
    #[error("{0}")]
    Broken(String),
}

/// The caller tells the two apart by the class of the status.
impl IntoResponse for CallError {
    fn into_response(self) -> Response<Body> {
        match self {
            Self::NotTaken(cause) => (StatusCode::MISDIRECTED_REQUEST, cause).into_response(),
            Self::Broken(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause).into_response(),
        }
    }
}

type Line = Arc<tokio::sync::Mutex<Option<Channel>>>;

pub struct Links {
    client: Client,
    key: Option<HeaderValue>,
    routes: BTreeMap<String, String>,
    pub(super) identity: OnceLock<Identity>,
    /// By address and lane.
    lines: Mutex<HashMap<(String, Lane), Line>>,
    /// Raft's, which drives every connection, whoever is the first to need it.
    pub(super) runtime: Handle,
}

/// Each has a connection of its own, so that no heartbeat waits behind a crowd or a large message.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Control,
    Log,
    Clients,
    /// Clients' own requests, which may block for minutes.
    Relayed,
}

impl Links {
    pub(super) fn new(
        client: Client,
        key: Option<HeaderValue>,
        routes: BTreeMap<String, String>,
        runtime: Handle,
    ) -> Self {
        Self { client, key, routes, identity: OnceLock::new(), lines: Mutex::default(), runtime }
    }

    /// The certificate proves who is called, and the key who calls.
    pub(super) fn require_safe(&self, address: &str) -> Result<()> {
        let is_authenticated = self.client.encrypts_channels() && self.key.is_some();
        ensure!(
            is_authenticated || is_loopback_host(host_of(address)),
            "{address} is not a loopback address, so the members must authenticate each other: \
             give --tls-cert, --tls-key and --cluster-key"
        );
        Ok(())
    }

    /// Why a call must be refused, if it must.
    pub(super) fn refusal(
        &self,
        headers: &HeaderMap,
        names_addressee: bool,
    ) -> Option<(StatusCode, &'static str)> {
        let [own, given] = [self.key.as_ref(), headers.get(KEY)]
            .map(|it| it.map_or(&[][..], HeaderValue::as_bytes));
        if !bool::from(own.ct_eq(given)) {
            return Some((StatusCode::FORBIDDEN, "the cluster key differs"));
        }
        let own = self.identity.get().and_then(|own| self.addressee(own.member));
        let is_meant = own.is_some() && own.as_ref() == headers.get(ADDRESSEE);
        (names_addressee && !is_meant)
            .then_some((StatusCode::MISDIRECTED_REQUEST, "this is not the member that was meant"))
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        to: &Peer,
        (lane, name): (Lane, &str),
        message: &impl Serialize,
        limit: Duration,
    ) -> Result<T, CallError> {
        let json =
            serde_json::to_vec(message).map_err(|error| CallError::NotTaken(error.to_string()))?;
        self.post(to, (lane, name), HeaderMap::new(), json.into(), limit).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        to: &Peer,
        (lane, name): (Lane, &str),
        headers: HeaderMap,
        body: Body,
        limit: Duration,
    ) -> Result<T, CallError> {
        let failed = |cause: &dyn std::fmt::Display| format!("member {}: {cause}", to.address);
        let request = Request::post(format!("{ROOT}/{name}")).body(body);
        let mut request = request.map_err(|error| CallError::NotTaken(failed(&error)))?;
        *request.headers_mut() = headers;
        let exchange = async {
            let (head, body) = self.send(to, lane, request).await?.into_parts();
            let body =
                body.collect().await.map_err(|it| CallError::Broken(failed(&it)))?.to_bytes();
            let cause = || {
                failed(&format_args!("{}: {:.300}", head.status, String::from_utf8_lossy(&body)))
            };
            match head.status {
                StatusCode::OK => {
                    serde_json::from_slice(&body).map_err(|it| CallError::Broken(failed(&it)))
                }
                status if status.is_client_error() => Err(CallError::NotTaken(cause())),
                _ => Err(CallError::Broken(cause())),
            }
        };
        tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| {
            // The connection may be dead without either end having been told.
            self.lines.lock().remove(&(to.address.clone(), lane));
            Err(CallError::Broken(failed(&"it did not answer in time")))
        })
    }

    pub(super) async fn send(
        &self,
        to: &Peer,
        lane: Lane,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, CallError> {
        if let Some(key) = &self.key {
            request.headers_mut().insert(KEY, key.clone());
        }
        if let Some(addressee) = to.id.and_then(|id| self.addressee(id)) {
            request.headers_mut().insert(ADDRESSEE, addressee);
        }
        let connected = self.channel(&to.address, lane).await;
        let mut channel = connected.map_err(|error| CallError::NotTaken(format!("{error:#}")))?;
        let response = channel.send(request).await;
        let mut response = response
            .map_err(|error| CallError::Broken(format!("member {}: {error}", to.address)))?;
        // The connection lasts only as long as some clone of the channel.
        response.extensions_mut().insert(channel);
        Ok(response)
    }

    async fn channel(&self, address: &str, lane: Lane) -> Result<Channel> {
        let line = Arc::clone(self.lines.lock().entry((address.to_owned(), lane)).or_default());
        let mut line = line.lock().await;
        if let Some(open) = line.as_ref().filter(|channel| !channel.is_closed()) {
            return Ok(open.clone());
        }
        let dialled = self.routes.get(address).map_or(address, String::as_str);
        self.require_safe(dialled)?;
        let (dialled, client) = (dialled.to_owned(), self.client.clone());
        let opened = run_on(&self.runtime, async move { client.channel(&dialled).await }).await??;
        *line = Some(opened.clone());
        Ok(opened)
    }

    fn addressee(&self, member: u64) -> Option<HeaderValue> {
        format!("{:x}/{member:x}", self.identity.get()?.cluster).try_into().ok()
    }
}
