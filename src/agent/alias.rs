//! Checks that mirror an instance or a node.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::key::Key;
use super::outcome::{MOST_OUTPUT_BYTES, shortened};
use super::state::{State, aliased};
use crate::catalog::AgentNode;
use crate::model::{AgentCheck, Check, CheckStatus, same_name};

/// Aliases that mirror each other in a circle might never come to rest.
const MOST_ROUNDS: usize = 16;

impl State {
    /// Brings the aliases of this node up to date with what has been written.
    pub(super) fn mirror_locally(&mut self, now: Duration) {
        for _ in 0..MOST_ROUNDS {
            let touched = std::mem::take(&mut self.touched);
            for key in self.aliases_of(touched) {
                let alias = Arc::clone(&self.checks[&key].given);
                let target = aliased(&alias);
                let mut checks = self.checks_of(&Key::new("", ""));
                if !target.id.is_empty() {
                    checks.extend(self.checks_of(&target));
                }
                checks.retain(|check| Key::of_check(check) != key);
                let is_there = target.id.is_empty() || self.service(&target).is_some();
                let (status, output) = mirror(&alias, &self.node.name, is_there, &checks);
                self.update(&key, |check| check.set(status, output, now));
            }
            if self.touched.is_empty() {
                return;
            }
        }
        self.touched.clear();
    }

    fn aliases_of(&self, targets: BTreeSet<Key>) -> Vec<Key> {
        if targets.iter().any(|target| target.id.is_empty()) {
            return self.local_aliases.iter().map(|(_, alias)| alias.clone()).collect();
        }
        let of_one = |target: Key| {
            let from = self.local_aliases.range((target.clone(), Key::new("", ""))..);
            from.take_while(move |(it, _)| *it == target).map(|(_, alias)| alias.clone())
        };
        targets.into_iter().flat_map(of_one).collect()
    }
}

/// The status and output of an alias of another node.
pub(super) fn mirror_remote(alias: &AgentCheck, node: &AgentNode) -> (CheckStatus, String) {
    let target = aliased(alias);
    let is_there = match &*target.id {
        "" => node.node.is_some(),
        _ => node.services.iter().any(|it| Key::of_service(&it.record) == target),
    };
    let bears_on_it = |check: &Arc<Check>| {
        check.service_id.is_empty()
            || same_name(&check.service_id, &target.id)
                && same_name(&check.namespace, &target.namespace)
    };
    let checks = node.checks.iter().map(|it| Arc::clone(&it.record)).filter(bears_on_it);
    mirror(alias, &alias.definition.alias_node, is_there, &Vec::from_iter(checks))
}

fn mirror(
    alias: &AgentCheck,
    node: &str,
    is_there: bool,
    checks: &[Arc<Check>],
) -> (CheckStatus, String) {
    let worst = checks.iter().rev().max_by_key(|check| check.status);
    match (worst, &*alias.definition.alias_service) {
        (_, "") if !is_there => (CheckStatus::Critical, format!("Node {node} could not be found")),
        (_, id) if !is_there => {
            (CheckStatus::Critical, format!("Service {id} could not be found on node {node}"))
        }
        (None, _) => (CheckStatus::Passing, "No checks found.".to_owned()),
        (Some(check), _) if check.status == CheckStatus::Passing => {
            (CheckStatus::Passing, "All checks passing.".to_owned())
        }
        (Some(check), _) => {
            let output = format!("Aliased check {:?} failing: {}", check.name, check.output);
            (check.status.min(CheckStatus::Critical), shortened(output, MOST_OUTPUT_BYTES))
        }
    }
}
