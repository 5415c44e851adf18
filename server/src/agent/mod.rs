//! What the library's agent leaves to its host: probes, and a file for its definitions.

mod file;
mod grpc;
mod http;

use std::convert::Infallible;

use tokio::time::timeout;
use watchpost::agent::{Agent, Outcome, Probe};

pub use self::file::AgentFile;
use crate::net::dial::{Tls, dial};
use crate::net::root_cause;

pub async fn run_probes(agent: Agent) -> Infallible {
    loop {
        for probe in agent.due_probes().await {
            tokio::spawn(async move {
                let outcome = match timeout(probe.timeout(), carry_out(&probe)).await {
                    Ok(Ok(outcome)) => outcome,
                    Ok(Err(error)) => Outcome::Failed(root_cause(&*error).to_string()),
                    Err(_) => Outcome::TimedOut,
                };
                probe.finish(outcome);
            });
        }
    }
}

async fn carry_out(probe: &Probe) -> anyhow::Result<Outcome> {
    let how = probe.definition();
    if !how.http.is_empty() {
        return http::request(how, probe.body_bytes()).await;
    }
    if !how.grpc.is_empty() {
        // Boxed, or every other probe would carry room for HTTP/2.
        return Box::pin(grpc::ask(how)).await;
    }
    dial(&how.tcp, how.tcp_use_tls.then(|| Tls::of(how, &[]))).await?;
    Ok(Outcome::Up)
}
