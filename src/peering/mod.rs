//! Peering: two clusters export services to each other over one stream.
//!
//! One side [generates a token](Peerings::generate_token), and the other
//! [establishes](Peerings::establish) the peering with it. From then on each sends what its
//! `exported-services` entry gives the other, and reads the other's under
//! [`Scope::peer`](crate::Scope::peer).
//!
//! [`LocalTransport`] connects catalogs in one process. For any other wire, implement
//! [`Transport`], and hand incoming streams to [`Peerings::accept`].

mod accept;
mod connection;
mod dial;
mod error;
mod export;
mod farewell;
mod hold;
pub(crate) mod import;
mod local;
mod message;
mod options;
mod peerings;
mod quota;
mod redial;
mod shared;
mod status;
mod stream;
mod supervise;
mod suspend;
mod token;
mod tracker;

pub use self::connection::{Connection, Destination, Transport};
pub use self::error::PeeringError;
pub use self::local::{Listening, LocalTransport};
pub use self::message::{
    Code, Content, Message, Open, Operation, Request, ResourceType, Response, Status,
};
pub use self::options::{Invitation, PeeringOptions};
pub use self::peerings::Peerings;
pub use self::status::{Failure, PeeringStatus, Remote, StreamStatus};
pub use self::suspend::suspend_foreign;
pub use crate::catalog::{PeeringChange, PeeringRefusal};
pub use crate::model::{Peering, PeeringState};
