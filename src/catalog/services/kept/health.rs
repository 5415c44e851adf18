//! A kept list of one service's instances, with their nodes and checks.
//!
//! It goes through the joined rows and compares addresses, where a query reads and copies every
//! record. A diff would be quicker still, but its mark would keep all other services' old rows alive.
//! Rows that are not shown are judged again each time, so that its size follows the answer's.

use std::sync::Arc;

use foldhash::HashMap;
use watchpost_store::for_hosts::last_write;

use super::Fate;
use crate::catalog::services::joined::{BATCH, NODE_CHECKS};
use crate::catalog::services::{Callee, Joined, Whole};
use crate::catalog::{CatalogView, Indexed};
use crate::model::{Check, Service, ServiceHealth};

/// The result of [`CatalogView::health`] or [`CatalogView::connect_health`].
#[derive(Default)]
#[expect(missing_debug_implementations, reason = "rows stay out of logs")]
pub struct KeptHealth {
    shown: Vec<ServiceHealth>,
    /// For each row, how many of its checks, from the first, are its node's.
    node_checks: Vec<usize>,
    node_checks_written: Option<u64>,
    hides_rows: bool,
}

type Row = (ServiceHealth, usize);

impl KeptHealth {
    /// Brings the list up to date, and says whether it may have changed. The index is the query's.
    /// `judge` must depend on its row alone, since it is not asked again about one that it has shown.
    pub fn refresh(
        &mut self,
        view: CatalogView<'_, '_>,
        callee: Callee<'_>,
        judge: impl Fn(&ServiceHealth) -> Fate,
    ) -> Indexed<bool> {
        let Indexed { index, value: found } = view.across(|place, found| {
            let (rows, index) = view.joined_for(callee, place);
            found.extend(rows.take_while(|_| view.spend(1)));
            index
        });
        let (tables, old) = (view.tables().untracked(), std::mem::take(self));
        self.node_checks_written = Some(last_write(tables, &NODE_CHECKS));
        let (held, mut reused) = (old.shown.len(), 0);
        let checks_nodes = held > 0 && self.node_checks_written != old.node_checks_written;
        let mut old = by_instance(old.shown.into_iter().zip(old.node_checks));
        self.shown.reserve(held);

        for batch in found.chunks(BATCH) {
            let wholes = checks_nodes.then(|| Whole::look_up(tables, batch));
            let same = Vec::from_iter(batch.iter().enumerate().map(|(at, joined)| {
                let node_checks = wholes.as_ref().map(|wholes| wholes[at].node_checks);
                old(&joined.service).filter(|row| is_same(row, joined, node_checks))
            }));
            let others = batch.iter().zip(&same).filter(|it| it.1.is_none()).map(|it| *it.0);
            let mut others = Whole::of_each(tables, &Vec::from_iter(others)).into_iter();
            for row in same {
                if let Some(row) = row {
                    reused += 1;
                    self.show(row);
                } else if let Some(whole) = others.next().filter(|it| view.spend_on_row(*it)) {
                    self.consider(view, whole, &judge);
                } else {
                    return Indexed::new(index, true);
                }
            }
        }
        Indexed::new(index, reused != held || reused != self.shown.len())
    }

    /// The rows that were judged to be shown, in the query's order.
    pub fn rows(&self) -> &[ServiceHealth] {
        &self.shown
    }

    /// Whether any row was judged to be hidden.
    pub fn hides_rows(&self) -> bool {
        self.hides_rows
    }

    fn consider(
        &mut self,
        view: CatalogView<'_, '_>,
        whole: Whole<'_>,
        judge: impl Fn(&ServiceHealth) -> Fate,
    ) {
        let Some(row) = view.selects(whole).then(|| whole.to_health()) else { return };
        match judge(&row) {
            Fate::Shown => self.show((row, whole.node_checks.len())),
            Fate::Hidden => self.hides_rows = true,
            Fate::Skipped => {}
        }
    }

    fn show(&mut self, (row, node_checks): Row) {
        self.shown.push(row);
        self.node_checks.push(node_checks);
    }
}

/// Hands out each row once. While they are asked for in their order, none is hashed.
fn by_instance(rows: impl Iterator<Item = Row>) -> impl FnMut(&Arc<Service>) -> Option<Row> {
    let (mut in_order, mut rest) = (rows.peekable(), HashMap::default());
    move |service| {
        in_order.next_if(|row| Arc::ptr_eq(&row.0.service, service)).or_else(|| {
            rest.extend(in_order.by_ref().map(|row| (Arc::as_ptr(&row.0.service), row)));
            rest.remove(&Arc::as_ptr(service))
        })
    }
}

/// For a row with the same instance. `node_checks` is `None` if no node's have changed.
fn is_same((row, of_node): &Row, joined: &Joined, node_checks: Option<&[Arc<Check>]>) -> bool {
    let are_same = |ours: &[Arc<Check>], theirs: &[Arc<Check>]| {
        ours.iter().map(Arc::as_ptr).eq(theirs.iter().map(Arc::as_ptr))
    };
    let (of_node, own) = row.checks.split_at(*of_node);
    Arc::ptr_eq(&row.node, &joined.node)
        && are_same(own, &joined.own_checks)
        && node_checks.is_none_or(|now| are_same(of_node, now))
}
