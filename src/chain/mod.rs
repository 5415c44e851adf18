//! The discovery chain: where calls to a service go, compiled from config entries.
//!
//! A [`Chain`] leads from a router, through splitters, to resolvers, and each resolver names the
//! [`Target`]s whose instances take the calls. [`compile`] builds one from any source of entries.
//!
//! ```
//! use watchpost::chain::{ChainRequest, compile};
//! use watchpost::config::ConfigEntry;
//!
//! let resolver: ConfigEntry = serde_json::from_str(
//!     r#"{"Kind": "service-resolver", "Name": "web", "Failover": {"*": {"Datacenters": ["dc2"]}}}"#,
//! )?;
//! let chain = compile(&ChainRequest::new("web", "dc1", "example.consul"), |kind, name| {
//!     let found = kind == resolver.kind() && name.eq_ignore_ascii_case(resolver.name());
//!     found.then(|| resolver.clone())
//! })?;
//!
//! let node = chain.resolvers().next().expect("every chain has a resolver");
//! assert_eq!(chain.targets[&node.target].sni, "web.default.dc1.internal.example.consul");
//! assert_eq!(node.failover[0].to_string(), "web.default.default.dc2");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod budget;
mod compiler;
mod entries;
mod error;
mod graph;
mod headers;
mod id;
mod json;
mod limit;
mod request;
mod resolve;
mod split;

pub use compiler::compile;
pub use error::ChainError;
pub use graph::{
    Chain, ChainNode, ChainRoute, ChainSplit, ResolverNode, RouterNode, SplitterNode, Target,
};
pub use id::{NodeKey, TargetId};
pub use limit::ChainLimit;
pub use request::ChainRequest;

pub(crate) use entries::{protocol_of, referenced_services};
