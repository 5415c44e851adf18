//! Lets a query for the passing checks wake when one of them changes, though no index lists them.

use watchpost_store::for_hosts::{checkpoint, is_deriving};
use watchpost_store::{Table, Txn, View};

use super::tables::CHECKS;
use crate::catalog::place::KnownPlace;
use crate::catalog::{PLACES, Place, PlaceKey, Placed, written};
use crate::model::{Check, CheckStatus};

/// A place's passing checks. A written check has a higher index than all before it, so a command
/// changes the count or the sum exactly when it changes those checks.
#[derive(Clone, PartialEq)]
pub(super) struct Passing {
    sum_of_indexes: i128,
    count: i128,
    place: KnownPlace,
}

pub(super) static PASSING: Table<Passing, PlaceKey> =
    Table::new("passing-checks", |it| it.place.place());

/// Counts `new` in place of `old`, which is the same check.
pub(super) fn replace(txn: &mut Txn<'_>, old: Option<&Check>, new: Option<&Check>) {
    let signed = [(old, -1), (new, 1)].into_iter().filter_map(|(check, sign)| Some((check?, sign)));
    if let Some(check) = old.or(new) {
        count(txn, check.place(), signed);
    }
}

pub(super) fn fill(txn: &mut Txn<'_>) {
    let loaded = checkpoint(txn);
    for place in loaded.view().all(&PLACES).map(Placed::place) {
        count(txn, place, loaded.view().under(&CHECKS, (place,)).map(|check| (&**check, 1)));
    }
}

/// A derivation needs no stand-in, since all its reads count.
pub(super) fn watch(view: View<'_, '_>, place: Place<'_>) {
    if !is_deriving(view) {
        view.get(&PASSING, place);
    }
}

fn count<'c>(txn: &mut Txn<'_>, place: Place<'_>, checks: impl Iterator<Item = (&'c Check, i128)>) {
    let none = || Passing { sum_of_indexes: 0, count: 0, place: place.into() };
    let mut passing = txn.view().get(&PASSING, place).cloned().unwrap_or_else(none);
    for (check, sign) in checks.filter(|(check, _)| check.status == CheckStatus::Passing) {
        passing.count += sign;
        passing.sum_of_indexes += sign * i128::from(check.modify_index);
    }
    if passing.count == 0 {
        written(txn.delete(&PASSING, place));
    } else {
        written(txn.put(&PASSING, passing));
    }
}
