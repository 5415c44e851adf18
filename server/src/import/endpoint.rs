//! Requests to one of the two sides.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::body::Bytes;
use axum::http::{HeaderValue, Method, Request, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;
use watchpost::unstable::abridge;

use crate::net::{Client, header, read_answer, root_cause};

/// For an answer to begin. A blocking query asks for less.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Endpoint {
    /// What messages call it.
    pub name: &'static str,
    pub origin: String,
    pub client: Client,
    pub token: Option<HeaderValue>,
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub index: u64,
    pub body: Bytes,
    /// The request, and who answered it.
    about: String,
    /// Empty on success.
    pub cause: String,
}

impl Endpoint {
    /// `path` is what follows `/v1/`. Any status is a reply, but an answer that lacks rows is not.
    pub(super) async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Reply> {
        let Self { name, origin, .. } = self;
        let about = format!("{name} answered {method} /v1/{}", abridge(path.to_owned()));
        let mut request = Request::builder().method(method).uri(format!("{origin}/v1/{path}"));
        if let Some(token) = &self.token {
            request = request.header(header::TOKEN, token);
        }
        let silent =
            |cause: &dyn std::fmt::Display| anyhow!("no answer from {name} at {origin}: {cause}");
        let response = timeout(PATIENCE, self.client.send(request.body(body.into())?)).await;
        let response = response.map_err(|it| silent(&it))?.map_err(|it| silent(root_cause(&it)))?;
        let (head, body) = response.into_parts();
        ensure!(
            head.headers.get(header::FILTERED).is_none_or(|it| it != "true"),
            "{about} without the rows that the token may not read"
        );
        let body = read_answer(body).await.map_err(|cause| anyhow!("{name} {cause}"))?;
        let index = head.headers.get(header::INDEX).and_then(|it| it.to_str().ok()?.parse().ok());
        let cause = if head.status.is_success() { String::new() } else { self.quote(&body) };
        Ok(Reply { status: head.status, index: index.unwrap_or(0), body, about, cause })
    }

    pub(super) async fn get(&self, path: &str) -> Result<Reply> {
        self.send(Method::GET, path, Vec::new()).await
    }

    pub(super) async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.get(path).await?.json()
    }

    /// It names a cluster for as long as that keeps its state. Empty where the mesh is off.
    pub(super) async fn trust_domain(&self) -> Result<String> {
        let reply = self.get("connect/ca/roots").await?;
        if reply.says_mesh_is_off() {
            return Ok(String::new());
        }
        Ok(reply.json::<Value>()?["TrustDomain"].as_str().unwrap_or_default().to_owned())
    }

    /// An error may repeat the request's headers, as some proxies' do.
    fn quote(&self, body: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(body).trim().to_owned();
        if let Some(token) = &self.token {
            text = text.replace(&*String::from_utf8_lossy(token.as_bytes()), "(the token)");
        }
        abridge(text).replace(char::is_control, " ")
    }
}

impl Reply {
    pub fn ok(self) -> Result<Self> {
        ensure!(self.status.is_success(), "{} with {}: {}", self.about, self.status, self.cause);
        Ok(self)
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let Self { body, about, .. } = self.ok()?;
        // The parser's message could quote a secret.
        let parsed = serde_json::from_slice(&body).ok();
        parsed.with_context(|| format!("{about} with something other than Consul's JSON"))
    }

    /// Whether a write was judged and turned down, so that nothing came of it.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 409 | 413)
    }

    pub fn says_mesh_is_off(&self) -> bool {
        self.cause.to_lowercase().contains("connect must be enabled")
    }
}

/// For a name in a path.
pub(super) fn escape(name: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC)
}
