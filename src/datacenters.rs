//! How other datacenters are reached.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use watchpost_store::Live;

use crate::catalog::{Catalog, CatalogView, Indexed, IntentionFormat};
use crate::model::config::{ConfigEntry, Intention};
use crate::model::{CaRoots, ServiceHealth, ServiceKind, clip, folded};
use crate::runtime::{BoxFuture, SourceError, Updates};

/// Follows data in other datacenters. Give all of it: the library leaves out what a caller may
/// not read.
pub trait Datacenters: Send + Sync {
    /// What [`CatalogView::connect_health`] gives there.
    fn connect_health(
        &self,
        datacenter: &str,
        service: &str,
    ) -> Box<dyn Updates<Vec<ServiceHealth>>>;

    /// The mesh gateways there.
    fn mesh_gateways(&self, datacenter: &str) -> Box<dyn Updates<Vec<ServiceHealth>>>;

    /// What [`Replica::of_config_entries`] gives there. A part of it must be an error.
    fn config_entries(&self, datacenter: &str) -> Box<dyn Updates<Replica<ConfigEntry>>>;

    /// What [`Replica::of_legacy_intentions`] gives there. A part of it must be an error.
    fn legacy_intentions(&self, datacenter: &str) -> Box<dyn Updates<Replica<Intention>>>;

    /// The datacenters whose services may call ours, or be called. By default there are none.
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    /// The roots of one of [`names`](Self::names), once it has any.
    fn roots(&self, datacenter: &str) -> Box<dyn Updates<Option<CaRoots>>> {
        Box::new(Linked(Err(no_path(datacenter))))
    }
}

/// All of one table of the primary datacenter, for a secondary to copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Replica<T> {
    /// The table's index there.
    pub index: u64,
    /// The format of the intentions there, at the same moment.
    pub format: IntentionFormat,
    /// The catalog's [identity](CatalogView::identity) there, if it has one.
    #[serde(default)]
    pub identity: Option<String>,
    /// The rows.
    pub rows: Vec<T>,
}

impl<T> Replica<T> {
    /// With no identity.
    pub fn new(index: u64, format: IntentionFormat, rows: Vec<T>) -> Self {
        Self { index, format, identity: None, rows }
    }

    /// Sets `identity`, by which a secondary notices that its primary has lost its state.
    #[must_use]
    pub fn with_identity(self, identity: impl Into<String>) -> Self {
        Self { identity: Some(identity.into()), ..self }
    }
}

impl Replica<ConfigEntry> {
    /// Every config entry.
    pub fn of_config_entries(view: CatalogView<'_, '_>) -> Indexed<Self> {
        replica(view, view.all_config_entries())
    }
}

impl Replica<Intention> {
    /// The legacy table.
    pub fn of_legacy_intentions(view: CatalogView<'_, '_>) -> Indexed<Self> {
        replica(view, view.legacy_intentions())
    }
}

fn replica<T>(view: CatalogView<'_, '_>, table: Indexed<Vec<T>>) -> Indexed<Replica<T>> {
    let index = table.index;
    let parts = table.zip(view.intention_format()).zip(view.identity());
    parts.map(|((rows, format), identity)| Replica { index, format, identity, rows })
}

/// Datacenters that are other catalogs in this process.
#[derive(Clone, Debug, Default)]
pub struct LinkedCatalogs(BTreeMap<String, Catalog>);

impl LinkedCatalogs {
    /// No other datacenter.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `catalog` the datacenter of this name.
    #[must_use]
    pub fn with_catalog(mut self, datacenter: &str, catalog: &Catalog) -> Self {
        self.0.insert(folded(datacenter), catalog.clone());
        self
    }

    fn follow<T, F>(&self, datacenter: &str, query: F) -> Box<dyn Updates<T>>
    where
        T: Clone + PartialEq + Send + Sync + 'static,
        F: Fn(CatalogView<'_, '_>) -> T + Send + Sync + 'static,
    {
        let catalog = self.0.get(&folded(datacenter));
        let unknown = || no_path(datacenter);
        Box::new(Linked(catalog.map(|catalog| catalog.live(query)).ok_or_else(unknown)))
    }
}

impl Datacenters for LinkedCatalogs {
    fn connect_health(
        &self,
        datacenter: &str,
        service: &str,
    ) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        let service = service.to_owned();
        self.follow(datacenter, move |view| view.connect_health(&service).value)
    }

    fn mesh_gateways(&self, datacenter: &str) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        self.follow(datacenter, |view| view.health_of_kind(ServiceKind::MeshGateway).value)
    }

    fn config_entries(&self, datacenter: &str) -> Box<dyn Updates<Replica<ConfigEntry>>> {
        self.follow(datacenter, |view| Replica::of_config_entries(view).value)
    }

    fn legacy_intentions(&self, datacenter: &str) -> Box<dyn Updates<Replica<Intention>>> {
        self.follow(datacenter, |view| Replica::of_legacy_intentions(view).value)
    }

    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn roots(&self, datacenter: &str) -> Box<dyn Updates<Option<CaRoots>>> {
        self.follow(datacenter, |view| view.ca_roots().value)
    }
}

fn no_path(datacenter: &str) -> SourceError {
    SourceError::new(format!("No path to datacenter {:?}", clip(datacenter)))
}

struct Linked<T>(Result<Live<T>, SourceError>);

impl<T: Clone + PartialEq + Send + Sync> Updates<T> for Linked<T> {
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
        Box::pin(async move {
            let live = self.0.as_mut().map_err(|error| error.clone())?;
            live.recv_async().await.map(|value| T::clone(&value)).map_err(SourceError::new)
        })
    }
}
