//! Where proxies get their certificates.

#[cfg(feature = "ca")]
mod builtin;
mod leaf;
mod spiffe;

#[cfg(feature = "ca")]
pub use self::builtin::BuiltinCa;
pub use self::leaf::{Leaf, LeafRequest};
pub(crate) use self::spiffe::{mesh_gateway_spiffe_id, service_spiffe_id};
use crate::model::CaRoots;
use crate::runtime::Updates;

/// A certificate authority, as proxies see it.
pub trait Certificates: Send + Sync {
    /// The roots that the mesh trusts, now and after each change.
    fn roots(&self) -> Box<dyn Updates<CaRoots>>;

    /// A certificate for a service, and a new one whenever the last must be replaced: before it
    /// expires, and when another root becomes the active one.
    fn leaf(&self, request: &LeafRequest) -> Box<dyn Updates<Leaf>>;
}
