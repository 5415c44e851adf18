//! The limits on new commands. A command that is already in a log never meets them.

mod intentions;
mod repeats;
mod sizes;

use watchpost_store::View;

use self::repeats::Writes;
use super::peerings::{Import, PEERING_BY_ID, PeeringOp};
use super::place::{Place, Placed};
use super::{ApplyError, Catalog, Command, Edition, write};
use crate::model::{Check, Node, Service, ServiceHealth, TxnOp, Verb};

/// A name is copied into each record that refers to it, and into their keys.
const LONGEST_NAME: usize = 512;
/// Of one instance, or of a node itself.
const MOST_CHECKS: usize = 10_000;

type Verdict = Result<(), ApplyError>;

/// What a command adds to the products that the limits bound.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Growth {
    Ordinary,
    /// It adds to something large that answers repeat.
    Multiplied,
}

impl Catalog {
    /// As [`admit`](Self::admit), and says whether the command should enter the log alone: others
    /// that are admitted before it is applied could together pass a limit by far.
    #[doc(hidden)]
    pub fn admit_among_others(&self, command: &Command) -> Result<bool, ApplyError> {
        command.check_size()?;
        let mut command = command.clone();
        write::prepare(&mut command, Edition::LATEST)?;
        Ok(growth(self.store.read().view(), &command)? == Growth::Multiplied)
    }
}

impl Command {
    /// The part of [`Catalog::admit`](crate::Catalog::admit) that needs no catalog, and tells
    /// nothing of one. Call it before any other work on a stranger's command.
    ///
    /// # Errors
    ///
    /// If the command is past a limit.
    pub fn check_size(&self) -> Result<(), ApplyError> {
        match self {
            Self::Register(request) | Self::Import(request) => {
                at_most(request.checks.len(), MOST_CHECKS, || "checks in one registration".into())?;
                node_names(&request.node)?;
                request.service.iter().try_for_each(service_names)?;
                request.checks.iter().try_for_each(check_names)
            }
            Self::Txn(operations) => ApplyError::for_each_operation(operations, |it| match it {
                TxnOp::Node { verb: Verb::Set | Verb::Cas, node } => node_names(node),
                TxnOp::Service { verb: Verb::Set | Verb::Cas, node, service } => {
                    short([("Node", node)]).and_then(|()| service_names(service))
                }
                TxnOp::Check { verb: Verb::Set | Verb::Cas, check } => check_names(check),
                _ => Ok(()),
            }),
            Self::SetConfig { entry, .. } => short([("Name", entry.name())]),
            _ => imported_rows(self).into_iter().flat_map(|(_, rows)| rows).try_for_each(|row| {
                node_names(&row.node)?;
                service_names(&row.service)?;
                row.checks.iter().try_for_each(|check| check_names(check))
            }),
        }
    }
}

/// The limits that depend on what is stored. `command` has been prepared.
pub(super) fn check_against(view: View<'_, '_>, command: &Command) -> Verdict {
    growth(view, command).map(drop)
}

fn growth(view: View<'_, '_>, command: &Command) -> Result<Growth, ApplyError> {
    let ordinary = |()| Growth::Ordinary;
    let mut writes = Writes::new(view);
    match command {
        Command::Register(request) | Command::Import(request) => {
            let node = &request.node;
            if !request.skip_node_update || !writes.is_stored(node) {
                writes.node(node.place(), node);
            }
            request.service.iter().for_each(|it| writes.instance(it.place(), &node.name, it));
            request.checks.iter().for_each(|check| writes.check(check.place(), check));
        }
        Command::Txn(operations) => operations.iter().for_each(|operation| match operation {
            TxnOp::Node { verb: Verb::Set | Verb::Cas, node } => writes.node(node.place(), node),
            TxnOp::Service { verb: Verb::Set | Verb::Cas, node, service } => {
                writes.instance(service.place(), node, service);
            }
            TxnOp::Check { verb: Verb::Set | Verb::Cas, check } => {
                writes.check(check.place(), check);
            }
            _ => {}
        }),
        Command::SetConfig { entry, .. } => {
            return intentions::check_entry(view, entry).map(ordinary);
        }
        Command::Intention(operation) => {
            return intentions::check_edit(view, operation).map(ordinary);
        }
        _ => {
            let Some((id, rows)) = imported_rows(command) else { return Ok(Growth::Ordinary) };
            let Some(peering) = view.get(&PEERING_BY_ID, id) else { return Ok(Growth::Ordinary) };
            let place = Place { peer: &peering.name, ..Place::default() };
            for ServiceHealth { node, service, checks } in rows {
                writes.node(place, node);
                writes.instance(place, &node.name, service);
                checks.iter().for_each(|check| writes.check(place, check));
            }
        }
    }
    writes.judge()
}

/// With the ID of their peering.
fn imported_rows(command: &Command) -> Option<(&str, &[ServiceHealth])> {
    let Command::Peering(change) = command else { return None };
    match &change.0 {
        PeeringOp::Import { id, import: Import::Service { rows, .. }, .. } => Some((id, rows)),
        _ => None,
    }
}

fn node_names(node: &Node) -> Verdict {
    short([("Node", &node.name), ("Partition", &node.partition), ("PeerName", &node.peer)])
}

fn service_names(service: &Service) -> Verdict {
    short([
        ("Service.Service", &*service.name),
        ("Service.ID", &service.id),
        ("Proxy.DestinationServiceName", service.connect_name().unwrap_or_default()),
        ("Partition", &service.partition),
        ("Namespace", &service.namespace),
    ])
}

fn check_names(check: &Check) -> Verdict {
    let id = if check.id.is_empty() { &check.name } else { &check.id };
    short([("CheckID", id), ("Namespace", &check.namespace)])
}

fn short<const N: usize>(names: [(&str, impl AsRef<str>); N]) -> Verdict {
    names.iter().try_for_each(|(field, name)| {
        at_most(name.as_ref().len(), LONGEST_NAME, || format!("bytes in {field}"))
    })
}

fn at_most(found: usize, limit: usize, what: impl FnOnce() -> String) -> Verdict {
    if found <= limit { Ok(()) } else { Err(ApplyError::TooLarge { what: what(), found, limit }) }
}
