//! HTTP itself: connections, TLS, limits, request parameters and errors.

mod body;
mod error;
mod guard;
mod listener;
mod params;
mod protocol;
mod tls;

pub use self::body::{blocking_reader, parse_json, read_body};
pub use self::error::ApiError;
pub use self::guard::{foreign_page, refuse_foreign_pages};
pub use self::listener::{Listener, Room};
pub use self::params::{MeshParams, Params, Reading, secret};
pub use self::protocol::{HEADER_TIME, Protocol, Stream};
pub use self::tls::{crypto, parse_certificates, read_certificates, tls_config};

pub async fn until_fired(signal: &watchpost::Signal) {
    let watch = watchpost::WatchSet::new();
    watch.add_signal(signal);
    watch.changed().await;
}
