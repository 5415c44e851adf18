//! Derived tables: a function's rows, which every commit keeps true.

mod circles;
mod dependencies;
mod filing;
mod pass;

use std::sync::Arc;

use watchpost_internals::KeyBytes;
use watchpost_watch::for_stores::Touched;

pub(crate) use self::dependencies::Dependencies;
pub(crate) use self::pass::Pass;
use crate::error::BuildError;
use crate::handle::sealed::Identified;
use crate::handle::{Identity, Table};
use crate::key::{Key, encode};
use crate::layout::Refiling;
use crate::slots::Slot;
use crate::state::State;
use crate::view::View;

/// A derivation as the builder was given it.
pub(crate) struct Declared {
    pub(crate) into: &'static Identity,
    from: &'static Identity,
    function: Arc<dyn Function>,
}

/// A derivation among a store's tables, which go by their numbers.
pub(crate) struct Derivation {
    pub(crate) into: usize,
    pub(crate) from: usize,
    name: &'static str,
    function: Arc<dyn Function>,
}

/// A user's function with its types erased. `number` is its derivation's.
trait Function: Send + Sync {
    /// Derives the row of the source row in `slot`.
    fn run(&self, pass: &mut Pass<'_>, number: usize, slot: Slot);

    /// Deletes the row of a source row that has gone.
    fn remove(&self, pass: &mut Pass<'_>, number: usize, key: KeyBytes);

    /// Where the row that is derived from the one in `slot` is, and the entries that lead to it. If
    /// there is no such row, its primary key still counts.
    fn result_of(&self, state: &State, of: &Derivation, slot: Slot)
    -> (Option<Slot>, Vec<Touched>);
}

struct Typed<R: 'static, S: 'static, K: Key, F> {
    into: &'static Table<R, K>,
    from: &'static Table<S, K>,
    function: F,
}

impl Declared {
    pub(crate) fn new<R: PartialEq + Send + Sync, S, K: Key>(
        into: &'static Table<R, K>,
        from: &'static Table<S, K>,
        function: impl Fn(View<'_, '_>, &S) -> Option<R> + Send + Sync + 'static,
    ) -> Self {
        let function = Arc::new(Typed { into, from, function });
        Self { into: into.identity(), from: from.identity(), function }
    }

    pub(crate) fn placed(
        &self,
        number_of: impl Fn(&'static Identity) -> Result<usize, BuildError>,
    ) -> Result<Derivation, BuildError> {
        let (into, from) = (number_of(self.into)?, number_of(self.from)?);
        Ok(Derivation {
            into,
            from,
            name: self.into.name.table,
            function: Arc::clone(&self.function),
        })
    }
}

/// Puts each derivation after that of its source, and otherwise keeps their order.
pub(crate) fn sources_first(mut rest: Vec<Derivation>) -> Result<Vec<Derivation>, BuildError> {
    let mut ordered = Vec::<Derivation>::new();
    while !rest.is_empty() {
        let source_of = |it: &Derivation| rest.iter().find(|source| source.into == it.from);
        let Some(next) = rest.iter().position(|it| source_of(it).is_none()) else {
            // The first may only hang from the cycle, but this many steps lead into it.
            let in_cycle = std::iter::successors(rest.first(), |it| source_of(it)).nth(rest.len());
            return Err(BuildError::Cycle { table: in_cycle.unwrap_or(&rest[0]).name });
        };
        let next = rest.remove(next);
        if rest.iter().any(|other| other.into == next.into) {
            return Err(BuildError::DerivedTwice { table: next.name });
        }
        ordered.push(next);
    }
    Ok(ordered)
}

impl<R, S, K, F> Function for Typed<R, S, K, F>
where
    R: PartialEq + Send + Sync,
    K: Key,
    F: Fn(View<'_, '_>, &S) -> Option<R> + Send + Sync,
{
    fn run(&self, pass: &mut Pass<'_>, number: usize, slot: Slot) {
        let outcome = pass.evaluate(number, slot, self.from.identity(), |view, source| {
            let row = (self.function)(view, source);
            assert!(
                row.as_ref().is_none_or(|row| encode::<K>(&self.into.key(row)) == *source.key()),
                "a row derived for table `{}` must have the primary key of its row of table `{}`",
                self.into.name(),
                self.from.name(),
            );
            (source.key().clone(), row)
        });
        if let Some((key, row)) = outcome {
            pass.write(pass.derivation(number).into, key, row);
        }
    }

    fn remove(&self, pass: &mut Pass<'_>, number: usize, key: KeyBytes) {
        pass.write::<R>(pass.derivation(number).into, key, None);
    }

    fn result_of(
        &self,
        state: &State,
        of: &Derivation,
        slot: Slot,
    ) -> (Option<Slot>, Vec<Touched>) {
        let Some(source) = state.table::<S>(of.from).rows.get(slot) else {
            return Default::default();
        };
        let (table, mut entries) = (state.table::<R>(of.into), Vec::new());
        let (slot, row) = table.find_primary(source.key()).unzip();
        Refiling::new(&table.layout, source.key().clone(), None, row.map(|row| &**row))
            .add_touched_to(&mut entries);
        (slot, entries)
    }
}

fn derivations(state: &State) -> &[Derivation] {
    &state.schema.definition.derivations
}

fn dependencies(state: &State) -> &Dependencies {
    state.dependencies.as_ref().expect("a pass begins by making them")
}
