//! Datacenters that follow a primary, and the migration of intentions to config entries.
//!
//! A [`Federation`] does its work while it is told that its server [leads](Federation::lead). In
//! the primary datacenter, it migrates legacy intentions. In a secondary, it copies the primary's
//! config entries for good, and its legacy intentions until the primary has migrated them.
//! It reaches the primary through [`Datacenters`], as proxies reach their remote upstreams.
//!
//! ```
//! use watchpost::config::{Intention, IntentionAction};
//! use watchpost::federation::{Federation, FederationOptions, IntentionFormat};
//! use watchpost::{Catalog, Command};
//!
//! let catalog = Catalog::new();
//! let old = Intention::new("web", "db", IntentionAction::Deny).with_id("0b3c");
//! catalog.apply(Command::legacy_intentions(vec![old]))?;
//!
//! let federation = Federation::new(&catalog, FederationOptions::primary());
//! futures_lite::future::block_on(federation.lead());
//!
//! let mut format = catalog.live(|view| view.intention_format().value);
//! while *format.recv()? == IntentionFormat::Legacy {}
//! assert_eq!(catalog.read().view().intentions().value[0].id, "0b3c");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod convert;
mod diff;
mod handle;
mod identity;
mod options;
mod primary;
mod progress;
mod replicate;
mod retry;
mod routines;
mod secondary;
mod term;
#[cfg(test)]
mod tests;

pub use self::handle::Federation;
pub use self::options::{FederationOptions, Member};
pub use self::progress::{Progress, Stage, UnknownPrimary};
pub use self::routines::Routines;
pub use crate::catalog::{FederationChange, IntentionFormat};
pub use crate::datacenters::{Datacenters, LinkedCatalogs, Replica};
pub use crate::model::read_legacy_intentions;
