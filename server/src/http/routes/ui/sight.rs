//! The part of one scope that a caller may read.

use serde_json::Value;
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::tables::CHECKS;
use watchpost::unstable::{Browser, HealthRow};
use watchpost::{CatalogView, Check, Indexed};

use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::params::{Params, Reader};

#[derive(Clone, Copy)]
pub struct Sight<'s, 'w, 'c> {
    pub view: CatalogView<'s, 'w>,
    /// Everything, readable or not.
    pub all: Browser<'s, 'w>,
    pub caller: &'c Reader,
}

/// Answers with what `show` makes, at once or when that changes.
pub async fn answer(
    params: Params,
    show: impl Fn(Sight<'_, '_, '_>) -> Result<Value, ApiError> + Send + Sync + 'static,
) -> Answer {
    let scope = &params.reading.scope;
    if [scope.partition(), scope.namespace()].contains(&"*") {
        return Err(ApiError::bad_request("Name one partition and one namespace here, not *"));
    }
    if !params.reading.filter.is_empty() || params.reading.selection != Default::default() {
        let cause = "?filter, ?tag, ?node-meta and ?passing are not supported on this route: \
                     use ?search and ?status";
        return Err(ApiError::bad_request(cause));
    }
    params
        .find(move |view, caller| {
            let shown = show(Sight { view, all: Browser::new(view), caller })?;
            // No counter follows a page, so this is the catalog's last index.
            Ok(Indexed::new(view.index_of(&CHECKS), Ok(shown)))
        })
        .await
}

impl<'s> Sight<'s, '_, '_> {
    pub fn has_service(self, name: &str) -> bool {
        self.caller.access(Resource::Service(name)) >= Access::Read
    }

    pub fn has_node(self, name: &str) -> bool {
        self.caller.access(Resource::Node(name)) >= Access::Read
    }

    pub fn has_instance(self, row: HealthRow<'_>) -> bool {
        self.has_node(&row.node().name) && self.has_service(&row.service().name)
    }

    pub fn instances_of(self, service: &str) -> impl Iterator<Item = HealthRow<'s>> {
        self.all.instances_of(service).filter(move |row| self.has_instance(*row))
    }

    pub fn instances_on(self, node: &str) -> impl Iterator<Item = HealthRow<'s>> {
        self.all.instances_on(node).filter(move |row| self.has_instance(*row))
    }

    pub fn failing_checks(self) -> impl Iterator<Item = &'s Check> {
        self.all.failing_checks().filter(move |check| {
            self.has_node(&check.node)
                && (check.service_name.is_empty() || self.has_service(&check.service_name))
        })
    }
}
