//! Brings a draft's derived tables up to date with the writes to it.
//!
//! A write marks the derived rows that came from it or read it. The pass sweeps through the
//! derivations, sources first, and runs the marked rows, whose own writes mark others. One sweep is
//! enough unless a function reads its own table or a later one. Then it sweeps until nothing is marked.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_internals::{KeyBytes, Span};
use watchpost_watch::for_stores::Touched;

use super::circles::{Circles, Walk, has_read_ahead};
use super::dependencies::{Dependencies, Filings, Reader};
use super::{Derivation, dependencies, derivations};
use crate::draft::{Draft, Revisions};
use crate::handle::Identity;
use crate::handle::sealed::Identified;
use crate::journal::{Journal, Moved};
use crate::key::encode;
use crate::layout::Refiling;
use crate::live::run_derivations;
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
    /// The written entries whose readers have yet to be marked.
    unannounced: Vec<Touched>,
    /// A function that read a row which was yet to be derived may panic for that alone. Its panic
    /// counts only if it is never run again.
    panics: BTreeMap<Reader, Box<dyn Any + Send>>,
    /// The rows that read something new, or moved to where other rows may read them. A new circle
    /// must pass through one of these.
    rewired: Vec<Reader>,
    /// The row whose function ran last.
    running: Reader,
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
        let (unannounced, panics, rewired, running, has_refiled, log) = Default::default();
        let mut pass = Self {
            draft,
            base,
            revisions,
            marked,
            unannounced,
            panics,
            rewired,
            running,
            has_refiled,
            log,
        };
        pass.mark_for(written);
        run_derivations(|| pass.sweep_until_settled());
        if let Some((_, panic)) = pass.panics.pop_first() {
            resume_unwind(panic);
        }
        if !pass.rewired.is_empty()
            && let Some(circles) = Circles::of(&pass.draft.state)
            && let Some(reader) = circles.walk(&pass.draft.state, pass.rewired.drain(..)).circular
        {
            pass.refuse_circle(reader.0);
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
                let entries = writes.list_entries(&*self.base.tables[table]);
                keep_read(&self.draft.state, entries.iter(), &mut self.unannounced);
            }
        }
        self.announce();
    }

    fn is_read(&self, table: usize) -> bool {
        let table_of_index = &self.base.schema.definition.table_of_index;
        dependencies(&self.draft.state)
            .indexes_read()
            .any(|(index, _)| table_of_index[index] == table)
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

    fn sweep_until_settled(&mut self) {
        let (mut reruns, mut rerun, mut circular_walks) = (0, HashSet::new(), 0);
        for sweep in 0.. {
            for (number, derivation) in derivations(self.base).iter().enumerate() {
                let Marked { gone, mut slots } = std::mem::take(&mut self.marked[number]);
                slots.sort_unstable();
                slots.dedup();
                if sweep > 0 && !slots.is_empty() {
                    reruns += slots.len();
                    rerun.extend(slots.iter().map(|slot| Reader(number, *slot)));
                    // Without a circle, each sweep gives at least one more row its last run.
                    if sweep > rerun.len() + 1 {
                        self.refuse_circle(number);
                    }
                }
                gone.into_iter().for_each(|key| derivation.function.remove(self, number, key));
                slots.into_iter().for_each(|slot| derivation.function.run(self, number, slot));
                self.announce();
            }
            // Ordering visits rows that may never need to run, so it waits until work is being repeated.
            if reruns > 2 * rerun.len()
                && let Some(circles) = Circles::of(&self.draft.state)
            {
                reruns = rerun.len();
                // A circle may rest on reads that a marked row is about to give up.
                let circular = self.run_in_order(&circles, &mut rerun);
                circular_walks += circular.iter().count();
                circular.filter(|_| circular_walks > 2).inspect(|it| self.refuse_circle(it.0));
            }
            self.correct_readiness();
            if self.marked.iter().all(|it| it.gone.is_empty() && it.slots.is_empty()) {
                return;
            }
        }
    }

    /// Runs the marked rows of the tables on circles, and those that they mark, each after those that
    /// it last read. Gives one that is on a circle.
    fn run_in_order(&mut self, circles: &Circles, ran: &mut HashSet<Reader>) -> Option<Reader> {
        let mut due = BTreeSet::new();
        self.move_marks(circles, &mut due);
        let Walk { order, circular } = circles.walk(&self.draft.state, due.iter().copied());
        for reader @ Reader(number, slot) in order {
            if due.remove(&reader) {
                let function = &self.derivation(number).function;
                let gone = std::mem::take(&mut self.marked[number].gone);
                gone.into_iter().for_each(|key| function.remove(self, number, key));
                function.run(self, number, slot);
                ran.insert(reader);
                self.announce();
                self.move_marks(circles, &mut due);
            }
        }
        due.into_iter().for_each(|Reader(number, slot)| self.marked[number].slots.push(slot));
        circular
    }

    fn move_marks(&mut self, circles: &Circles, to: &mut BTreeSet<Reader>) {
        for (number, marked) in self.marked.iter_mut().enumerate().filter(|it| circles.has(it.0)) {
            to.extend(marked.slots.drain(..).map(|slot| Reader(number, slot)));
        }
    }

    fn refuse_circle(&self, number: usize) -> ! {
        let name = self.derivation(number).name;
        panic!("rows of derived table `{name}` depend on each other in a circle")
    }

    fn correct_readiness(&mut self) {
        for (table, is_unready) in self.draft.state.readiness_to_correct() {
            let unready = self.base.schema.expect_place(UNREADY.identity()).table;
            self.write(unready, encode::<usize>(&table), is_unready.then_some(table));
        }
        self.announce();
    }

    fn announce(&mut self) {
        let mark = |Reader(number, slot)| self.marked[number].slots.push(slot);
        dependencies(&self.draft.state).for_each_reader(&mut self.unannounced, mark);
        self.unannounced.clear();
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

        let filings = dependencies(state).filings_for(self.log.reads().drain(..).flatten());
        if self.refile(reader, &filings) != filings {
            self.rewired.push(reader);
        }
        self.running = reader;
        match outcome {
            Ok(value) => return Some(value),
            Err(panic) if has_read_ahead(&self.draft.state) => self.panics.insert(reader, panic),
            Err(panic) => resume_unwind(panic),
        };
        None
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
        keep_read(&self.draft.state, refiling.touched(), &mut self.unannounced);
        if stays && refiling.added().next().is_some() {
            self.rewired.push(self.running);
        }
    }

    /// Returns the reader's filings as they were.
    fn refile(&mut self, reader: Reader, new: &[KeyBytes]) -> Filings {
        let old = dependencies(&self.draft.state).filings_of(reader);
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

/// Adds the entries of those indexes that a derived row has read.
fn keep_read<'t>(state: &State, entries: impl Iterator<Item = &'t Touched>, to: &mut Vec<Touched>) {
    to.extend(entries.filter(|entry| dependencies(state).is_read(entry.index)).cloned());
}
