//! Large results that are kept, and brought up to date from what has changed since.
//!
//! Each is for one question: give it the same scope, selection and judge every time. It may be given
//! an older view as well as a newer one. One whose view ran out of its allowance is worthless.

mod health;
mod list;
mod names;
mod services;

pub use self::health::KeptHealth;
pub use self::list::{KeptList, Listed};
pub use self::names::ServicesMark;
pub use self::services::KeptServices;
use crate::catalog::{CatalogView, Counted, Place};

/// What becomes of a row that the view selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It is in the result.
    Shown,
    /// The caller may not read it.
    Hidden,
    /// The question is not about it.
    Skipped,
}

/// Watches the counters that a whole table's index is made of, which is far cheaper than its rows.
fn watch(view: CatalogView<'_, '_>, place: Place<'_>, counters: &[Counted<'_>]) -> u64 {
    for counter in counters {
        counter.read(view.tables(), place);
    }
    view.highest(place, counters)
}
