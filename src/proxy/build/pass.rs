//! What the parts of one snapshot share while they are made.

use std::sync::Arc;

use crate::acl::Permissions;
use crate::certificates::{Leaf, LeafRequest};
use crate::model::Service;
use crate::proxy::inputs::Inputs;
use crate::proxy::inputs::queries::{LeafFor, Query};
use crate::proxy::merge::identity;
use crate::proxy::{Fault, ManagerOptions};

pub(super) struct Pass<'a, I> {
    pub(super) inputs: &'a mut I,
    pub(super) options: &'a ManagerOptions,
    pub(super) caller: Permissions,
    pub(super) trust_domain: &'a str,
    /// Those of the part that is being made.
    pub(super) faults: Vec<Fault>,
    pub(super) wants_local_gateways: bool,
    /// Of the upstreams so far, as JSON.
    pub(super) chain_bytes: usize,
}

impl<'a, I: Inputs> Pass<'a, I> {
    pub(super) fn new(
        inputs: &'a mut I,
        options: &'a ManagerOptions,
        caller: Permissions,
        trust_domain: &'a str,
    ) -> Self {
        let (faults, wants_local_gateways, chain_bytes) = Default::default();
        Self { inputs, options, caller, trust_domain, faults, wants_local_gateways, chain_bytes }
    }

    pub(super) fn read<Q: Query>(&mut self, query: Q) -> Option<Q::Value> {
        let reading = self.inputs.read(query);
        reading.fault.into_iter().for_each(|fault| self.note(fault));
        reading.value
    }

    pub(super) fn note(&mut self, fault: Fault) {
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    pub(super) fn leaf(&mut self, service: &Service, dns_names: Vec<String>) -> Option<Arc<Leaf>> {
        let request = LeafRequest::new(identity(service), &self.options.datacenter);
        self.read(LeafFor(request.with_dns_names(dns_names)))
    }

    pub(super) fn may_read(&self, service: &str) -> bool {
        crate::acl::may_read(&self.caller, None, Some(service))
    }
}
