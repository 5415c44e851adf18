//! An authority that has one root and issues nothing, which is all that peering needs.

use std::sync::Arc;

use futures_lite::future::pending;
use watchpost::Timestamp;
use watchpost::certificates::{CaRoot, CaRoots, Certificates, Leaf, LeafRequest};
use watchpost::runtime::{BoxFuture, SourceError, Updates};

/// The root is `NAME-pem`, and the trust domain `NAME.consul`.
pub fn fixed_roots(name: &str) -> Arc<dyn Certificates> {
    let root =
        CaRoot::new("root", format!("{name}-pem"), Timestamp::default(), Timestamp::default());
    Arc::new(Fixed(Some(CaRoots::new(format!("{name}.consul"), vec![root]))))
}

/// Gives its value, if it has one, and never another.
struct Fixed<T>(Option<T>);

impl<T: Send> Updates<T> for Fixed<T> {
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
        Box::pin(async {
            match self.0.take() {
                Some(value) => Ok(value),
                None => pending().await,
            }
        })
    }
}

impl Certificates for Fixed<CaRoots> {
    fn roots(&self) -> Box<dyn Updates<CaRoots>> {
        Box::new(Self(self.0.clone()))
    }

    fn leaf(&self, _: &LeafRequest) -> Box<dyn Updates<Leaf>> {
        Box::new(Fixed(None))
    }
}
