//! Fetches an update's rows before they are needed. A row is some twenty allocations, and a large
//! update does not fit in the cache, so one row at a time would mostly wait.

use watchpost_store::for_hosts::prefetch_line;

use crate::catalog::services::Whole;
use crate::catalog::services::prefetch::{record, texts_of_instance, texts_of_node};
use crate::model::ServiceHealth;

/// So many rows, with the stored ones beside them, stay in the cache.
pub(super) const BATCH: usize = 32;

/// How many rows earlier than the next each step of a fetch is taken.
const LEAD: usize = 4;

/// Call it before each row of a pass, with the rows that are left. It fetches later ones, without
/// their texts, while this one is worked on.
pub(super) fn sent_records_ahead(rest: &[ServiceHealth]) {
    if let Some(row) = rest.get(3 * LEAD) {
        prefetch_line(row.checks.as_ptr());
        record(&row.node);
        record(&row.service);
    }
    rest.get(2 * LEAD).into_iter().flat_map(|row| &row.checks).for_each(record);
}

/// As [`sent_records_ahead`], with their texts.
pub(super) fn sent_ahead(rest: &[ServiceHealth]) {
    sent_records_ahead(rest);
    if let Some(row) = rest.get(LEAD) {
        texts_of_node(&row.node);
        texts_of_instance(&row.service, &row.checks);
    }
}

pub(super) fn stored(rows: &[Whole<'_>]) {
    for row in rows {
        record(&row.joined.node);
        record(&row.joined.service);
        row.checks().for_each(record);
    }
    for row in rows {
        texts_of_node(&row.joined.node);
        texts_of_instance(&row.joined.service, row.checks());
    }
}
