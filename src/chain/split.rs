//! Splitters, flattened innermost first and each only once.

use std::rc::Rc;
use std::sync::Arc;

use super::compiler::{Compiler, Flattened};
use super::entries::given_or;
use super::headers;
use super::{ChainError, ChainLimit, ChainNode, ChainSplit, NodeKey, SplitterNode, TargetId};
use crate::model::clip;
use crate::model::config::{LoadBalancer, ServiceSplitter, Split, Weight};

impl Compiler<'_> {
    pub(super) fn add_splitter_or_resolver(
        &mut self,
        target: TargetId,
    ) -> Result<NodeKey, ChainError> {
        let Some(splitter) = self.splitter_of(&target) else {
            return self.add_resolver(target);
        };
        let flattened = self.flatten(&target.service, &splitter, &mut Vec::new())?;
        let key = NodeKey::Splitter(target.service);
        self.nodes
            .entry(key.clone())
            .or_insert_with(|| ChainNode::Splitter(flattened.node.clone()));
        Ok(key)
    }

    /// Naming a subset passes the splitter by.
    fn splitter_of(&mut self, target: &TargetId) -> Option<Arc<ServiceSplitter>> {
        if target.subset.is_empty() { self.entries.get(&target.service) } else { None }
    }

    /// `path` holds the services of the splitters around this one.
    fn flatten(
        &mut self,
        service: &str,
        splitter: &ServiceSplitter,
        path: &mut Vec<String>,
    ) -> Result<Rc<Flattened>, ChainError> {
        if let Some(done) = self.flattened.get(service) {
            self.budget.check(ChainLimit::Nesting, path.len() + done.levels)?;
            return Ok(Rc::clone(done));
        }
        let earlier = path.iter().position(|outer| outer == service);
        path.push(service.to_owned());
        if let Some(first) = earlier {
            let keys = path.drain(first..).map(NodeKey::Splitter);
            return Err(ChainError::SplitterLoop(keys.collect()));
        }
        self.budget.check(ChainLimit::Nesting, path.len())?;
        if splitter.splits.is_empty() {
            return Err(ChainError::EmptySplitter(clip(service)));
        }

        let mut node = SplitterNode { splits: Vec::new(), load_balancer: None };
        let mut levels = 1;
        for split in &splitter.splits {
            let target =
                self.local_target(given_or(&split.service, service), &split.service_subset);
            let nested = if target.service == service { None } else { self.splitter_of(&target) };
            if let Some(nested) = nested {
                let inner = self.flatten(&target.service, &nested, path)?;
                levels = levels.max(inner.levels + 1);
                for leg in &inner.node.splits {
                    node.splits.push(self.nested_leg(split, leg)?);
                }
            } else {
                self.budget.spend(ChainLimit::Legs, 1)?;
                let next_node = self.add_resolver(target)?;
                node.load_balancer = node.load_balancer.or_else(|| self.hash_policy(&next_node));
                let definition = split.clone();
                node.splits.push(ChainSplit { definition, weight: split.weight, next_node });
            }
        }
        path.pop();
        let done = Rc::new(Flattened { node, levels });
        self.flattened.insert(service.to_owned(), Rc::clone(&done));
        Ok(done)
    }

    fn nested_leg(&mut self, outer: &Split, inner: &ChainSplit) -> Result<ChainSplit, ChainError> {
        self.budget.spend(ChainLimit::Legs, 1)?;
        let bytes = headers::size(outer) + headers::size(&inner.definition);
        self.budget.spend(ChainLimit::HeaderBytes, bytes)?;
        Ok(ChainSplit {
            definition: headers::nest(outer, &inner.definition),
            weight: share(outer.weight, inner.weight),
            next_node: inner.next_node.clone(),
        })
    }

    fn hash_policy(&self, resolver: &NodeKey) -> Option<LoadBalancer> {
        let ChainNode::Resolver(node) = self.nodes.get(resolver)? else { return None };
        node.load_balancer.as_ref().filter(|it| it.is_hash_based()).cloned()
    }
}

/// A share of a share, to the nearest hundredth of a percent.
fn share(outer: Weight, inner: Weight) -> Weight {
    const WHOLE: u64 = 10_000;
    let product = u64::from(outer.hundredths()) * u64::from(inner.hundredths());
    Weight::from_hundredths(u32::try_from((product + WHOLE / 2) / WHOLE).unwrap_or(u32::MAX))
}
