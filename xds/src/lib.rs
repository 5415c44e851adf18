#![doc = include_str!("../README.md")]
#![warn(
    unnameable_types,
    unreachable_pub,
    clippy::exhaustive_enums,
    clippy::exhaustive_structs,
    clippy::missing_errors_doc,
    clippy::return_self_not_must_use
)]

mod bootstrap;
mod delta;
mod requests;
mod resource;
mod service;
mod stats;
#[cfg(test)]
mod testing;
mod translate;
mod wire;

pub use bootstrap::Bootstrap;
pub use resource::{Kind, Resource, Resources};
pub use service::Ads;
pub use stats::Stats;
