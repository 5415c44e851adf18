//! Between the stream's messages and their protobuf form.

use prost::Message as _;
use prost_types::Any;
use watchpost::Secret;
use watchpost::peering::{
    Code, Content, Message, Open, Operation, Request, ResourceType, Response, Status,
};

use super::field::Field;
use super::{bulk, status};
use crate::grpc::proto::peering::{PeeringServerAddresses, PeeringTrustBundle};
use crate::grpc::proto::peerstream::replication_message::{self as wire, Payload};
use crate::grpc::proto::peerstream::{
    ExportedService, ExportedServiceList, Operation as WireOperation, RemoteInfo,
    ReplicationMessage,
};

const ENVELOPE: &str = "hashicorp.consul.internal.peerstream.ReplicationMessage";
/// The key and the length before a large payload.
const ENVELOPE_BYTES: usize = 5;

/// Whether encoding it may take a while.
pub fn is_large(message: &Message) -> bool {
    matches!(message, Message::Response(Response { content: Some(Content::Service(rows)), .. })
        if rows.len() > 100)
}

/// `limit` is the most bytes that the other side takes in one message.
pub fn encode(message: &Message, limit: usize) -> ReplicationMessage {
    let payload = match message {
        Message::Open(open) => Some(Payload::Open(wire::Open {
            peer_id: open.peer_id.clone(),
            stream_secret_id: open.stream_secret.reveal().to_owned(),
            remote: Some(RemoteInfo {
                partition: "default".to_owned(),
                datacenter: open.datacenter.clone(),
                sender_id: open.sender_id.clone(),
            }),
        })),
        Message::Request(request) => Some(Payload::Request(wire::Request {
            peer_id: String::new(),
            response_nonce: request.nonce.clone(),
            resource_url: request.resource_type.url().to_owned(),
            error: request.error.as_ref().map(status::write),
        })),
        Message::Response(response) => Some(Payload::Response(write_response(response, limit))),
        Message::Terminated => Some(Payload::Terminated(wire::Terminated {})),
        Message::Heartbeat => Some(Payload::Heartbeat(wire::Heartbeat {})),
        _ => None,
    };
    ReplicationMessage { payload }
}

fn write_response(response: &Response, limit: usize) -> wire::Response {
    let mut sent = wire::Response {
        nonce: response.nonce.clone(),
        resource_url: response.resource_type.url().to_owned(),
        resource_id: response.resource_id.clone(),
        resource: response.content.as_ref().and_then(write_content),
        operation: match response.operation {
            Operation::Upsert => WireOperation::Upsert.into(),
            Operation::Delete => WireOperation::Delete.into(),
            Operation::Unknown(number) => number,
            _ => WireOperation::Unspecified.into(),
        },
    };
    // The peer would end the stream, and with it every other export. This way it refuses only one.
    if sent.encoded_len() + ENVELOPE_BYTES > limit {
        let (resource, limit) = (&sent.resource_id, limit >> 20);
        tracing::warn!(
            ?resource,
            "an export is over the {limit} MiB that its peer takes, so it goes without its content"
        );
        sent.resource = None;
    }
    sent
}

fn write_content(content: &Content) -> Option<Any> {
    let (resource_type, value) = match content {
        Content::Service(rows) => {
            (ResourceType::Service, ExportedService { nodes: rows.write() }.encode_to_vec())
        }
        Content::ServiceList(names) => {
            let list = ExportedServiceList { services: names.clone() };
            (ResourceType::ServiceList, list.encode_to_vec())
        }
        Content::TrustBundle(bundle) => {
            (ResourceType::TrustBundle, Field::<PeeringTrustBundle>::write(bundle).encode_to_vec())
        }
        Content::ServerAddresses(addresses) => {
            let list = PeeringServerAddresses { addresses: addresses.clone() };
            (ResourceType::ServerAddresses, list.encode_to_vec())
        }
        _ => return None,
    };
    Some(Any { type_url: resource_type.url().to_owned(), value })
}

/// `None` for a message of no known kind. Only a bad envelope is an error, since it has no nonce to
/// refuse it by.
pub fn decode(bytes: &[u8]) -> Result<Option<Message>, Status> {
    let envelope: ReplicationMessage = bulk::decode(ENVELOPE, bytes).map_err(|cause| {
        Status::new(Code::INVALID_ARGUMENT, format_args!("a message cannot be decoded: {cause}"))
    })?;
    Ok(envelope.payload.map(|payload| match payload {
        Payload::Open(open) => {
            let RemoteInfo { datacenter, sender_id, .. } = open.remote.unwrap_or_default();
            let secret = Secret::new(open.stream_secret_id);
            Message::Open(Open::new(open.peer_id, secret, datacenter).with_sender_id(sender_id))
        }
        Payload::Request(request) => Message::Request(Request::answer(
            ResourceType::from_url(&request.resource_url),
            request.response_nonce,
            request.error.as_ref().map(status::read),
        )),
        Payload::Response(response) => Message::Response(read_response(response)),
        Payload::Terminated(_) => Message::Terminated,
        Payload::Heartbeat(_) => Message::Heartbeat,
    }))
}

fn read_response(sent: wire::Response) -> Response {
    let operation = match sent.operation() {
        WireOperation::Upsert => Operation::Upsert,
        WireOperation::Delete => Operation::Delete,
        WireOperation::Unspecified => Operation::Unknown(sent.operation),
    };
    let resource_type = ResourceType::from_url(&sent.resource_url);
    let content = sent.resource.map(|any| read_content(&resource_type, &any));
    let mut response = Response::new(sent.nonce, resource_type, sent.resource_id, operation);
    response.content = content.map(|content| content.unwrap_or_else(Content::Undecodable));
    response
}

fn read_content(expected: &ResourceType, Any { type_url, value }: &Any) -> Result<Content, String> {
    if type_url != expected.url() {
        return Err(format!("its type does not match {:.200}", expected.url()));
    }
    let name = type_url.rsplit('/').next().unwrap_or_default();
    Ok(match expected {
        ResourceType::Service => {
            Content::Service(Field::read(bulk::decode::<ExportedService>(name, value)?.nodes)?)
        }
        ResourceType::ServiceList => {
            Content::ServiceList(bulk::decode::<ExportedServiceList>(name, value)?.services)
        }
        ResourceType::TrustBundle => {
            Content::TrustBundle(Field::read(bulk::decode::<PeeringTrustBundle>(name, value)?)?)
        }
        ResourceType::ServerAddresses => {
            Content::ServerAddresses(bulk::decode::<PeeringServerAddresses>(name, value)?.addresses)
        }
        _ => return Err("its type is unknown".to_owned()),
    })
}
