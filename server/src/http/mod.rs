//! HTTP itself: connections, TLS, limits, request parameters and errors.

mod body;
mod error;
mod guard;
mod listener;
mod params;
mod tls;

pub use self::body::{blocking_reader, parse_json, read_body};
pub use self::error::ApiError;
pub use self::guard::refuse_foreign_pages;
pub use self::listener::Listener;
pub use self::params::{Params, Reading};
pub use self::tls::tls_acceptor;
