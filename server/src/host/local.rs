//! Whichever runs on this machine. The agent's routes and DNS are served from either.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{Method, Request};
use serde::de::DeserializeOwned;
use watchpost::Signal;
use watchpost::agent::{Agent, Credential, LinkError};

use super::running::HostAgent;
use crate::net::{Query, read_answer};
use crate::node::{Ports, Server};

/// A resolver asks again after about this long.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub enum Local {
    Server(Arc<Server>),
    Host(Arc<HostAgent>),
}

impl Local {
    pub fn agent(&self) -> &Agent {
        match self {
            Self::Server(server) => &server.agent,
            Self::Host(host) => &host.agent,
        }
    }

    pub fn datacenter(&self) -> &str {
        &self.agent().node().datacenter
    }

    pub fn shutdown(&self) -> &Signal {
        match self {
            Self::Server(server) => &server.shutdown,
            Self::Host(host) => &host.shutdown,
        }
    }

    pub fn listeners(&self) -> (SocketAddr, Ports) {
        match self {
            Self::Server(server) => (server.bound, server.ports),
            Self::Host(host) => (host.bound, host.ports),
        }
    }

    /// Reads a route without a secret, from a catalog that is not in this process. `None` if there
    /// is no such datacenter.
    pub async fn fetch<T: DeserializeOwned>(
        &self,
        datacenter: &str,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Option<T>, String> {
        let is_other = !datacenter.eq_ignore_ascii_case(self.datacenter());
        let query = query.iter().copied().chain([("stale", "")]);
        let query = query.chain(is_other.then_some(("dc", datacenter)));
        let path = format!("{path}?{}", Query::encode(query));
        match self {
            Self::Host(host) => {
                let route = (Method::GET, &*path);
                match host.servers.ask(route, Bytes::new(), &Credential::Anonymous, PATIENCE).await
                {
                    Ok((_, value)) => Ok(Some(value)),
                    Err(cause @ LinkError::Unavailable(_)) => Err(cause.to_string()),
                    Err(_) => Ok(None),
                }
            }
            Self::Server(server) => {
                let Some(remote) = server.remotes.named(datacenter) else { return Ok(None) };
                let request =
                    Request::get(path).body(Body::empty()).map_err(|it| it.to_string())?;
                let (head, body) =
                    server.remotes.send(remote, request, Duration::ZERO).await?.into_parts();
                if !head.status.is_success() {
                    return Err(format!("datacenter {datacenter:?} answered {}", head.status));
                }
                serde_json::from_slice(&read_answer(body).await?)
                    .map(Some)
                    .map_err(|it| it.to_string())
            }
        }
    }
}
