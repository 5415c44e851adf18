//! A transaction's draft, and keeping its derived tables true for whoever reads them.

use std::sync::{Arc, OnceLock};

use crate::derive::Pass;
use crate::draft::{Draft, Revisions};
use crate::journal::Journal;
use crate::state::State;

pub(crate) struct Work<'a> {
    draft: Draft,
    /// The version that the draft began as.
    pub(super) base: Arc<State>,
    pub(super) revisions: &'a Revisions,
    /// The draft as it was when its derived tables were last true, if that is later than `base`.
    last_true: Option<Box<State>>,
    /// The draft with its derived tables brought up to date, if a read has needed that. The next
    /// write goes on from there.
    derived: OnceLock<Box<State>>,
}

impl<'a> Work<'a> {
    #[inline]
    pub(crate) fn new(base: Arc<State>, revisions: &'a Revisions) -> Self {
        let draft = Draft::new(State::clone(&base));
        Self { draft, base, revisions, last_true: None, derived: OnceLock::new() }
    }

    /// Its derived tables may be out of date.
    #[inline]
    pub(crate) fn state(&self) -> &State {
        &self.draft.state
    }

    #[cold]
    pub(crate) fn derived(&self) -> &State {
        self.derived.get_or_init(|| {
            let (mut draft, mut written) = (Draft::new(self.state().clone()), self.underived());
            Pass::run(&mut draft, &self.base, self.revisions, &mut written);
            draft.for_each_own_table(|table| table.settle());
            Box::new(draft.state)
        })
    }

    #[inline]
    pub(super) fn draft_mut(&mut self) -> &mut Draft {
        if self.derived.get_mut().is_some() {
            self.go_on_from_derived();
        }
        &mut self.draft
    }

    #[cold]
    fn go_on_from_derived(&mut self) {
        if let Some(derived) = self.derived.take() {
            self.draft = Draft::new(State::clone(&derived));
            self.last_true = Some(derived);
        }
    }

    /// Makes the derived tables true, and adds their changes to the journal.
    #[inline]
    pub(super) fn derive_for_commit(&mut self, mut journal: Option<&mut Journal>) {
        if self.base.schema.definition.maintained.is_empty() {
            return;
        }
        self.draft_mut();
        let mut since_last_read;
        let written = match journal.as_deref_mut().filter(|_| self.last_true.is_none()) {
            Some(journal) => journal,
            None => {
                since_last_read = self.underived();
                &mut since_last_read
            }
        };
        Pass::run(&mut self.draft, &self.base, self.revisions, written);
        if let Some(journal) = journal {
            let maintained = self.base.schema.definition.maintained.iter().copied();
            journal.add_diffs(maintained, &self.base, &self.draft.state);
        }
    }

    /// Gives the draft, and the older versions, which must be freed outside the writer's lock.
    #[inline]
    pub(super) fn finish(self) -> (Draft, impl Sized + use<>) {
        (self.draft, (self.base, self.last_true))
    }

    /// The writes that the derived tables have yet to follow.
    fn underived(&self) -> Journal {
        let (mut written, last_true) = (Journal::default(), self.last_true.as_deref());
        written.add_diffs(0..self.base.tables.len(), last_true.unwrap_or(&self.base), self.state());
        written
    }
}
