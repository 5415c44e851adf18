//! A gRPC check, by the standard health protocol.

use anyhow::{Result, bail};
use hyper_util::rt::TokioIo;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use watchpost::CheckDefinition;
use watchpost::agent::Outcome;

use crate::net::dial::{Tls, dial};
use crate::net::{Channel, Protocol};

const MOST_ANSWER_BYTES: usize = 16 << 10;

pub async fn ask(how: &CheckDefinition) -> Result<Outcome> {
    let (address, service) = how.grpc.split_once('/').unwrap_or((&how.grpc, ""));
    let stream =
        dial(address, how.grpc_use_tls.then(|| Tls::of(how, Protocol::Http2.alpn()))).await?;
    let scheme = if how.grpc_use_tls { "https" } else { "http" };
    let host = if address.starts_with(':') { "localhost" } else { "" };
    let channel =
        Channel::over(TokioIo::new(stream), format!("{scheme}://{host}{address}/").parse()?)
            .await?;
    let mut client = HealthClient::new(channel).max_decoding_message_size(MOST_ANSWER_BYTES);
    match client.check(HealthCheckRequest { service: service.to_owned() }).await {
        Ok(answer) if answer.get_ref().status() == ServingStatus::Serving => Ok(Outcome::Up),
        Ok(answer) => bail!("serving status: {}", answer.get_ref().status().as_str_name()),
        Err(status) => bail!("rpc error: code = {:?} desc = {}", status.code(), status.message()),
    }
}
