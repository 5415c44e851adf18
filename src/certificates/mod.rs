//! Where proxies get their certificates.
//!
//! Implement [`Certificates`] for your own authority, or turn on the `ca` feature for `BuiltinCa`.
//! Each gives the [`CaRoots`] that the mesh trusts, and a [`Leaf`] for each service.

#[cfg(feature = "ca")]
mod builtin;
mod leaf;
mod spiffe;

#[cfg(feature = "ca")]
pub use self::builtin::BuiltinCa;
pub use self::leaf::{Leaf, LeafRequest};
pub use self::spiffe::{mesh_gateway_spiffe_id, service_spiffe_id};
pub use crate::model::{Authority, CaRoot, CaRoots, TrustBundle};
use crate::runtime::Updates;

/// A certificate authority, as proxies see it.
pub trait Certificates: Send + Sync {
    /// The roots that the mesh trusts, now and after each change.
    fn roots(&self) -> Box<dyn Updates<CaRoots>>;

    /// A certificate for a service, and a new one whenever the last must be replaced: before it
    /// expires, and when another root becomes the active one.
    fn leaf(&self, request: &LeafRequest) -> Box<dyn Updates<Leaf>>;
}
