//! All that is saved of a store: its saved tables, its revision and its readiness.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::{SaveErrorKind, clip};
use super::rows::Staged;
use super::sections::{SectionReader, SectionWriter};
use crate::readiness::AWAITED;
use crate::snapshot::Snapshot;

/// The heading of the [`Summary`].
const SUMMARY: &str = "store";

/// Leaves more revisions than any store can use up.
const HIGHEST_REVISION: u64 = u64::MAX / 2;

/// A saved store on its way into a running one.
#[derive(Default)]
pub struct Contents {
    pub(super) tables: Vec<Box<dyn Staged>>,
    pub(super) summary: Summary,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Summary {
    /// Above that of every row, even a deleted one.
    pub(super) revision: u64,
    /// Each table's name, with each source that it has heard from.
    pub(super) ready: Vec<(String, String)>,
}

impl Summary {
    fn of(snapshot: &Snapshot) -> Self {
        let state = &snapshot.0;
        // A transient table loses its rows, so it must hear from its sources again.
        let ready = state.schema.definition.awaited.iter().filter(|(table, source)| {
            !state.is_transient(*table) && snapshot.view().get(&AWAITED, (*table, source)).is_none()
        });
        let named = |(table, source): &(usize, &str)| {
            (state.tables[*table].name().to_owned(), (*source).to_owned())
        };
        Self { revision: state.revision, ready: ready.map(named).collect() }
    }
}

impl Contents {
    /// Writes `snapshot`'s sections. There are none for a store that has nothing to save.
    pub fn write(snapshot: &Snapshot, out: &mut SectionWriter<'_>) -> Result<(), SaveErrorKind> {
        let (state, summary) = (&snapshot.0, Summary::of(snapshot));
        state.saved_tables().try_for_each(|table| table.write(snapshot.view(), out))?;
        if state.saved_tables().next().is_some() || !summary.ready.is_empty() {
            out.section(SUMMARY, [summary].iter())?;
        }
        Ok(())
    }

    /// Reads the section under `heading`, for the store that `target` is a snapshot of.
    pub fn read_section(
        &mut self,
        heading: &str,
        input: &mut SectionReader<'_>,
        target: &Snapshot,
    ) -> Result<(), SaveErrorKind> {
        if heading == SUMMARY {
            while let Some((_, summary)) = input.next_row::<Summary>(SUMMARY)? {
                self.summary.ready.extend(summary.ready);
                self.reach(summary.revision)?;
            }
            return Ok(());
        }
        let name = serde_json::from_str::<String>(heading).ok();
        let mut tables = target.0.saved_tables();
        let Some(table) = tables.find(|it| name.as_deref() == Some(it.identity().name.table))
        else {
            let table = clip(name.as_deref().unwrap_or(heading));
            return Err(SaveErrorKind::UnknownTable { table });
        };
        let rows = table.read(input)?;
        self.reach(rows.highest_revision())?;
        self.tables.push(rows);
        Ok(())
    }

    /// What a file of `source` would give the store that `target` is a snapshot of.
    pub fn copy(source: &Snapshot, target: &Snapshot) -> Result<Self, SaveErrorKind> {
        let mut tables = Vec::new();
        for table in source.0.saved_tables() {
            let identity = table.identity();
            if target.0.schema.place(identity).is_some_and(|it| target.0.is_saved(it.table)) {
                tables.push(table.copy(source.view()));
            } else if source.0.tables[source.0.number_of(identity)].len() > 0 {
                return Err(SaveErrorKind::UnknownTable { table: identity.name.table.into() });
            }
        }
        Ok(Self { tables, summary: Summary::of(source) })
    }

    fn reach(&mut self, revision: u64) -> Result<(), SaveErrorKind> {
        if revision > HIGHEST_REVISION {
            return Err(SaveErrorKind::Malformed(format!("no store reaches revision {revision}")));
        }
        self.summary.revision = self.summary.revision.max(revision);
        Ok(())
    }
}

impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Contents").finish_non_exhaustive()
    }
}
