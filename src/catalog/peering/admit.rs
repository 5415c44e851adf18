//! The limits on what a peer sends, which are those on local records.

use watchpost_store::View;

use super::change::{Import, PeeringOp};
use super::{PEERING_BY_ID, prefetch};
use crate::catalog::limits::Growth;
use crate::catalog::services::admit::{check_row, growth_by_rows};
use crate::catalog::{ApplyError, HOME, Place, Verdict};

pub(crate) fn check_size(operation: &PeeringOp) -> Verdict {
    match operation {
        PeeringOp::Import { import: Import::Service { rows, .. }, .. } => (0..rows.len())
            .try_for_each(|at| {
                prefetch::sent_records_ahead(&rows[at..]);
                check_row(&rows[at])
            }),
        _ => Ok(()),
    }
}

pub(crate) fn growth(view: View<'_, '_>, operation: &PeeringOp) -> Result<Growth, ApplyError> {
    if let PeeringOp::Import { id, import: Import::Difference { rows, .. } } = operation
        && let Some(peering) = view.get(&PEERING_BY_ID, id)
    {
        return growth_by_rows(view, Place { peer: &peering.name, ..HOME }, rows);
    }
    Ok(Growth::Ordinary)
}
