//! Brings a draft's derived tables up to date with the writes to it.
//!
//! A write marks the derived rows that came from it or read it. The pass sweeps through the
//! derivations, sources first, and runs the marked rows, whose own writes mark others. One sweep is
//! enough unless a function reads its own table or a later one. Then it sweeps until nothing is marked.

use std::any::Any;
use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_internals::{End, KeyBytes, Range, Span};
use watchpost_watch::for_stores::Touched;

use super::Derivation;
use super::dependencies::{Dependencies, Filings, Reader};
use crate::draft::{Draft, Revisions};
use crate::handle::Identity;
use crate::handle::sealed::Identified;
use crate::journal::{Journal, Moved};
use crate::key::encode;
use crate::layout::Refiling;
use crate::readiness::UNREADY;
use crate::slots::Slot;
use crate::state::State;
use crate::stored::Stored;
use crate::tracking::ReadLog;
use crate::view::View;

pub(crate) struct Pass<'a> {
    draft: &'a mut Draft,
    /// The version that the transaction began from.
    base: &'a State,
    revisions: &'a Revisions,
    /// By derivation.
    marked: SmallVec<[Marked; 2]>,
    /// The entries that the pass has written, and whose readers it has yet to mark.
    unannounced: Vec<Touched>,
    /// A function that read a row which was yet to be derived may panic for that alone. Its panic
    /// counts only if it is never run again.
    panics: BTreeMap<Reader, Box<dyn Any + Send>>,
    has_refiled: bool,
    log: ReadLog,
}

#[derive(Default)]
struct Marked {
    /// The keys of the source's deleted rows.
    gone: Vec<KeyBytes>,
    slots: SmallVec<[Slot; 4]>,
}

impl<'a> Pass<'a> {
    /// `written` has the writes since the draft's derived tables were last true.
    pub(crate) fn run(
        draft: &'a mut Draft,
        base: &'a State,
        revisions: &'a Revisions,
        written: &mut Journal,
    ) {
        let marked = base.schema.definition.derivations.iter().map(|_| Marked::default()).collect();
        let (unannounced, panics, log) = Default::default();
        let mut pass =
            Self { draft, base, revisions, marked, unannounced, panics, has_refiled: false, log };
        pass.mark_for(written);
        pass.sweep_until_settled();
        if let Some((_, panic)) = pass.panics.pop_first() {
            resume_unwind(panic);
        }
        if pass.has_refiled {
            pass.dependencies_mut().settle();
        }
    }

    fn mark_for(&mut self, written: &mut Journal) {
        if self.draft.state.dependencies.is_none() {
            self.draft.state.dependencies = Some(Arc::default());
            for (marked, derivation) in self.marked.iter_mut().zip(derivations(self.base)) {
                marked.slots = self.draft.state.tables[derivation.from].slots().into();
            }
        }
        // A row may have moved into a slot that another has left, so all leave before any arrives.
        let mut arriving = Vec::new();
        for (table, writes) in written.tables() {
            if derivations(self.base).iter().any(|derivation| derivation.from == table) {
                writes.for_each_row(&mut |row| self.source_written(table, &row, &mut arriving));
            }
        }
        arriving.into_iter().for_each(|(reader, filings)| _ = self.refile(reader, &filings));
        for (table, writes) in written.tables_mut() {
            if self.is_read(table) {
                self.mark_readers(writes.list_entries(&*self.base.tables[table]));
            }
        }
    }

    fn is_read(&self, table: usize) -> bool {
        let table_of_index = &self.base.schema.definition.table_of_index;
        dependencies(self.draft).indexes_read().any(|(index, _)| table_of_index[index] == table)
    }

    /// Adds to `arriving` the reads of a row that has only moved.
    fn source_written(
        &mut self,
        table: usize,
        row: &Moved<'_>,
        arriving: &mut Vec<(Reader, Filings)>,
    ) {
        for (number, _) in
            derivations(self.base).iter().enumerate().filter(|(_, it)| it.from == table)
        {
            let left = row.from.filter(|_| row.from != row.to).map(|slot| Reader(number, slot));
            left.inspect(|reader| _ = self.panics.remove(reader));
            let filings = left.map(|reader| self.refile(reader, &[]));
            match (row.to, filings) {
                (None, _) => self.marked[number].gone.push(row.key.clone()),
                (Some(slot), _) if row.is_changed => self.marked[number].slots.push(slot),
                (Some(slot), Some(filings)) => arriving.push((Reader(number, slot), filings)),
                (Some(_), None) => {}
            }
        }
    }

    /// Many entries may lie in one span that many rows read, so each place is searched only once.
    fn mark_readers(&mut self, entries: &[Touched]) {
        let dependencies = dependencies(self.draft);
        let mut places = SmallVec::<[Range; 2]>::new();
        for entry in entries {
            let shelves = dependencies.shelves_for(entry);
            places.extend(shelves.map(|shelf| dependencies.holding(shelf, entry)));
        }
        places.sort_unstable();
        let mut searched_to = End::Before(KeyBytes::new(&[]));
        for Range { start, end, .. } in places {
            let End::Before(from) = &searched_to else { break };
            let rest = Range::new(start.max(from.clone()), end);
            if !rest.is_empty() {
                dependencies.readers_in(&rest).for_each(|it| self.marked[it.0].slots.push(it.1));
                searched_to = rest.end;
            }
        }
    }

    fn sweep_until_settled(&mut self) {
        // Each sweep after the first gives at least one more row its last run, unless rows depend on
        // each other in a circle.
        let mut run_again = HashSet::new();
        for sweep in 0.. {
            for (number, derivation) in derivations(self.base).iter().enumerate() {
                let Marked { gone, mut slots } = std::mem::take(&mut self.marked[number]);
                slots.sort_unstable();
                slots.dedup();
                if sweep > 0 && !slots.is_empty() {
                    run_again.extend(slots.iter().map(|slot| Reader(number, *slot)));
                    let name = derivation.name;
                    assert!(
                        sweep <= run_again.len() + 1,
                        "rows of derived table `{name}` depend on each other in a circle, and never settle"
                    );
                }
                gone.into_iter().for_each(|key| derivation.function.remove(self, number, key));
                slots.into_iter().for_each(|slot| derivation.function.run(self, number, slot));
                self.announce();
            }
            self.correct_readiness();
            if self.marked.iter().all(|it| it.gone.is_empty() && it.slots.is_empty()) {
                return;
            }
        }
    }

    fn correct_readiness(&mut self) {
        for (table, is_unready) in self.draft.state.readiness_to_correct() {
            let unready = self.base.schema.expect_place(UNREADY.identity()).table;
            self.write(unready, encode::<usize>(&table), is_unready.then_some(table));
        }
        self.announce();
    }

    fn announce(&mut self) {
        let entries = std::mem::take(&mut self.unannounced);
        self.mark_readers(&entries);
    }

    pub(super) fn derivation(&self, number: usize) -> &'a Derivation {
        &derivations(self.base)[number]
    }

    /// Runs `function` on the source row in `slot`, if there still is one, and files what it read.
    pub(super) fn evaluate<S: 'static, T>(
        &mut self,
        number: usize,
        slot: Slot,
        source: &Identity,
        function: impl FnOnce(View<'_, '_>, &Stored<S>) -> T,
    ) -> Option<T> {
        let (reader, state) = (Reader(number, slot), &self.draft.state);
        self.panics.remove(&reader);
        let place = state.schema.expect_place(source);
        let row = state.table::<S>(place.table).rows.get(slot)?;
        View::unwatched(state).record(place.index, 1, || Span::Key(row.key().clone()));
        let outcome =
            catch_unwind(AssertUnwindSafe(|| function(View::logged(state, &self.log), row)));

        let reads = self.log.reads();
        let outcome = match outcome {
            Ok(value) => Some(value),
            Err(panic)
                if reads
                    .iter()
                    .flatten()
                    .any(|(index, _)| is_still_to_come(self.base, number, *index)) =>
            {
                self.panics.insert(reader, panic);
                None
            }
            Err(panic) => resume_unwind(panic),
        };
        let filings = dependencies(self.draft).filings_for(reads.drain(..).flatten());
        self.refile(reader, &filings);
        outcome
    }

    /// Makes `row` the one under `key` in a maintained table.
    pub(super) fn write<R>(&mut self, table: usize, key: KeyBytes, row: Option<R>)
    where
        R: PartialEq + Send + Sync + 'static,
    {
        let data = self.draft.state.table::<R>(table);
        let (from, old) = data.find_primary(&key).unzip();
        if old.map(|old| &**old) == row.as_ref() {
            return;
        }
        let new = row.map(|row| {
            // A row that is back to what it was keeps its old revision, and so counts as unchanged.
            let may_be_written = old.is_none_or(|old| old.revision().0 > self.base.revision);
            let original = may_be_written.then(|| self.base.table::<R>(table).find_primary(&key));
            match original.flatten() {
                Some((_, original)) if **original == row => original.clone(),
                _ => Stored::new(key.clone(), self.revisions.next(), row),
            }
        });
        let refiling = Refiling::new(&data.layout, key, old.map(|old| &**old), new.as_deref());
        let stays = new.is_some();
        let to = Some(self.draft.table_mut(table).write(&refiling, from, new)).filter(|_| stays);

        let row = Moved { key: refiling.key(), from, to, is_changed: true };
        self.source_written(table, &row, &mut Vec::new());
        let dependencies = dependencies(self.draft);
        let read = refiling.touched().filter(|it| dependencies.shelves_for(it).next().is_some());
        self.unannounced.extend(read.cloned());
    }

    /// Returns the reader's filings as they were.
    fn refile(&mut self, reader: Reader, new: &[KeyBytes]) -> Filings {
        let old = dependencies(self.draft).filings_of(reader);
        if *old != *new {
            self.dependencies_mut().refile(reader, &old, new);
        }
        old
    }

    fn dependencies_mut(&mut self) -> &mut Dependencies {
        self.has_refiled = true;
        Arc::make_mut(self.draft.state.dependencies.get_or_insert_default())
    }
}

fn derivations(state: &State) -> &[Derivation] {
    &state.schema.definition.derivations
}

fn dependencies(draft: &Draft) -> &Dependencies {
    draft.state.dependencies.as_ref().expect("a pass begins by making them")
}

/// Whether `index` belongs to a table that a sweep writes no sooner than that of derivation `number`.
fn is_still_to_come(state: &State, number: usize, index: usize) -> bool {
    let definition = &state.schema.definition;
    definition.maintained[number..].contains(&definition.table_of_index[index])
}
