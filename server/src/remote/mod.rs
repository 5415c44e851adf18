//! Other datacenters, reached over HTTP.

mod follow;
mod options;

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use tokio::runtime::Handle;

pub use self::options::RemoteOptions;
use crate::net::address::is_plain_off_loopback;
use crate::net::{Client, Query, header, root_cause};

/// Beyond whatever a blocking query was asked to wait.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Remotes {
    remotes: Vec<Remote>,
    /// `None` in the primary.
    primary: Option<Remote>,
    client: Client,
    replication_token: Option<HeaderValue>,
    allows_plaintext: bool,
    runtime: Handle,
}

#[derive(Clone)]
pub struct Remote {
    pub name: String,
    /// Its scheme and authority.
    origin: String,
}

impl Remotes {
    pub fn named(&self, name: &str) -> Option<&Remote> {
        self.remotes.iter().find(|remote| remote.name.eq_ignore_ascii_case(name))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.remotes.iter().map(|remote| &*remote.name)
    }

    /// The datacenter that this one follows, unless it is the primary itself.
    pub fn primary(&self) -> Option<&Remote> {
        self.primary.as_ref()
    }

    pub fn has_replication_token(&self) -> bool {
        self.replication_token.is_some()
    }

    /// The first datacenter to which a secret would travel unencrypted.
    pub fn exposed(&self) -> Option<&Remote> {
        self.remotes.iter().find(|it| self.is_exposed(it))
    }

    fn is_exposed(&self, to: &Remote) -> bool {
        !self.allows_plaintext && is_plain_off_loopback(&to.origin)
    }

    /// Errors never quote the request, whose query may hold a token.
    pub async fn send(
        &self,
        to: &Remote,
        mut request: Request<Body>,
        wait: Duration,
    ) -> Result<Response<Incoming>, String> {
        if self.is_exposed(to) && header::has_secret(request.headers(), request.uri()) {
            return Err(format!(
                "a token is not sent to datacenter {:?} over plain HTTP: give --remote an \
                 https:// URL, or --allow-plaintext if something else encrypts it",
                to.name
            ));
        }
        let unreachable = |cause: &dyn std::fmt::Display| {
            format!("datacenter {:?} cannot be reached at {}: {cause}", to.name, to.origin)
        };
        // It names the datacenter, so that a server of another one does not answer as if it were it.
        let query = Query::of(request.uri()).with("dc", &to.name);
        let url = format!("{}{}?{query}", to.origin, request.uri().path());
        *request.uri_mut() = Uri::try_from(url).map_err(|error| unreachable(&error))?;
        match tokio::time::timeout(wait + TIME_TO_ANSWER, self.client.send(request)).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) => Err(unreachable(root_cause(&error))),
            Err(_) => Err(unreachable(&"it did not answer in time")),
        }
    }
}
