//! `PeerStreamService`: both ends of a peering, on the wire.

mod accept;
mod bulk;
mod codec;
mod dial;
mod field;
mod frames;
mod pump;
mod records;
mod status;
#[cfg(test)]
mod tests;

pub use self::accept::router;
pub use self::dial::Dialler;
pub use super::proto::peerstream::peer_stream_service_server::SERVICE_NAME as SERVICE;

const STREAM_RESOURCES: &str =
    "/hashicorp.consul.internal.peerstream.PeerStreamService/StreamResources";
const EXCHANGE_SECRET: &str =
    "/hashicorp.consul.internal.peerstream.PeerStreamService/ExchangeSecret";
const GRPC: &str = "application/grpc";

/// The limit on a message once the other side has been admitted.
const MOST_STREAM_BYTES: usize = 64 << 20;
/// What Consul takes in one message, as the side that dials and as the side that is dialled.
const CONSUL_DIALLER_BYTES: usize = 8 << 20;
const CONSUL_ACCEPTOR_BYTES: usize = 50 << 20;
/// In `User-Agent` and `Server`, so that the other side knows that Consul's limits do not apply.
const PRODUCT: &str = "watchpost";
