//! A node's local services and checks, and keeping the catalog in step with them.
//!
//! Applications register with their node's [`Agent`]. It decides each check's status by Consul's
//! rules, and writes what changes through a [`Link`]. It opens no socket: you run its [`Probe`]s.
//!
//! ```
//! use std::sync::Arc;
//! use std::time::Duration;
//! use futures_lite::future::block_on;
//! use watchpost::agent::{Agent, AgentCheck, AgentOptions, CatalogLink, ServiceDefinition};
//! use watchpost::{Catalog, CheckStatus, Node, Service};
//!
//! let catalog = Catalog::new();
//! let link = Arc::new(CatalogLink::new(&catalog));
//! let agent = Agent::start(Node::new("ash", "10.0.0.1"), link, AgentOptions::new())?;
//!
//! let alive = AgentCheck::ttl(Duration::from_secs(10));
//! agent.register(ServiceDefinition::new(Service::new("web")).with_check(alive))?;
//! agent.report("service:web", CheckStatus::Passing, "ready")?;
//! block_on(agent.settled())?;
//! assert!(catalog.read().view().health("web").value[0].is_passing());
//! # Ok::<(), watchpost::agent::AgentError>(())
//! ```

mod alias;
mod backlog;
mod check;
mod error;
mod expose;
mod handle;
mod heartbeats;
mod jobs;
mod key;
mod link;
mod options;
mod outcome;
mod probe;
mod registration;
mod saved;
mod shared;
mod state;

pub use self::error::{AgentError, LinkError};
pub use self::handle::Agent;
pub use self::heartbeats::Heartbeats;
pub use self::link::{CatalogLink, Credential, Link};
pub use self::options::{AgentOptions, Storage};
pub use self::outcome::Outcome;
pub use self::probe::Probe;
pub use crate::catalog::{AgentChanges, AgentNode, AgentRecord, Held, Host};
pub use crate::model::{AgentCheck, ServiceDefinition};
