//! Tells whether the list of all services needs making again, which most registrations spare it.

use watchpost_store::for_hosts::Mark;
use watchpost_store::{Change, View};

use crate::catalog::services::variants::{VARIANTS, VARIANTS_BY_NAME, Variant};
use crate::catalog::{CatalogView, Counted, Indexed, Placed};

/// Where a result of [`CatalogView::services`], without a selection, was last up to date.
#[derive(Default)]
#[expect(missing_debug_implementations, reason = "rows stay out of logs")]
pub struct ServicesMark(Option<(u64, Mark<Variant>)>);

impl ServicesMark {
    /// Moves to `view`, and says whether the result may have changed. The index is the query's.
    pub fn refresh(&mut self, view: CatalogView<'_, '_>) -> Indexed<bool> {
        let Indexed { index, .. } = view.across::<()>(|place, _| {
            // Counting watches them all, and visits none.
            view.tables().under(&VARIANTS, (place,)).count();
            view.highest(place, &[Counted::Services])
        });
        let tables = view.tables().untracked();
        let (generation, now) = (tables.generation(), Mark::of(tables, &VARIANTS));
        let since = self.0.take().filter(|since| since.0 == generation);
        let has_changed = since.is_none_or(|(_, since)| {
            let mut changes = now.changes_since(&since).into_iter();
            changes.any(|it| view.has_place(it.row().place.place()) && may_show(tables, &it))
        });
        self.0 = Some((generation, now));
        Indexed::new(index, has_changed)
    }
}

/// Which instances a variant has matters only in choosing among spellings.
fn may_show(view: View<'_, '_>, change: &Change<Variant>) -> bool {
    let Variant { place, name, .. } = &**change.row();
    change.before().is_none()
        || change.after().is_none()
        || view.list(&VARIANTS_BY_NAME, (place.place(), name)).any(|other| other.name != *name)
}
