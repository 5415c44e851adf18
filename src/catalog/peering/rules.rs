//! What a peering, and what a peer sends, must be like before it is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::change::{Import, PeeringOp};
use super::prefetch;
use crate::catalog::services::VirtualIp;
use crate::catalog::{ApplyError, PeeringRefusal};
use crate::model::{
    MAX_META_KEY, MAX_META_PAIRS, MAX_META_VALUE, Peering, PeeringState, ServiceHealth, clip,
    is_host_and_port, is_label, same_name,
};

const MOST_INSTANCES: usize = 100_000;
const MOST_CHECKS: usize = 400_000;
const MOST_SERVICES: usize = 100_000;
const MOST_ROOTS: usize = 64;
const MOST_ADDRESSES: usize = 256;

pub(in crate::catalog) fn prepare_change(operation: &mut PeeringOp) -> Result<(), ApplyError> {
    match operation {
        PeeringOp::Invite { name, meta, .. } => Ok(check_peering(name, meta)?),
        PeeringOp::Establish { peering, .. } => Ok(check_peering(&peering.name, &peering.meta)?),
        PeeringOp::Import { import, .. } => prepare_import(import),
        _ => Ok(()),
    }
}

pub(crate) fn check_peering(
    name: &str,
    meta: &BTreeMap<String, String>,
) -> Result<(), PeeringRefusal> {
    if !is_label(name, |byte| byte.is_ascii_alphanumeric()) {
        return Err(PeeringRefusal::InvalidName(clip(name)));
    }
    at_most("Meta pairs", meta.len(), MAX_META_PAIRS)?;
    meta.iter().try_for_each(|(key, value)| {
        at_most("bytes in a Meta key", key.len(), MAX_META_KEY)?;
        at_most("bytes in a Meta value", value.len(), MAX_META_VALUE)
    })
}

/// Whether `name` may get a new token, or take one if `dials`. Gives the peering that goes on.
pub(crate) fn continued(
    stored: Option<&Arc<Peering>>,
    dials: bool,
) -> Result<Option<Peering>, PeeringRefusal> {
    match stored.filter(|it| it.state != PeeringState::Terminated) {
        Some(it) if !it.is_live() => Err(PeeringRefusal::Ended(it.name.clone())),
        Some(it) if it.dials() != dials => Err(PeeringRefusal::OtherDirection(it.name.clone())),
        live => Ok(live.map(|it| Peering::clone(it))),
    }
}

pub(crate) fn check_address_count(count: usize) -> Result<(), PeeringRefusal> {
    at_most("server addresses", count, MOST_ADDRESSES)
}

fn prepare_import(import: &mut Import) -> Result<(), ApplyError> {
    match import {
        Import::Service { name, rows } => {
            ensure(!name.is_empty(), || "ResourceID is empty: it must name the service".into())?;
            at_most("instances in an update", rows.len(), MOST_INSTANCES)?;
            at_most(
                "checks in an update",
                rows.iter().map(|it| it.checks.len()).sum(),
                MOST_CHECKS,
            )?;
            for at in 0..rows.len() {
                prefetch::sent_ahead(&rows[at..]);
                prepare_row(name, &mut rows[at])?;
            }
        }
        Import::Difference { .. } => {}
        Import::List(names) => at_most("services in the list", names.len(), MOST_SERVICES)?,
        Import::TrustBundle(bundle) => {
            at_most("roots in a trust bundle", bundle.root_pems.len(), MOST_ROOTS)?;
            let is_whole = !bundle.trust_domain.is_empty() && !bundle.root_pems.is_empty();
            ensure(is_whole, || "a trust bundle needs a TrustDomain and RootPEMs".into())?;
        }
        Import::Addresses(addresses) => {
            check_address_count(addresses.len())?;
            let is_whole = !addresses.is_empty() && !addresses.contains(&String::new());
            ensure(is_whole, || {
                "neither the server addresses nor any of them may be empty".into()
            })?;
            // They replace the ones that work.
            for address in addresses.iter() {
                ensure(is_host_and_port(address), || {
                    format!("server address {:?} is not of the form host:port", clip(address))
                })?;
            }
        }
    }
    Ok(())
}

/// Erases whatever scope the sender claims. The peer's name is filled in when the row is written.
fn prepare_row(name: &str, row: &mut ServiceHealth) -> Result<(), ApplyError> {
    let (node, service) = (Arc::make_mut(&mut row.node), Arc::make_mut(&mut row.service));
    (node.peer, node.partition) = Default::default();
    node.normalize();
    node.validate_stored()?;
    (service.peer, service.partition, service.namespace) = Default::default();
    // Before the defaults are filled in, which would hide a missing ID.
    service.validate_stored()?;
    service.normalize();
    service.tagged_addresses.remove(VirtualIp::TAG);
    let id = || clip(&service.id);
    ensure(same_name(&service.name, name), || {
        format!("instance {:?} is of service {:?}, not {:?}", id(), clip(&service.name), clip(name))
    })?;
    for check in row.checks.iter_mut().map(Arc::make_mut) {
        (check.peer, check.partition, check.namespace) = Default::default();
        check.node.clone_from(&node.name);
        check.validate_stored()?;
        check.normalize();
        ensure(check.service_id.is_empty() || same_name(&check.service_id, &service.id), || {
            format!("check {:?} comes with instance {:?}, but is of another", clip(&check.id), id())
        })?;
    }
    Ok(())
}

fn at_most(what: &'static str, found: usize, limit: usize) -> Result<(), PeeringRefusal> {
    if found <= limit { Ok(()) } else { Err(PeeringRefusal::TooLarge { what, found, limit }) }
}

pub(super) fn ensure(
    holds: bool,
    otherwise: impl FnOnce() -> String,
) -> Result<(), PeeringRefusal> {
    if holds { Ok(()) } else { Err(PeeringRefusal::Inconsistent(otherwise())) }
}
