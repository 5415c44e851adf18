//! HTTP itself: connections, limits, headers, query strings and errors.

pub mod body;
mod channel;
mod error;
pub mod header;
mod listener;
mod protocol;
mod query;

pub use self::body::{blocking_reader, field, parse_json, read_body, read_json};
pub use self::channel::{Channel, Tls};
pub use self::error::ApiError;
pub use self::listener::{Listener, Room};
pub use self::protocol::{HEADER_TIME, Protocol};
pub use self::query::Query;
