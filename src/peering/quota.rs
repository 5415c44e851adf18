//! Bounds what one peer can have stored here. It is judged before the write, so a log replays whole.

use std::collections::{HashMap, HashSet};

use super::{Code, Content, Operation, Response, Status};
use crate::catalog::{Catalog, SIDECAR_SUFFIX};
use crate::model::{Scope, ServiceHealth, clip, folded, json_size};

/// One stream's account of its peer's imports, in bytes.
pub(super) struct Quota {
    limit: usize,
    scope: Scope,
    /// By folded name.
    services: HashMap<String, usize>,
    total: usize,
    /// What has been applied since the catalog was measured; `None` before it has been.
    applied: Option<usize>,
}

/// What a response does to the account, once it is applied.
pub(super) enum Charge {
    Nothing,
    Service(String, usize),
    KeepOnly(HashSet<String>),
}

impl Quota {
    pub(super) fn new(limit: usize, peer: &str) -> Self {
        Self { limit, scope: Scope::peer(peer), services: HashMap::new(), total: 0, applied: None }
    }

    /// An update that does not grow its service always passes, so a peer can get back under the limit.
    pub(super) fn admit(
        &mut self,
        catalog: &Catalog,
        response: &Response,
    ) -> Result<Charge, Status> {
        let size = match (response.operation, &response.content) {
            (Operation::Delete, _) => 0,
            (_, Some(Content::Service(rows))) => size(rows),
            (_, Some(Content::ServiceList(names))) => {
                return Ok(Charge::KeepOnly(names.iter().map(|name| folded(name)).collect()));
            }
            _ => return Ok(Charge::Nothing),
        };
        // One service's update can leave a larger node behind for another's, so the account drifts.
        if self.applied.is_none_or(|applied| applied > self.limit) {
            self.measure(catalog);
        }
        let name = folded(&response.resource_id);
        let stored = self.services.get(&name).copied().unwrap_or(0);
        let total = self.total - stored + size;
        if size > stored && total > self.limit {
            let (name, limit) = (clip(&response.resource_id), self.limit);
            let cause = format!(
                "with service {name:?} this peer's imports would take {total} bytes, and its quota is {limit}"
            );
            return Err(Status::new(Code::RESOURCE_EXHAUSTED, cause));
        }
        Ok(Charge::Service(name, size))
    }

    pub(super) fn book(&mut self, charge: Charge) {
        match charge {
            Charge::Nothing => {}
            Charge::Service(name, size) => {
                self.total = self.total + size - self.services.remove(&name).unwrap_or(0);
                self.services.extend((size > 0).then_some((name, size)));
                self.applied = self.applied.map(|applied| applied + size);
            }
            Charge::KeepOnly(listed) => {
                self.services.retain(|name, _| {
                    let base = name.strip_suffix(SIDECAR_SUFFIX).unwrap_or(name);
                    listed.contains(name) || listed.contains(base)
                });
                self.total = self.services.values().sum();
            }
        }
    }

    fn measure(&mut self, catalog: &Catalog) {
        let snapshot = catalog.read();
        let view = snapshot.view().in_scope(&self.scope);
        let names = view.services().value.into_keys();
        self.services =
            names.map(|name| (folded(&name), size(&view.health(&name).value))).collect();
        (self.total, self.applied) = (self.services.values().sum(), Some(0));
    }
}

/// As JSON, with the copy of its service's tags that each check gets when it is stored.
fn size(rows: &[ServiceHealth]) -> usize {
    let size = |row: &ServiceHealth| {
        let bare =
            row.checks.iter().filter(|it| it.service_tags.is_empty() && !it.service_id.is_empty());
        let tags = row.service.tags.iter().map(|tag| tag.len() + 3).sum::<usize>();
        json_size(row) + bare.count() * tags
    };
    rows.iter().map(size).sum()
}
