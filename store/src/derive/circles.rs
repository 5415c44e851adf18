//! Derived tables that read themselves, directly or through others.
//!
//! Their rows must still not depend on each other in a circle: such rows could hold each other up
//! after their cause had gone. And they need an order, or a chain of them takes quadratic time.

use std::collections::HashMap;

use super::dependencies::Reader;
use super::{dependencies, derivations};
use crate::state::State;

/// For each derivation, whether it is on a circle of tables.
pub(super) struct Circles(Vec<bool>);

/// What depends on some rows, with those rows.
pub(super) struct Walk {
    /// Each comes after those on which it depends.
    pub(super) order: Vec<Reader>,
    /// One that depends on itself.
    pub(super) circular: Option<Reader>,
}

/// Each derivation that reads a derived table, after that table's.
fn reads_of_derived(state: &State) -> impl Iterator<Item = (usize, usize)> {
    let definition = &state.schema.definition;
    dependencies(state).indexes_read().filter_map(|(index, reader)| {
        let table = definition.table_of_index[index];
        Some((definition.maintained.iter().position(|it| *it == table)?, reader))
    })
}

/// Whether a function has read a table that a sweep writes no sooner than its own.
pub(super) fn has_read_ahead(state: &State) -> bool {
    reads_of_derived(state).any(|(read, reader)| read >= reader)
}

impl Circles {
    /// `None` if there are none.
    pub(super) fn of(state: &State) -> Option<Self> {
        let all = has_read_ahead(state).then(|| derivations(state))?;
        let mut leads_to = vec![vec![false; all.len()]; all.len()];
        let sources = all.iter().enumerate().filter_map(|(number, derivation)| {
            Some((all.iter().position(|source| source.into == derivation.from)?, number))
        });
        for (from, to) in reads_of_derived(state).chain(sources).filter(|it| it.0 < all.len()) {
            leads_to[from][to] = true;
        }
        for via in 0..all.len() {
            let onwards = leads_to[via].clone();
            for from in leads_to.iter_mut().filter(|from| from[via]) {
                from.iter_mut().zip(&onwards).for_each(|(to, onwards)| *to |= onwards);
            }
        }
        let circles = Vec::from_iter(leads_to.iter().enumerate().map(|(from, to)| to[from]));
        circles.contains(&true).then_some(Self(circles))
    }

    pub(super) fn has(&self, derivation: usize) -> bool {
        self.0[derivation]
    }

    /// Goes depth first from `starts`, within the tables that are on a circle.
    pub(super) fn walk(&self, state: &State, starts: impl Iterator<Item = Reader>) -> Walk {
        let (mut walk, mut is_finished) =
            (Walk { order: Vec::new(), circular: None }, HashMap::new());
        let mut path = vec![(None, starts.collect::<Vec<_>>())];
        while let Some((at, unvisited)) = path.last_mut() {
            let Some(next) = unvisited.pop() else {
                is_finished.extend(at.map(|reader| (reader, true)));
                walk.order.extend(*at);
                path.pop();
                continue;
            };
            match is_finished.get(&next) {
                Some(false) => walk.circular = Some(next),
                None if self.has(next.0) => {
                    is_finished.insert(next, false);
                    path.push((Some(next), dependents(state, next)));
                }
                _ => {}
            }
        }
        walk.order.reverse();
        walk
    }
}

/// The rows that read this one's result, or that it has none, and those that are derived from it.
fn dependents(state: &State, Reader(number, slot): Reader) -> Vec<Reader> {
    let (all, mut found) = (derivations(state), Vec::new());
    let derivation = &all[number];
    let (slot, mut entries) = derivation.function.result_of(state, derivation, slot);
    dependencies(state).for_each_reader(&mut entries, |reader| found.push(reader));
    let chained = (0..all.len()).filter(|next| all[*next].from == derivation.into);
    found.extend(chained.filter_map(|next| Some(Reader(next, slot?))));
    found
}
