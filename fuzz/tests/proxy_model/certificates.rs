//! An authority that gives every manager the same certificates, so that snapshots compare.

use std::time::SystemTime;

use watchpost::certificates::{CaRoot, CaRoots, Certificates, Leaf, LeafRequest};
use watchpost::runtime::{BoxFuture, SourceError, Updates};
use watchpost::{Catalog, Command, Live, Secret, Timestamp};

pub const TRUST_DOMAIN: &str = "mesh.test";
const ROOT: &str = "root";

/// Its root's name is in a catalog of its own, whose watches tell who still follows it.
#[derive(Default)]
pub struct FixedCa(pub Catalog);

impl FixedCa {
    pub fn rotate(&self) {
        let value = format!("root-{}", self.0.read().last_index());
        let command = Command::set_system_metadata(ROOT, value);
        self.0.apply(command).expect("the key is valid");
    }

    pub fn root(&self) -> String {
        root_in(self.0.read().view())
    }
}

fn root_in(view: watchpost::CatalogView<'_, '_>) -> String {
    view.system_metadata(ROOT).value.map(|it| it.value.clone()).unwrap_or_default()
}

impl Certificates for FixedCa {
    fn roots(&self) -> Box<dyn Updates<CaRoots>> {
        Box::new(Following(self.0.live(|view| {
            CaRoots::new(TRUST_DOMAIN, vec![CaRoot::new(root_in(view), "pem", epoch(), epoch())])
        })))
    }

    fn leaf(&self, request: &LeafRequest) -> Box<dyn Updates<Leaf>> {
        let request = request.clone();
        Box::new(Following(self.0.live(move |view| {
            Leaf::new(format!("{request:?}"), Secret::new("key"), epoch(), epoch())
                .with_service(&request.service)
                .with_serial_number(root_in(view))
        })))
    }
}

fn epoch() -> Timestamp {
    SystemTime::UNIX_EPOCH.into()
}

struct Following<T>(Live<T>);

impl<T: Clone + PartialEq + Send + Sync> Updates<T> for Following<T> {
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
        Box::pin(async {
            self.0.recv_async().await.map(|value| T::clone(&value)).map_err(SourceError::new)
        })
    }
}
