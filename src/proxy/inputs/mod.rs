//! What snapshots are made from: typed queries, each run once for all the proxies that want it.

pub(super) mod queries;
mod shared;

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use watchpost_store::WatchSet;

pub(super) use self::queries::Pools;
use self::shared::Shared;
use super::pool::Pool;
use super::{Fault, ManagerOptions};
use crate::catalog::{Catalog, CatalogView};
use crate::runtime::Updates;

/// Everything that the proxies of one manager have in common.
pub(super) struct Host {
    pub(super) catalog: Catalog,
    pub(super) options: ManagerOptions,
    pub(super) pools: Pools,
}

pub(super) trait Query: Pooled + Debug {
    /// Cheap to clone.
    type Value: Clone + PartialEq + Send + Sync + 'static;

    fn source(self, options: &ManagerOptions) -> Source<Self::Value>;
}

/// Leads from a kind of query to the pool of those that are running.
pub(super) trait Pooled: Clone + Eq + Hash + Send + Sync + 'static {
    fn pool(pools: &Pools) -> &Pool<Self, Shared<Self::Value>>
    where
        Self: Query;
}

type Read<T> = dyn Fn(CatalogView<'_, '_>) -> Result<T, Fault> + Send + Sync;
type Open<T> = dyn Fn() -> Box<dyn Updates<T>> + Send + Sync;

pub(super) enum Source<T> {
    Catalog(Box<Read<T>>),
    Outside(Box<Open<T>>),
}

/// A source outside the catalog has neither until it answers, and both if it fails after that.
#[derive(Clone, PartialEq)]
pub(super) struct Reading<T> {
    pub(super) value: Option<T>,
    pub(super) fault: Option<Fault>,
}

impl<T> From<Result<T, Fault>> for Reading<T> {
    fn from(outcome: Result<T, Fault>) -> Self {
        match outcome {
            Ok(value) => Self { value: Some(value), fault: None },
            Err(fault) => Self { value: None, fault: Some(fault) },
        }
    }
}

/// To ask for an input is to want it watched.
pub(super) trait Inputs {
    fn read<Q: Query>(&mut self, query: Q) -> Reading<Q::Value>;
}

/// Keeps the queries that a proxy last asked for running.
pub(super) type Held = Vec<Arc<dyn Send + Sync>>;

/// The host's inputs, for one pass over one proxy.
pub(super) struct Watching<'a> {
    pub(super) host: &'a Host,
    pub(super) watch: &'a WatchSet,
    pub(super) held: Held,
}

impl Inputs for Watching<'_> {
    fn read<Q: Query>(&mut self, query: Q) -> Reading<Q::Value> {
        let Host { catalog, options, pools } = self.host;
        let start = || Shared::start(catalog, query.clone().source(options));
        let shared = Q::pool(pools).join(&query, start);
        let reading = shared.read(self.watch);
        self.held.push(shared);
        reading
    }
}
