//! Narrowing results by tags, node meta and health.

use std::sync::Arc;

use crate::model::{Check, CheckStatus, Node, Service, same_name};

/// Conditions that all must hold, for [`CatalogView::only`](crate::CatalogView::only).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    tags: Vec<String>,
    node_meta: Vec<(String, String)>,
    passing: bool,
}

impl Selection {
    /// Matches everything.
    pub const fn new() -> Self {
        Self { tags: Vec::new(), node_meta: Vec::new(), passing: false }
    }

    /// Keeps only instances that have this tag, in any case. Nodes and checks are not affected.
    #[must_use]
    pub fn with_tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }

    /// Keeps only nodes that have exactly this pair, and the instances and checks on them.
    #[must_use]
    pub fn with_node_meta(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.node_meta.push((key.into(), value.into()));
        self
    }

    /// Keeps only [`ServiceHealth`](crate::ServiceHealth) rows whose every check passes. Other rows are not affected.
    #[must_use]
    pub fn passing(mut self) -> Self {
        self.passing = true;
        self
    }

    pub(in crate::catalog) fn looks_at_nodes(&self) -> bool {
        !self.node_meta.is_empty()
    }

    pub(in crate::catalog) fn looks_at_instances(&self) -> bool {
        self.looks_at_nodes() || !self.tags.is_empty()
    }

    pub(in crate::catalog) fn has_node(&self, node: &Node) -> bool {
        self.node_meta.iter().all(|(key, value)| node.meta.get(key) == Some(value))
    }

    pub(in crate::catalog) fn has_service(&self, service: &Service) -> bool {
        self.tags.iter().all(|wanted| service.tags.iter().any(|tag| same_name(tag, wanted)))
    }

    pub(in crate::catalog) fn has_checks<'c>(
        &self,
        mut checks: impl Iterator<Item = &'c Arc<Check>>,
    ) -> bool {
        !self.passing || checks.all(|check| check.status == CheckStatus::Passing)
    }
}
