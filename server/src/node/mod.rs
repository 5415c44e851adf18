//! The running server, free of any transport. Each way in translates its requests into these calls.

mod datacenters;
mod duties;
mod error;
mod heartbeats;
mod index;
mod leaves;
mod member_records;
mod own_agent;
mod own_records;
mod peering;
mod reads;
mod relay;
mod restore;
mod seed;
mod server;
mod settings;
mod tokens;
mod writes;

pub use self::duties::Duties;
pub use self::error::ServerError;
pub use self::index::unused_index;
pub use self::member_records::{MemberRecord, VERSION_KEY};
pub use self::own_records::SERVER_SERVICE;
pub use self::reads::Consistency;
pub use self::seed::Seed;
pub use self::server::Server;
pub use self::settings::{Advertised, Ports, Settings};
pub use self::tokens::read_token_set;
