//! A host's servers. It stays with one until that fails, and then goes on to the next.

use std::fmt::Display;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::VIA;
use axum::http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::timeout;
use watchpost::agent::{Credential, LinkError};
use watchpost::unstable::abridge;

use crate::net::address::is_plain_off_loopback;
use crate::net::{Client, Query, header, read_answer, root_cause};

pub struct Servers {
    origins: Vec<String>,
    current: watch::Sender<usize>,
    client: Client,
    /// The agent's own. A caller's request never gets it.
    token: Option<HeaderValue>,
    allows_plaintext: bool,
    /// In the `Via` of every request, to know one that comes back.
    mark: String,
}

/// A request that can be made more than once.
pub struct Call {
    pub method: Method,
    /// Its path and query.
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// For each server's answer to begin.
    pub patience: Duration,
    /// Whether it does no harm to make it again after one that may have been carried out.
    pub may_repeat: bool,
    /// Whether the agent itself asks, and so knows which answers a working server gives.
    pub is_own: bool,
}

impl Call {
    /// Another datacenter may then be what is slow or broken.
    fn names_datacenter(&self) -> bool {
        Query::of(&self.uri).value("dc").is_some()
    }

    fn shows_failure(&self, status: StatusCode) -> bool {
        match status.as_u16() {
            200 | 400 | 403 | 409 | 413 => false,
            503 => true,
            _ => self.is_own && !self.names_datacenter(),
        }
    }
}

enum Miss {
    /// The server never got it.
    Unsent(String),
    Unanswered(String),
    Late(String),
    /// Another call has found this server to be down.
    Abandoned,
}

impl Servers {
    pub fn new(
        origins: Vec<String>,
        client: Client,
        token: Option<HeaderValue>,
        allows_plaintext: bool,
    ) -> Self {
        // At random, so that the hosts spread over the servers.
        let current = watch::Sender::new(fastrand::usize(..origins.len()));
        let mark = format!("1.1 watchpost-{:016x}", fastrand::u64(..));
        Self { origins, current, client, token, allows_plaintext, mark }
    }

    /// Whether a request with these headers has been sent from here already.
    pub fn have_sent(&self, headers: &HeaderMap) -> bool {
        headers.get_all(VIA).iter().any(|it| it.to_str().is_ok_and(|it| it.contains(&self.mark)))
    }

    /// The first server to which a secret would travel unencrypted.
    pub fn exposed(&self) -> Option<&str> {
        let plain = self.origins.iter().find(|origin| is_plain_off_loopback(origin));
        plain.map(String::as_str).filter(|_| !self.allows_plaintext)
    }

    /// Errors never quote the request, whose query may hold a token.
    pub async fn send(&self, call: &Call) -> Result<Response<Incoming>, String> {
        self.require_safe(call)?;
        let (mut last, mut tries) = (Err(String::new()), 0);
        // Being abandoned is no try, but must not go on for ever either.
        for _ in 0..3 * self.origins.len() {
            let server = *self.current.borrow();
            let is_open = match self.send_to(server, call, call.body.clone().into()).await {
                Ok(answer) if !call.shows_failure(answer.status()) => {
                    return Ok(answer);
                }
                Ok(answer) => {
                    last = Ok(answer);
                    call.may_repeat
                }
                Err(Miss::Abandoned) => {
                    last = Err("the servers keep failing".to_owned());
                    continue;
                }
                Err(Miss::Unsent(cause)) => {
                    last = Err(cause);
                    true
                }
                // To move on would break off every blocked query. The heartbeat finds a server that hangs.
                Err(Miss::Late(cause)) if call.names_datacenter() => return Err(cause),
                Err(Miss::Unanswered(cause) | Miss::Late(cause)) => {
                    last = Err(cause);
                    call.may_repeat
                }
            };
            self.move_on_from(server);
            tries += 1;
            if !is_open || tries == self.origins.len() {
                break;
            }
        }
        last
    }

    /// For a body that is too large to keep, and so is sent to one server alone.
    pub async fn stream(&self, call: &Call, body: Body) -> Result<Response<Incoming>, String> {
        self.require_safe(call)?;
        let server = *self.current.borrow();
        self.send_to(server, call, body).await.map_err(|miss| match miss {
            Miss::Unsent(cause) | Miss::Unanswered(cause) | Miss::Late(cause) => cause,
            Miss::Abandoned => "the server has failed".to_owned(),
        })
    }

    /// Makes a request of the agent's own, which may be repeated, and reads the answer.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        (method, path): (Method, &str),
        body: Bytes,
        credential: &Credential,
        patience: Duration,
    ) -> Result<(HeaderMap, T), LinkError> {
        let refused = |cause: &dyn ToString| LinkError::Refused(cause.to_string());
        let secret = match credential {
            Credential::Own => self.token.clone(),
            Credential::Secret(it) => {
                header::of_secret(Some(it.reveal())).map_err(|it| refused(&it))?
            }
            _ => None,
        };
        let headers = HeaderMap::from_iter(secret.map(|secret| (header::TOKEN, secret)));
        let uri = path.parse::<Uri>().map_err(|it| refused(&it))?;
        let call = Call { method, uri, headers, body, patience, may_repeat: true, is_own: true };
        let (head, body) = self.send(&call).await.map_err(LinkError::Unavailable)?.into_parts();
        let body = read_answer(body)
            .await
            .map_err(|it| LinkError::Unavailable(format!("a server {it}")))?;
        let cause = || abridge(String::from_utf8_lossy(&body).into_owned());
        match head.status.as_u16() {
            200 => match serde_json::from_slice(&body) {
                Ok(value) => Ok((head.headers, value)),
                Err(error) => Err(LinkError::Unavailable(format!(
                    "a server gave an unreadable answer: {error}"
                ))),
            },
            403 => Err(LinkError::Denied(cause())),
            400 | 409 | 413 => Err(LinkError::Refused(cause())),
            _ => Err(LinkError::Unavailable(format!(
                "a server answered {}: {}",
                head.status,
                cause()
            ))),
        }
    }

    fn require_safe(&self, call: &Call) -> Result<(), String> {
        match self.exposed().filter(|_| header::has_secret(&call.headers, &call.uri)) {
            None => Ok(()),
            Some(origin) => Err(format!(
                "a token is not sent to {origin} over plain HTTP: give --servers https:// URLs, or \
                 --allow-plaintext if something else encrypts it"
            )),
        }
    }

    async fn send_to(
        &self,
        server: usize,
        call: &Call,
        body: Body,
    ) -> Result<Response<Incoming>, Miss> {
        let origin = &self.origins[server];
        let failed = |cause: &dyn Display| {
            format!("no server can be reached; the last was {origin}: {cause}")
        };
        let mut request = Request::new(body);
        let url = format!("{origin}{}", call.uri.path_and_query().map_or("/", |it| it.as_str()));
        *request.uri_mut() = url.parse().map_err(|error| Miss::Unsent(failed(&error)))?;
        (*request.method_mut(), *request.headers_mut()) =
            (call.method.clone(), call.headers.clone());
        request.headers_mut().append(VIA, self.mark.parse().expect("it is ASCII"));
        let mut current = self.current.subscribe();
        tokio::select! {
            outcome = timeout(call.patience, self.client.send(request)) => match outcome {
                Ok(Ok(answer)) => Ok(answer),
                Ok(Err(error)) if error.is_connect() => Err(Miss::Unsent(failed(root_cause(&error)))),
                Ok(Err(error)) => Err(Miss::Unanswered(failed(root_cause(&error)))),
                Err(_) => Err(Miss::Late(failed(&"it did not answer in time"))),
            },
            // A query that is blocked on a server that hangs would never hear of a change.
            _ = current.wait_for(|now| *now != server), if call.method.is_safe() => Err(Miss::Abandoned),
        }
    }

    fn move_on_from(&self, failed: usize) {
        self.current.send_if_modified(|current| {
            let moves = *current == failed && self.origins.len() > 1;
            if moves {
                *current = (failed + 1) % self.origins.len();
            }
            moves
        });
    }
}
