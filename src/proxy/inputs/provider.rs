//! Where an input's values come from: the catalog, or a source outside it.

use crate::catalog::CatalogView;
use crate::proxy::Fault;
use crate::runtime::{BoxFuture, SourceError, Updates};

type Read<T> = dyn Fn(CatalogView<'_, '_>) -> Result<T, Fault> + Send + Sync;
pub(super) type Open<T> = dyn Fn() -> Box<dyn Updates<T>> + Send + Sync;

pub(in crate::proxy) enum Provider<T> {
    Catalog(Box<Read<T>>),
    Outside(Box<Open<T>>),
}

impl<T: 'static> Provider<T> {
    pub(in crate::proxy) fn local(
        read: impl Fn(CatalogView<'_, '_>) -> T + Send + Sync + 'static,
    ) -> Self {
        Self::Catalog(Box::new(move |view| Ok(read(view))))
    }

    pub(super) fn outside(open: impl Fn() -> Box<dyn Updates<T>> + Send + Sync + 'static) -> Self {
        Self::Outside(Box::new(open))
    }

    /// Converts each value, once for all the proxies that read it.
    pub(super) fn and_then<U: 'static>(
        self,
        convert: impl Fn(T) -> Result<U, Fault> + Clone + Send + Sync + 'static,
    ) -> Provider<U> {
        match self {
            Self::Catalog(read) => Provider::Catalog(Box::new(move |view| convert(read(view)?))),
            Self::Outside(open) => {
                Provider::outside(move || Box::new(Converted(open(), convert.clone())))
            }
        }
    }
}

struct Converted<T, F>(Box<dyn Updates<T>>, F);

impl<T, U, F: Fn(T) -> Result<U, Fault> + Send> Updates<U> for Converted<T, F> {
    fn next(&mut self) -> BoxFuture<'_, Result<U, SourceError>> {
        let Self(updates, convert) = self;
        Box::pin(async move {
            let value = updates.next().await?;
            convert(value).map_err(SourceError::new)
        })
    }

    fn withheld(&self) -> Option<String> {
        self.0.withheld()
    }
}

/// A source outside the catalog has neither until it answers, and both if it fails after that.
#[derive(Clone, PartialEq)]
pub(in crate::proxy) struct Reading<T> {
    pub(in crate::proxy) value: Option<T>,
    pub(in crate::proxy) fault: Option<Fault>,
}

impl<T> From<Result<T, Fault>> for Reading<T> {
    fn from(outcome: Result<T, Fault>) -> Self {
        match outcome {
            Ok(value) => Self { value: Some(value), fault: None },
            Err(fault) => Self { value: None, fault: Some(fault) },
        }
    }
}
