//! The filter language, through the public API.

mod errors;
mod language;
mod random;
mod selectors;

use watchpost::config::{ServiceResolver, Subset};
use watchpost::filter::{Filter, FilterError, Filterable};
use watchpost::{ApplyError, Catalog, Check, CheckStatus, Node, Service, ServiceHealth};

fn row() -> ServiceHealth {
    let service = Service::new("web-api").with_port(80).with_tags(["primary"]);
    let service = service.with_meta("version", "1").with_meta("a-b", "x");
    let checks = [CheckStatus::Passing, CheckStatus::Critical];
    let checks = checks.map(|status| Check::new(status.as_str(), status).into());
    ServiceHealth::new(Node::new("n1", "10.0.0.1"), service, checks.into())
}

#[track_caller]
fn keeps<T: Filterable>(text: &str, record: &T) -> bool {
    Filter::parse(text).unwrap_or_else(|error| panic!("{text}: {error}")).matches(record)
}

/// A subset's filter is checked for its syntax alone.
fn check_as_subset(text: &str) -> Result<(), FilterError> {
    match Catalog::new().apply(ServiceResolver::new("web").with_subset("v1", Subset::new(text))) {
        Ok(_) => Ok(()),
        Err(ApplyError::SubsetFilter { cause, .. }) => Err(cause),
        Err(other) => panic!("{other}"),
    }
}
