//! Addresses, TLS, listeners and the HTTP client. Nothing here knows a route.

pub mod address;
mod body_reader;
pub mod bom;
mod channel;
mod client;
pub mod dial;
mod foreign_page;
mod head_clock;
pub mod header;
mod identity;
mod listener;
mod protocol;
mod query;
pub mod tasks;
pub mod tls;

pub use self::body_reader::{BODY_TIME, blocking_reader};
pub use self::channel::Channel;
pub use self::client::{Client, read_answer, root_cause};
pub use self::foreign_page::foreign_header;
pub use self::identity::{Identity, Verifier};
pub use self::listener::{Listener, Room, accept};
pub use self::protocol::Protocol;
pub use self::query::Query;
pub use self::tls::Trust;
