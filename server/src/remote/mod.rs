//! Other datacenters, reached over HTTP.

mod follow;
mod options;

use std::error::Error;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::runtime::Handle;

pub use self::options::RemoteOptions;
use crate::http::Query;

/// Beyond whatever a blocking query was asked to wait.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Remotes {
    remotes: Vec<Remote>,
    /// `None` in the primary.
    primary: Option<Remote>,
    client: Client<HttpsConnector<HttpConnector>, Body>,
    replication_token: Option<HeaderValue>,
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

    /// Errors never quote the request, whose query may hold a token.
    pub async fn send(
        &self,
        to: &Remote,
        mut request: Request<Body>,
        wait: Duration,
    ) -> Result<Response<Incoming>, String> {
        let unreachable = |cause: &dyn std::fmt::Display| {
            format!("datacenter {:?} cannot be reached at {}: {cause}", to.name, to.origin)
        };
        // It names the datacenter, so that a server of another one does not answer as if it were it.
        let query = Query::of(request.uri()).with("dc", &to.name);
        let url = format!("{}{}?{query}", to.origin, request.uri().path());
        *request.uri_mut() = Uri::try_from(url).map_err(|error| unreachable(&error))?;
        match tokio::time::timeout(wait + TIME_TO_ANSWER, self.client.request(request)).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) => {
                let causes = std::iter::successors(error.source(), |&cause| cause.source());
                Err(unreachable(&causes.last().unwrap_or(&error)))
            }
            Err(_) => Err(unreachable(&"it did not answer in time")),
        }
    }
}
