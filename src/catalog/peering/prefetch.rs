//! Starts the cache misses of a batch of rows together. A row is some twenty allocations, and a large
//! update does not fit in the cache, so one row at a time would mostly wait.

use std::sync::Arc;

use watchpost_store::for_hosts::{prefetch_all, prefetch_line};

use crate::catalog::services::Whole;
use crate::model::{Check, Node, Service, ServiceHealth};

/// So many rows, with the stored ones beside them, stay in the cache.
pub(super) const BATCH: usize = 32;

/// Without their texts.
pub(super) fn sent_records(rows: &[ServiceHealth]) {
    for row in rows {
        prefetch_line(row.checks.as_ptr());
        record(&row.node);
        record(&row.service);
    }
    rows.iter().flat_map(|row| &row.checks).for_each(record);
}

pub(super) fn sent(rows: &[ServiceHealth]) {
    sent_records(rows);
    rows.iter().for_each(|row| texts_of(&row.node, &row.service, row.checks.iter()));
}

pub(super) fn stored(rows: &[Whole<'_>]) {
    for row in rows {
        record(&row.joined.node);
        record(&row.joined.service);
        row.checks().for_each(record);
    }
    rows.iter().for_each(|row| texts_of(&row.joined.node, &row.joined.service, row.checks()));
}

fn texts_of<'c>(node: &Node, service: &Service, checks: impl Iterator<Item = &'c Arc<Check>>) {
    texts([&node.name, &node.address, &node.peer, &service.id, &service.name, &service.peer]);
    for it in checks {
        texts([&it.node, &it.id, &it.name, &it.service_id, &it.service_name, &it.peer]);
    }
}

fn record<R>(record: &Arc<R>) {
    // Its counts lie just before it.
    prefetch_line(Arc::as_ptr(record).wrapping_byte_sub(2 * size_of::<usize>()));
    prefetch_all::<R>(record);
}

fn texts<const N: usize>(texts: [&String; N]) {
    texts.into_iter().filter(|it| !it.is_empty()).for_each(|it| prefetch_line(it.as_ptr()));
}
