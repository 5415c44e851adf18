//! Event streams: a snapshot, then live events, with no gap and no repeat.
//!
//! A [`Publisher`] has [`Topic`]s: two of [`HealthEvent`]s, and any of your own. [`Subscribe`] to
//! one subject of a topic, and read [`Event`]s from the [`Subscription`]. Use this to keep your own
//! view of something large. To simply read again after a change, use a
//! [`WatchSet`](crate::WatchSet).

mod audience;
mod dispatcher;
mod error;
mod event;
mod health;
mod options;
mod publisher;
mod router;
mod subscription;
mod topic;

pub use self::error::{StreamError, TopicError};
pub use self::event::{Event, Payload};
pub use self::health::{HealthEvent, HealthOp, ServiceSubject};
pub use self::options::TopicOptions;
pub use self::publisher::Publisher;
pub use self::subscription::{Subscribe, Subscription};
pub use self::topic::Topic;
