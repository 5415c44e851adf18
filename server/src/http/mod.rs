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
pub use self::protocol::{Protocol, Stream};
pub use self::tls::{read_certificates, tls_config};
