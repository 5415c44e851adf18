//! The limits on new nodes, instances and checks.

mod repeats;
mod sizes;

use watchpost_store::View;

use self::repeats::{MOST_CHECKS, Writes};
use crate::catalog::limits::{Growth, at_most, short};
use crate::catalog::{ApplyError, Place, Placed, Verdict};
use crate::model::{Check, Node, Registration, Service, ServiceHealth, TxnOp, Verb};

pub(crate) fn check_registration(request: &Registration) -> Verdict {
    at_most(request.checks.len(), MOST_CHECKS, || "checks in one registration".into())?;
    node_names(&request.node)?;
    request.service.iter().try_for_each(service_names)?;
    request.checks.iter().try_for_each(check_names)
}

pub(crate) fn check_operations(operations: &[TxnOp]) -> Verdict {
    ApplyError::for_each_operation(operations, |operation| match operation {
        TxnOp::Node { verb: Verb::Set | Verb::Cas, node } => node_names(node),
        TxnOp::Service { verb: Verb::Set | Verb::Cas, node, service } => {
            short(&[("Node", node)])?;
            service_names(service)
        }
        TxnOp::Check { verb: Verb::Set | Verb::Cas, check } => check_names(check),
        _ => Ok(()),
    })
}

pub(crate) fn check_row(row: &ServiceHealth) -> Verdict {
    node_names(&row.node)?;
    service_names(&row.service)?;
    row.checks.iter().try_for_each(|check| check_names(check))
}

pub(crate) fn growth_by_registration(
    view: View<'_, '_>,
    request: &Registration,
) -> Result<Growth, ApplyError> {
    let (mut writes, node) = (Writes::new(view), &request.node);
    if !request.skip_node_update || !writes.is_stored(node) {
        writes.node(node.place(), node);
    }
    request.service.iter().for_each(|it| writes.instance(it.place(), &node.name, it));
    request.checks.iter().for_each(|check| writes.check(check.place(), check));
    writes.judge()
}

pub(crate) fn growth_by_operations(
    view: View<'_, '_>,
    operations: &[TxnOp],
) -> Result<Growth, ApplyError> {
    let mut writes = Writes::new(view);
    for operation in operations {
        match operation {
            TxnOp::Node { verb: Verb::Set | Verb::Cas, node } => writes.node(node.place(), node),
            TxnOp::Service { verb: Verb::Set | Verb::Cas, node, service } => {
                writes.instance(service.place(), node, service);
            }
            TxnOp::Check { verb: Verb::Set | Verb::Cas, check } => {
                writes.check(check.place(), check);
            }
            _ => {}
        }
    }
    writes.judge()
}

/// For rows that are all written in `place`, whatever they say themselves.
pub(crate) fn growth_by_rows(
    view: View<'_, '_>,
    place: Place<'_>,
    rows: &[ServiceHealth],
) -> Result<Growth, ApplyError> {
    let mut writes = Writes::new(view);
    for ServiceHealth { node, service, checks } in rows {
        writes.node(place, node);
        writes.instance(place, &node.name, service);
        checks.iter().for_each(|check| writes.check(place, check));
    }
    writes.judge()
}

fn node_names(node: &Node) -> Verdict {
    short(&[("Node", &node.name), ("Partition", &node.partition), ("PeerName", &node.peer)])
}

fn service_names(service: &Service) -> Verdict {
    short(&[
        ("Service.Service", &*service.name),
        ("Service.ID", &service.id),
        ("Proxy.DestinationServiceName", service.connect_name().unwrap_or_default()),
        ("Partition", &service.partition),
        ("Namespace", &service.namespace),
    ])
}

fn check_names(check: &Check) -> Verdict {
    let id = if check.id.is_empty() { &check.name } else { &check.id };
    short(&[("CheckID", id), ("Namespace", &check.namespace)])
}
