//! Small pieces of Envoy's messages.

use std::time::Duration;

pub(super) use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::google::protobuf::{self, Any, UInt32Value};
use prost::Message;

/// Envoy refuses a duration near the end of 64 bits of nanoseconds.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// `name` is what follows `envoy.extensions.` in the message's full name.
pub(super) fn extension(name: &str, message: &impl Message) -> Any {
    let type_url = format!("type.googleapis.com/envoy.extensions.{name}");
    Any { type_url, value: message.encode_to_vec() }
}

pub(super) fn duration(duration: Duration) -> protobuf::Duration {
    let seconds = duration.min(LONGEST).as_secs().cast_signed();
    protobuf::Duration { seconds, nanos: duration.subsec_nanos().cast_signed() }
}

pub(super) fn unless_zero(time: Duration) -> Option<protobuf::Duration> {
    (!time.is_zero()).then(|| duration(time))
}

pub(super) fn count(value: u32) -> UInt32Value {
    UInt32Value { value }
}

pub(super) fn socket(address: &str, port: u16) -> core::Address {
    let socket = core::SocketAddress {
        address: address.to_owned(),
        port_specifier: Some(core::socket_address::PortSpecifier::PortValue(port.into())),
        ..Default::default()
    };
    core::Address { address: Some(core::address::Address::SocketAddress(socket)) }
}

pub(super) fn pipe(path: &str, mode: u32) -> core::Address {
    let pipe = core::Pipe { path: path.to_owned(), mode };
    core::Address { address: Some(core::address::Address::Pipe(pipe)) }
}

/// This stream. With no timeout, so that nothing serves before it has what it needs.
pub(super) fn from_ads() -> core::ConfigSource {
    core::ConfigSource {
        config_source_specifier: Some(core::config_source::ConfigSourceSpecifier::Ads(
            Default::default(),
        )),
        initial_fetch_timeout: Some(duration(Duration::ZERO)),
        resource_api_version: core::ApiVersion::V3.into(),
        ..Default::default()
    }
}

pub(super) fn is_http(protocol: &str) -> bool {
    protocol == "http" || is_http2(protocol)
}

pub(super) fn is_http2(protocol: &str) -> bool {
    matches!(protocol, "http2" | "grpc")
}
