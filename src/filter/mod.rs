//! Consul's filter language, for narrowing the rows of a query.
//!
//! [Parse](Filter::parse) a [`Filter`] once, and test any number of records with it.

// A text is parsed to a tree, and each test in the tree is then bound to a closure that reads one
// field of the record.

mod error;
mod literal;
mod pattern;
mod re2;
mod records;
mod select;
mod syntax;

use std::fmt;
use std::sync::Arc;

use crate::model::config::Intention;
use crate::model::config::envoy::EnvoyRules;
use crate::model::{Check, Node, Service, ServiceHealth, ServiceNode};
use pattern::Budget;
use select::{Binding, Predicate, Select};
use syntax::Expression;

pub use error::{FilterError, FilterErrorKind};

pub(crate) const ENVOY: EnvoyRules = EnvoyRules(re2::is_re2);

/// An expression in Consul's filter language, checked against records of type `T`.
///
/// Selectors are the record's JSON field names. Clones share the compiled expression.
///
/// ```
/// use watchpost::filter::{Filter, FilterErrorKind};
/// use watchpost::Service;
///
/// let filter = Filter::<Service>::parse("v1 in Tags and Port != 443")?;
/// assert!(filter.matches(&Service::new("web").with_tags(["v1"]).with_port(80)));
/// assert!(!filter.matches(&Service::new("db")));
///
/// let error = Filter::<Service>::parse("Prot == 80").unwrap_err();
/// assert_eq!(error.kind(), FilterErrorKind::UnknownSelector);
/// # Ok::<(), watchpost::filter::FilterError>(())
/// ```
pub struct Filter<T>(Option<Arc<Compiled<T>>>);

struct Compiled<T> {
    text: Box<str>,
    predicate: Predicate<T>,
}

impl<T: Filterable> Filter<T> {
    /// Compiles `text`. An empty text keeps every record.
    ///
    /// # Errors
    ///
    /// Every fault is found here, so that matching cannot fail: see [`FilterErrorKind`].
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        if text.is_empty() {
            return Ok(Self(None));
        }
        let predicate = compile(&syntax::parse(text)?, &mut Budget::default())?;
        Ok(Self(Some(Arc::new(Compiled { text: text.into(), predicate }))))
    }

    /// Whether the filter keeps `record`.
    pub fn matches(&self, record: &T) -> bool {
        self.0.as_ref().is_none_or(|compiled| (compiled.predicate)(record))
    }
}

impl<T> Clone for Filter<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Filter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.as_ref().map_or("", |compiled| &compiled.text);
        f.debug_tuple("Filter").field(&text).finish()
    }
}

/// A record that a [`Filter`] can test. This trait is sealed.
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Filterable: Select {}

impl Filterable for Node {}
impl Filterable for Service {}
impl Filterable for Check {}
impl Filterable for ServiceHealth {}
impl Filterable for ServiceNode {}
impl Filterable for Intention {}
impl<T: Filterable> Filterable for Arc<T> {}

/// Checks a filter's grammar, length and depth, but not its selectors, values or regexes.
pub(crate) fn check_filter_syntax(text: &str) -> Result<(), FilterError> {
    if text.is_empty() { Ok(()) } else { syntax::parse(text).map(drop) }
}

fn compile<T: Select>(tree: &Expression, budget: &mut Budget) -> Result<Predicate<T>, FilterError> {
    let mut each = |terms: &[Expression]| -> Result<Vec<Predicate<T>>, FilterError> {
        terms.iter().map(|term| compile(term, budget)).collect()
    };
    Ok(match tree {
        Expression::Or(terms) => {
            let terms = each(terms)?;
            Box::new(move |record| terms.iter().any(|term| term(record)))
        }
        Expression::And(terms) => {
            let terms = each(terms)?;
            Box::new(move |record| terms.iter().all(|term| term(record)))
        }
        Expression::Not(term) => {
            let term = compile::<T>(term, budget)?;
            Box::new(move |record| !term(record))
        }
        Expression::Test(test) => T::bind(Binding::new(test, budget))?,
    })
}
