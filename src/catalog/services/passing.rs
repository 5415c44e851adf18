//! Lets a query for the passing checks wake when one of them changes, though no index lists them.

use watchpost_store::for_hosts::{checkpoint, is_deriving, put_with};
use watchpost_store::{Table, Txn, View};

use super::tables::CHECKS;
use super::tally::Tally;
use crate::catalog::place::KnownPlace;
use crate::catalog::{PLACES, Place, PlaceKey, Placed, written};
use crate::model::{Check, CheckStatus};

/// A place's passing checks.
#[derive(Clone, PartialEq)]
pub(super) struct Passing {
    checks: Tally,
    place: KnownPlace,
}

pub(super) static PASSING: Table<Passing, PlaceKey> =
    Table::new("passing-checks", |it| it.place.place());

/// Counts `new` in place of `old`, which is the same check.
pub(super) fn replace(txn: &mut Txn<'_>, old: Option<&Check>, new: Option<&Check>) {
    if let Some(check) = old.or(new) {
        count(txn, check.place(), tally(new) - tally(old));
    }
}

pub(super) fn fill(txn: &mut Txn<'_>) {
    let loaded = checkpoint(txn);
    for place in loaded.view().all(&PLACES).map(Placed::place) {
        count(txn, place, tally(loaded.view().under(&CHECKS, (place,)).map(|check| &**check)));
    }
}

/// A derivation needs no stand-in, since all its reads count.
pub(super) fn watch(view: View<'_, '_>, place: Place<'_>) {
    if !is_deriving(view) {
        view.get(&PASSING, place);
    }
}

fn tally<'c>(checks: impl IntoIterator<Item = &'c Check>) -> Tally {
    let mut tally = Tally::NONE;
    for check in checks.into_iter().filter(|check| check.status == CheckStatus::Passing) {
        tally += Tally::of(check.modify_index);
    }
    tally
}

fn count(txn: &mut Txn<'_>, place: Place<'_>, more: Tally) {
    let is_left = put_with(txn, &PASSING, place, |held| {
        let checks = more + held.map_or(Tally::NONE, |it| it.checks);
        // Another spelling of the place would count as a change.
        let place = held.map_or_else(|| place.into(), |it| it.place.clone());
        (checks != Tally::NONE).then_some(Passing { checks, place })
    });
    if !written(is_left) {
        written(txn.delete(&PASSING, place));
    }
}
