//! A status as a NACK carries it, and as a call ends with it.

use std::error::Error;

use axum::http::HeaderMap;
use prost::Message;
use prost_types::Any;
use tonic::metadata::MetadataMap;
use watchpost::peering::{Code, Status};

use crate::grpc::proto::peerstream as wire;
use crate::net::root_cause;

pub const CLOSED: &str = "the other side closed the stream";
const LEADER_ADDRESS: &str =
    "type.googleapis.com/hashicorp.consul.internal.peerstream.LeaderAddress";

pub fn write(status: &Status) -> wire::Status {
    let leader = status.leader_address.clone().map(|address| Any {
        type_url: LEADER_ADDRESS.to_owned(),
        value: wire::LeaderAddress { address }.encode_to_vec(),
    });
    let (code, message) = (status.code.0, status.message.clone());
    wire::Status { code, message, details: Vec::from_iter(leader) }
}

pub fn read(sent: &wire::Status) -> Status {
    let mut status = Status::new(Code(sent.code), &sent.message);
    let detail = sent.details.iter().find(|detail| detail.type_url == LEADER_ADDRESS);
    let leader = detail.and_then(|detail| wire::LeaderAddress::decode(&*detail.value).ok());
    status.leader_address = leader.map(|it| it.address).filter(|address| !address.is_empty());
    status
}

pub fn to_grpc(status: &Status) -> tonic::Status {
    let details = status.leader_address.as_ref().map(|_| write(status).encode_to_vec());
    let details = details.unwrap_or_default().into();
    tonic::Status::with_details(status.code.0.into(), &status.message, details)
}

pub fn in_headers(headers: &HeaderMap) -> Option<Status> {
    // Taken out first, since tonic panics on details that are not base64.
    let mut metadata = MetadataMap::from_headers(headers.clone());
    let details = metadata.remove_bin("grpc-status-details-bin").and_then(|it| it.to_bytes().ok());
    let details = wire::Status::decode(details.unwrap_or_default()).unwrap_or_default().details;
    let status = tonic::Status::from_header_map(&metadata.into_headers())?;
    let message = Some(status.message()).filter(|it| !it.is_empty()).unwrap_or(CLOSED).to_owned();
    Some(read(&wire::Status { code: status.code().into(), message, details }))
}

pub fn broken(error: &(dyn Error + 'static)) -> Status {
    Status::new(Code::UNAVAILABLE, format_args!("the connection failed: {}", root_cause(error)))
}
