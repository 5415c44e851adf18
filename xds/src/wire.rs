//! The fields of the delta protocol's messages that are used here.
//!
//! Envoy's first request lists all its extensions, which these skip; and a response takes
//! resources that are encoded already.

use std::collections::HashMap;

use bytes::Bytes;
use envoy_types::pb::google::protobuf::Struct;
use envoy_types::pb::google::rpc::Status;
use prost::Message;

#[derive(Clone, Message)]
pub(crate) struct Request {
    #[prost(message, optional, tag = "1")]
    pub(crate) node: Option<Node>,
    #[prost(string, tag = "2")]
    pub(crate) type_url: String,
    #[prost(string, repeated, tag = "3")]
    pub(crate) subscribe: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub(crate) unsubscribe: Vec<String>,
    #[prost(map = "string, string", tag = "5")]
    pub(crate) initial_versions: HashMap<String, String>,
    #[prost(string, tag = "6")]
    pub(crate) nonce: String,
    #[prost(message, optional, tag = "7")]
    pub(crate) error: Option<Status>,
}

#[derive(Clone, Message)]
pub(crate) struct Node {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    #[prost(message, optional, tag = "3")]
    pub(crate) metadata: Option<Struct>,
}

#[derive(Clone, Message)]
pub(crate) struct Response {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) resources: Vec<Bytes>,
    #[prost(string, tag = "4")]
    pub(crate) type_url: String,
    #[prost(string, tag = "5")]
    pub(crate) nonce: String,
    #[prost(string, repeated, tag = "6")]
    pub(crate) removed: Vec<String>,
}

/// One of a response's resources.
#[derive(Clone, Message)]
pub(crate) struct Envelope {
    #[prost(string, tag = "1")]
    pub(crate) version: String,
    #[prost(message, optional, tag = "2")]
    pub(crate) body: Option<envoy_types::pb::google::protobuf::Any>,
    #[prost(string, tag = "3")]
    pub(crate) name: String,
}
