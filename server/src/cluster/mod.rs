//! Durability and replication: a second `Apply`, which puts each command in a Raft log first.

mod catch_up;
mod compaction;
mod first_write;
mod founding;
mod health;
mod leader;
mod lifecycle;
mod link;
mod members;
mod network;
mod options;
mod propose;
mod runtime;
mod service;
mod state;
mod storage;
mod types;
mod upgrade;
mod wire;
mod write;

pub use self::catch_up::Freshness;
pub use self::first_write::{is_blank, until_seeded};
pub use self::leader::{ASK_AGAIN_AFTER, no_leader, relayed_uri};
pub use self::lifecycle::Host;
pub use self::link::{CallError, Peer};
pub use self::members::{Change, Member};
pub use self::options::{ClusterOptions, member};
pub use self::runtime::raft_runtime;
pub use self::state::{Cluster, HOLD, LONGEST_ELECTION};
pub use self::types::Caller;
pub use self::write::ThroughLog;
