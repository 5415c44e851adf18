//! Who calls the agent, and what they may do.

use std::ops::Deref;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use watchpost::Secret;
use watchpost::acl::{Access, Rules};
use watchpost::agent::{Agent, AgentError, Credential};

use crate::host::Local;
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::params::{Asked, require_own_datacenter};
use crate::net::{Query, header};
use crate::node::Consistency;

pub struct Caller {
    asked: Asked,
    pub local: Local,
    pub credential: Credential,
    /// `None` while the catalog has no tokens.
    rules: Option<Rules>,
}

impl Deref for Caller {
    type Target = Asked;

    fn deref(&self) -> &Asked {
        &self.asked
    }
}

impl FromRequestParts<Local> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, local: &Local) -> Result<Self, ApiError> {
        let asked = Asked::of(parts)?;
        if !parts.method.is_safe() {
            asked.require_local()?;
        }
        let (credential, rules) = match local {
            Local::Server(server) => {
                require_own_datacenter(server, parts)?;
                let secret = asked.reading.secret;
                if server.permissions(secret).is_err() {
                    // The token may be newer than this member's catalog.
                    _ = server.begin_read(Consistency::Leased).await;
                }
                (
                    secret.map_or(Credential::Anonymous, Credential::Hash),
                    server.permissions(secret)?.rules(),
                )
            }
            Local::Host(host) => {
                let credential = presented(parts)?;
                let rules = host.rules(&credential).await?;
                (credential, rules)
            }
        };
        // What was registered while all was allowed must not be lost once there are tokens.
        let credential = if rules.is_some() { credential } else { Credential::Own };
        Ok(Self { asked, local: local.clone(), credential, rules })
    }
}

fn presented(parts: &Parts) -> Result<Credential, ApiError> {
    let in_header = header::presented(&parts.headers).map(str::from_utf8).transpose();
    let in_header = in_header.map_err(|_| ApiError::bad_request("the token is not UTF-8"))?;
    let secret = Query::of(&parts.uri).value("token").or(in_header.map(Into::into));
    Ok(secret.map_or(Credential::Anonymous, |it| Credential::Secret(Secret::new(it))))
}

impl Caller {
    pub fn agent(&self) -> Agent {
        let agent = self.local.agent().in_scope(&self.reading.scope);
        match self.rules.clone() {
            Some(rules) => agent.acting_for(rules, self.credential.clone()),
            None => agent,
        }
    }

    pub fn rules(&self) -> Rules {
        self.rules.clone().unwrap_or_else(|| Rules::everything(Access::Write))
    }

    /// Answers once the change has been saved, and the catalog has it if it can be reached.
    pub async fn acknowledge(&self, change: Result<(), AgentError>) -> Answer {
        change?;
        self.local.agent().settled().await?;
        Ok(().into_response())
    }
}
