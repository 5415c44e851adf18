//! Instances on an agent's node that it does not run: others' through the catalog, or from an
//! import or an earlier release.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use watchpost::agent::Credential;
use watchpost::{Deregistration, Scope, Service, TxnOp, Verb};

use super::local::Local;
use crate::node::{SERVER_SERVICE, ServerError};

const PATIENCE: Duration = Duration::from_secs(10);

impl Local {
    /// Only a server lists them, as only it has the catalog at hand.
    pub fn leftovers(&self, scope: &Scope) -> Vec<Arc<Service>> {
        let Self::Server(server) = self else { return Vec::new() };
        let node = server.catalog.read().view().agent_node(&server.own.node.name);
        let is_in_scope = |it: &Service| {
            scope.namespace() == "*" || it.namespace.eq_ignore_ascii_case(scope.namespace())
        };
        let theirs = node.services.into_iter().filter(|it| !it.is_kept).map(|it| it.record);
        theirs.filter(|it| it.id != SERVER_SERVICE && is_in_scope(it)).collect()
    }

    /// Removes one under the caller's own rights, and returns whether it was there. `was_own` says
    /// that the agent has just removed an instance with this ID.
    pub async fn remove_leftover(
        &self,
        (scope, id): (&Scope, &str),
        caller: &Credential,
        was_own: bool,
    ) -> Result<bool, ServerError> {
        let (agent, node) = (self.agent().in_scope(scope), &self.agent().node().name);
        if id.eq_ignore_ascii_case(SERVER_SERVICE) || agent.service(id).is_some() {
            return Ok(false);
        }
        match self {
            Self::Server(server) if agent.outage().is_none() => {
                let found = server.catalog.read().view().in_scope(scope).service(node, id).value;
                // A follower may not have one that was written a moment ago, so the leader is asked.
                if was_own && found.is_none() {
                    return Ok(false);
                }
                let request = Deregistration::service(node, id).in_scope(scope);
                Ok(server.apply(caller.presented().flatten(), request.into()).await??.changed)
            }
            Self::Host(host) if !was_own && !host.is_cut_off() => {
                let gone = Service::default().with_id(id).with_namespace(scope.namespace());
                let operations =
                    [Verb::Get, Verb::Delete].map(|verb| TxnOp::service(verb, node, gone.clone()));
                let (route, body) = ((Method::PUT, "/v1/txn"), json!(operations).to_string());
                let answer = host.servers.ask::<IgnoredAny>(route, body.into(), caller, PATIENCE);
                Ok(answer.await.is_ok())
            }
            _ => Ok(false),
        }
    }
}
