//! The filter language, through the public API.

mod errors;
mod language;
mod random;
mod selectors;

use watchpost::{Check, CheckStatus, Filter, Filterable, Node, Service, ServiceHealth};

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
