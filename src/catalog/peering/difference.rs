//! Reduces a peer's update, which has every instance of a service, to what it changes.

use std::mem::swap;
use std::sync::Arc;

use watchpost_store::View;
use watchpost_store::for_hosts::get_each;

use super::change::{Import, PeeringOp};
use super::{PEERING_BY_ID, prefetch};
use crate::catalog::services::{
    JOINED, Joined, NODE_BY_ID, NODES, VirtualIp, Whole, tag_with_held_virtual_ip,
};
use crate::catalog::{HOME, Place};
use crate::model::{Service, ServiceHealth, same_name};

pub(in crate::catalog) fn narrow(view: View<'_, 'static>, operation: &mut PeeringOp) {
    if let PeeringOp::Import { id, import } = operation
        && let Import::Service { name, rows } = import
        && let Some(peering) = view.get(&PEERING_BY_ID, id)
    {
        let place = Place { peer: &peering.name, ..HOME };
        *import = difference(view, place, name, std::mem::take(rows));
    }
}

/// A node's rows bear on each other, since they repeat the node and its checks. So they stay or go together.
pub(super) fn difference(
    view: View<'_, 'static>,
    place: Place<'_>,
    name: &str,
    rows: Vec<ServiceHealth>,
) -> Import {
    let (mut judged, mut sent) = (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
    let (mut changed_nodes, mut moves_an_id, mut spare) = (Vec::new(), false, Spare::default());
    for (mut row, stored) in beside_stored(view, place, name, rows) {
        sent.extend(stored.map(|it| std::ptr::from_ref(it.joined)));
        // It is freed now, while it is in the cache. The stored row can stand in for it.
        if let Some(same) = stored.filter(|it| is_stored_as(view, &mut row, *it, &mut spare)) {
            judged.push(Row::Same(same));
            continue;
        }
        changed_nodes.extend(view.get(&NODES, (place, &row.node.name)).map(Arc::as_ptr));
        let holder = row.node.id.and_then(|id| view.get(&NODE_BY_ID, (place.peer, id.as_u128())));
        moves_an_id |= holder.is_some_and(|holder| !same_name(&holder.name, &row.node.name));
        judged.push(Row::Changed(row));
    }
    changed_nodes.sort_unstable();
    // A node that takes another's ID removes it, or clashes with it, so then no row can be left out.
    let is_needed =
        |row: &Joined| moves_an_id || changed_nodes.binary_search(&Arc::as_ptr(&row.node)).is_ok();
    let rows = Vec::from_iter(judged.into_iter().filter_map(|row| match row {
        Row::Changed(row) => Some(row),
        Row::Same(stored) => is_needed(stored.joined).then(|| stored.to_health()),
    }));
    sent.sort_unstable();
    sent.dedup();
    let stored = || view.under(&JOINED, (place, name));
    let mut gone = Vec::new();
    if sent.len() < stored().count() {
        let unsent = stored().filter(|row| sent.binary_search(&std::ptr::from_ref(*row)).is_err());
        gone.extend(unsent.map(|row| (row.node.name.clone(), row.service.id.clone())));
    }
    Import::Difference { rows, gone }
}

/// Each row with the stored one that has its key. They are looked up a batch at a time.
fn beside_stored<'s>(
    view: View<'s, 'static>,
    place: Place<'_>,
    name: &str,
    rows: Vec<ServiceHealth>,
) -> impl Iterator<Item = (ServiceHealth, Option<Whole<'s>>)> {
    let mut rest = rows.into_iter();
    let batches = std::iter::from_fn(move || {
        let next = std::iter::from_fn(|| {
            prefetch::sent_ahead(rest.as_slice());
            rest.next()
        });
        let batch = Vec::from_iter(next.take(prefetch::BATCH));
        let keys = batch.iter().map(|row| (place, name, &*row.node.name, &*row.service.id));
        let found = get_each(view, &JOINED, keys);
        let wholes = Whole::look_up(view, &Vec::from_iter(found.iter().flatten().copied()));
        prefetch::stored(&wholes);
        let mut wholes = wholes.into_iter();
        let stored = found.into_iter().map(move |it| it.and_then(|_| wholes.next()));
        (!batch.is_empty()).then(|| batch.into_iter().zip(stored))
    });
    batches.flatten()
}

enum Row<'s> {
    Same(Whole<'s>),
    Changed(ServiceHealth),
}

/// Texts that are lent to one record after another, so that comparing allocates nothing.
#[derive(Default)]
struct Spare {
    peer: String,
    service_name: String,
}

/// Whether writing `row` would change nothing. To tell, it gives `row` what a write would fill in.
fn is_stored_as(
    view: View<'_, '_>,
    row: &mut ServiceHealth,
    whole: Whole<'_>,
    spare: &mut Spare,
) -> bool {
    let stored = whole.joined;
    let (node, held) = (Arc::make_mut(&mut row.node), &*stored.node);
    (node.create_index, node.modify_index) = (held.create_index, held.modify_index);
    spare.peer.clone_from(&held.peer);
    if !lend(&mut spare.peer, node, |it| &mut it.peer, |node| node == held) {
        return false;
    }

    let (service, held) = (Arc::make_mut(&mut row.service), &*stored.service);
    (service.create_index, service.modify_index) = (held.create_index, held.modify_index);
    let is_same =
        |service: &mut Service| tag_with_held_virtual_ip(view, service) && service == held;
    let is_same = lend(&mut spare.peer, service, |it| &mut it.peer, is_same);
    service.tagged_addresses.remove(VirtualIp::TAG);

    is_same
        && row.checks.len() == whole.checks().count()
        && row.checks.iter_mut().map(Arc::make_mut).zip(whole.checks()).all(|(check, held)| {
            (check.create_index, check.modify_index) = (held.create_index, held.modify_index);
            let owner = Some(&stored.service).filter(|_| !check.service_id.is_empty());
            check.service_tags = owner.map(|it| it.tags.clone()).unwrap_or_default();
            spare.service_name.clear();
            spare.service_name.extend(owner.map(|it| &*it.name));
            lend(
                &mut spare.peer,
                check,
                |it| &mut it.peer,
                |check| {
                    lend(
                        &mut spare.service_name,
                        check,
                        |it| &mut it.service_name,
                        |it| *it == **held,
                    )
                },
            )
        })
}

/// Tests `record` while it has `text` in one field.
fn lend<R>(
    text: &mut String,
    record: &mut R,
    field: fn(&mut R) -> &mut String,
    test: impl FnOnce(&mut R) -> bool,
) -> bool {
    swap(field(record), text);
    let holds = test(record);
    swap(field(record), text);
    holds
}
