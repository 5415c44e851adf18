//! A kept list of one service's instances, with their nodes and checks.
//!
//! It goes through the joined rows and compares addresses, where a query reads and copies every
//! record. A diff would be quicker still, but its mark would keep all other services' old rows alive.

use std::iter::Peekable;
use std::sync::Arc;

use watchpost_store::for_hosts::last_write;

use super::Fate;
use crate::catalog::services::joined::{BATCH, NODE_CHECKS};
use crate::catalog::services::{Callee, Joined, Whole};
use crate::catalog::{CatalogView, Indexed};
use crate::model::{Check, Node, Service, ServiceHealth, compare_names};

/// The result of [`CatalogView::health`] or [`CatalogView::connect_health`].
#[derive(Default)]
#[expect(missing_debug_implementations, reason = "rows stay out of logs")]
pub struct KeptHealth {
    shown: Vec<ServiceHealth>,
    others: Vec<ServiceHealth>,
    /// For the rows of both lists, in the query's order.
    notes: Vec<Note>,
    node_checks_written: Option<u64>,
}

#[derive(Clone, Copy)]
struct Note {
    fate: Fate,
    /// How many of the row's checks, from the first, are its node's.
    node_checks: usize,
}

type Row = (ServiceHealth, Note);

impl KeptHealth {
    /// Brings the list up to date, and says whether it may have changed. The index is the query's.
    /// `judge` is asked about each new version of a row that the view selects.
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
        let tables = view.tables().untracked();
        let old = std::mem::take(self);
        self.node_checks_written = Some(last_write(tables, &NODE_CHECKS));
        let has_same_node_checks = self.node_checks_written == old.node_checks_written;
        let (held, mut reused) = (old.notes.len(), 0);
        let mut old = old.into_rows().peekable();
        self.shown.reserve(found.len());

        for batch in found.chunks(BATCH) {
            let wholes = (!has_same_node_checks).then(|| Whole::look_up(tables, batch));
            for (at, &joined) in batch.iter().enumerate() {
                let whole = wholes.as_ref().map(|wholes| wholes[at]);
                let node_checks = whole.map(|it| it.node_checks);
                let same =
                    take_row_for(joined, &mut old).filter(|it| is_same(it, joined, node_checks));
                reused += usize::from(same.is_some());
                let new = || judged(view, whole.unwrap_or_else(|| joined.whole(tables)), &judge);
                let Some(row) = same.or_else(new) else { return Indexed::new(index, true) };
                self.push(row);
            }
        }
        Indexed::new(index, reused != held || reused != found.len())
    }

    /// The rows that were judged to be shown, in the query's order.
    pub fn rows(&self) -> &[ServiceHealth] {
        &self.shown
    }

    /// Whether any row was judged to be hidden.
    pub fn hides_rows(&self) -> bool {
        self.notes.iter().any(|note| note.fate == Fate::Hidden)
    }

    fn push(&mut self, (row, note): Row) {
        if note.fate == Fate::Shown { &mut self.shown } else { &mut self.others }.push(row);
        self.notes.push(note);
    }

    fn into_rows(self) -> impl Iterator<Item = Row> {
        let (mut shown, mut others) = (self.shown.into_iter(), self.others.into_iter());
        self.notes.into_iter().map_while(move |note| {
            Some((if note.fate == Fate::Shown { shown.next() } else { others.next() }?, note))
        })
    }
}

/// `None` if the view's allowance has run out.
fn judged(
    view: CatalogView<'_, '_>,
    whole: Whole<'_>,
    judge: impl Fn(&ServiceHealth) -> Fate,
) -> Option<Row> {
    let row = view.spend_on_row(whole).then(|| whole.to_health())?;
    let fate = if view.selects(whole) { judge(&row) } else { Fate::Skipped };
    Some((row, Note { fate, node_checks: whole.node_checks.len() }))
}

/// Passes over the old rows that come before `joined`, and takes the one with its instance.
fn take_row_for(joined: &Joined, old: &mut Peekable<impl Iterator<Item = Row>>) -> Option<Row> {
    let has_instance = |(row, _): &Row| Arc::ptr_eq(&row.service, &joined.service);
    let is_not_later = |(row, _): &Row| {
        let parts =
            key(&row.node, &row.service).into_iter().zip(key(&joined.node, &joined.service));
        parts.map(|(a, b)| compare_names(a, b)).find(|it| it.is_ne()).is_none_or(|it| it.is_lt())
    };
    while old.next_if(|row| !has_instance(row) && is_not_later(row)).is_some() {}
    old.next_if(has_instance)
}

fn key<'r>(node: &'r Node, service: &'r Service) -> [&'r str; 4] {
    [&service.partition, &service.namespace, &node.name, &service.id]
}

/// `node_checks` is `None` if no node's have changed.
fn is_same((row, note): &Row, joined: &Joined, node_checks: Option<&[Arc<Check>]>) -> bool {
    let are_same = |ours: &[Arc<Check>], theirs: &[Arc<Check>]| {
        ours.iter().map(Arc::as_ptr).eq(theirs.iter().map(Arc::as_ptr))
    };
    let (of_node, own) = row.checks.split_at(note.node_checks);
    Arc::ptr_eq(&row.node, &joined.node)
        && are_same(own, &joined.own_checks)
        && node_checks.is_none_or(|now| are_same(of_node, now))
}
