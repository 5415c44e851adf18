//! An HTTP client for a server that may be down, or have no leader.

use std::thread::{self, JoinHandle};

use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{eventually, until};
use crate::support::{Answer, PATIENCE, column};

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    pub address: String,
    scheme: &'static str,
    secret: &'static str,
}

fn agent(tls: TlsConfig) -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(PATIENCE)).tls_config(tls).build().new_agent()
}

pub fn registration(service: &str, port: u16) -> String {
    json!({"Node": "a", "Address": "127.0.0.1", "Service": {"Service": service, "Port": port}})
        .to_string()
}

pub fn header<'a>(answer: &'a Answer, name: &str) -> &'a str {
    let value = answer.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    value.expect("it has the header")
}

impl Client {
    pub fn to(address: &str) -> Self {
        let agent = agent(TlsConfig::default());
        Self { agent, address: address.to_owned(), scheme: "http", secret: "" }
    }

    pub fn presenting(&self, secret: &'static str) -> Self {
        Self { secret, ..self.clone() }
    }

    pub fn trusting(&self, root: &[u8]) -> Self {
        let roots = RootCerts::from([Certificate::from_der(root).to_owned()]);
        let agent = agent(crate::support::tls_client().root_certs(roots).build());
        Self { agent, scheme: "https", ..self.clone() }
    }

    fn exchange(&self, request: &str, body: &[u8]) -> Result<(Answer, Vec<u8>), ureq::Error> {
        let (method, path) = request.split_once(' ').expect("it is a method and a path");
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}://{}{path}", self.scheme, self.address))
            .header("X-Consul-Token", self.secret);
        let response = self.agent.run(request.body(body).expect("it is a request"))?;
        let (head, mut body) = response.into_parts();
        let bytes = body.read_to_vec()?;
        let lines = head.headers.iter().map(|(name, value)| {
            format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()))
        });
        let body = String::from_utf8_lossy(&bytes).into_owned();
        Ok((Answer { status: head.status.as_u16(), head: lines.collect(), body }, bytes))
    }

    /// `None` if the connection fails.
    pub fn ask_once(&self, request: &str, body: impl AsRef<[u8]>) -> Option<Answer> {
        self.try_ask(request, body).ok()
    }

    pub fn try_ask(&self, request: &str, body: impl AsRef<[u8]>) -> Result<Answer, ureq::Error> {
        Ok(self.exchange(request, body.as_ref())?.0)
    }

    /// The first answer that is not a 503.
    #[track_caller]
    pub fn ask(&self, request: &str, body: impl AsRef<[u8]>) -> Answer {
        eventually(&format!("{} answers {request}", self.address), || {
            self.ask_once(request, &body).filter(|answer| answer.status != 503)
        })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.ask(&format!("GET {path}"), "")
    }

    #[track_caller]
    pub fn register(&self, service: &str, port: u16) {
        self.ask("PUT /v1/catalog/register", registration(service, port)).is(200, "true");
    }

    /// `service` may be followed by parameters.
    #[track_caller]
    pub fn ports(&self, service: &str) -> Value {
        column(&self.get(&format!("/v1/catalog/service/{service}")).json(), "/ServicePort")
    }

    /// All that this server has, whatever the others have.
    pub fn snapshot(&self) -> Vec<u8> {
        eventually("a snapshot is saved", || {
            let (answer, bytes) = self.exchange("GET /v1/snapshot?stale", &[]).ok()?;
            (answer.status == 200).then_some(bytes)
        })
    }

    /// `None` while the server has no such series.
    pub fn metric(&self, name: &str) -> Option<u64> {
        let (text, start) = (self.get("/metrics").body, format!("watchpost_{name} "));
        Some(
            text.lines()
                .find_map(|line| line.strip_prefix(&start))?
                .parse()
                .expect("it is a count"),
        )
    }

    /// Blocks until the instances of `service` change, and gives their ports. It must have some, or
    /// its index moves with other writes. No other query may be blocked on this server.
    pub fn block_on(&self, service: &str, mode: &str) -> JoinHandle<Value> {
        let has_blocked = |count| self.metric("blocked_queries") == Some(count);
        until("no query is blocked", || has_blocked(0));
        let index = self.get(&format!("/v1/catalog/service/{service}?{mode}")).index();
        let (client, query) = (self.clone(), format!("{service}?index={index}&wait=10m&{mode}"));
        let caller = thread::spawn(move || client.ports(&query));
        until("the query is blocked", || has_blocked(1));
        caller
    }
}
