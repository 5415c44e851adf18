//! HTTP itself: connections, limits, headers, query strings and errors.

pub mod body;
mod budget;
mod channel;
mod error;
mod head_clock;
pub mod header;
pub mod json;
mod listener;
mod outflow;
mod protocol;
mod query;

pub use self::body::{blocking_reader, parse_json, read_body, read_json};
pub use self::channel::{Channel, Tls};
pub use self::error::ApiError;
pub use self::listener::{Listener, Room};
pub use self::outflow::{Queue, Seat, Seats, half_the_cores};
pub use self::protocol::{HEADER_TIME, Protocol};
pub use self::query::Query;
