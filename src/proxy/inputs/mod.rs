//! What snapshots are made from: typed queries, each run once for all the proxies that want it.

pub(super) mod queries;
mod shared;

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use watchpost_store::Signal;

pub(super) use self::queries::Pools;
use self::shared::Shared;
use super::{Fault, ManagerOptions};
use crate::catalog::{Catalog, CatalogView};
use crate::runtime::{Member, Pool, Updates};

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

    /// Says which upstream the next reads are for, by its position, if they are for only one.
    fn read_for(&mut self, _upstream: Option<usize>) {}
}

/// An input that a proxy's snapshot was made from. It keeps the query running.
pub(super) struct Held {
    input: Arc<dyn Input>,
    /// Fires when the value that was read is replaced.
    pub(super) replaced: Signal,
    pub(super) upstream: Option<usize>,
}

trait Input: Send + Sync {
    fn is_replaced(&self, read: &Signal) -> bool;
}

impl<Q: Query> Input for Member<Q, Shared<Q::Value>> {
    fn is_replaced(&self, read: &Signal) -> bool {
        self.with_latest(|_, latest| latest != read)
    }
}

impl Held {
    pub(super) fn is_outdated(&self) -> bool {
        self.input.is_replaced(&self.replaced)
    }
}

/// The host's inputs, for one pass over one proxy.
pub(super) struct Watching<'a> {
    host: &'a Host,
    upstream: Option<usize>,
    pub(super) held: Vec<Held>,
}

impl<'a> Watching<'a> {
    pub(super) fn new(host: &'a Host) -> Self {
        Self { host, upstream: None, held: Vec::new() }
    }
}

impl Inputs for Watching<'_> {
    fn read<Q: Query>(&mut self, query: Q) -> Reading<Q::Value> {
        let Host { catalog, options, pools } = self.host;
        let start = || Shared::start(catalog, query.clone().source(options));
        let input = Q::pool(pools).join(&query, start);
        let (reading, replaced) =
            input.with_latest(|reading, signal| (reading.clone(), signal.clone()));
        self.held.push(Held { input, replaced, upstream: self.upstream });
        reading
    }

    fn read_for(&mut self, upstream: Option<usize>) {
        self.upstream = upstream;
    }
}
