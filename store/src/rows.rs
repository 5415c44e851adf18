//! The iterator over a query's rows, which tells its set how much of the span was really read.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Bound;

use watchpost_internals::{KeyBytes, Range, Used, UsedEnd};
use watchpost_watch::for_stores::{IndexName, ReadNumber, Recorder};

use crate::cursor::Cursor;
use crate::key::between;
use crate::map::Entry;
use crate::scan::{Found, Scan};
use crate::stored::Stored;
use crate::table::TableData;
use crate::tracking::{Side, Trackers};
use crate::view::View;

/// The rows of a query, in key order, from either end.
///
/// A watching view watches what each end has consumed, or the whole span once the iterator has
/// returned `None`: after `take(10)`, a change beyond the tenth row wakes nobody. An iterator that is
/// still alive when a wait begins may yet go on, so that wait covers its whole span.
#[must_use = "a query reads and watches only as far as it is iterated"]
pub struct Rows<'s, 'w, R: 'static>(StoredRows<'s, 'w, R>);

/// [`Rows`] with their revisions, and cheap to keep. Made by [`Rows::stored`].
#[must_use = "a query reads and watches only as far as it is iterated"]
pub struct StoredRows<'s, 'w, R: 'static> {
    query: Query<'s, 'w, R>,
    entries: Scan<'s, R>,
    progress: Progress<'s, 'w>,
}

/// What was asked, so that a part of it can be asked instead.
pub(crate) struct Query<'s, 'w, R: 'static> {
    pub(crate) view: View<'s, 'w>,
    pub(crate) table: &'s TableData<R>,
    pub(crate) index: usize,
    pub(crate) range: Range,
}

#[derive(Default)]
struct Progress<'s, 'w> {
    /// An unarmed set, and this read in it.
    watch: Option<(Recorder<'w>, ReadNumber)>,
    others: Option<Box<Trackers<'s, 'w>>>,
    front: Reach<'s>,
    back: Reach<'s>,
    exhausted: bool,
}

/// The last entry yielded from one end with its row's primary key, and how many there were.
type Reach<'s> = (Option<(Entry<'s>, &'s KeyBytes)>, usize);

impl<'s, 'w, R> Rows<'s, 'w, R> {
    #[inline]
    pub(crate) fn new(query: Query<'s, 'w, R>) -> Self {
        let entries = query.table.scan(query.index, &query.range);
        Self(StoredRows { query, entries, progress: Progress::default() })
    }

    #[inline]
    pub(crate) fn recorded_in(mut self, set: Recorder<'w>, read: ReadNumber) -> Self {
        self.0.progress.watch = Some((set, read));
        self
    }

    pub(crate) fn tracked_by(mut self, trackers: Box<Trackers<'s, 'w>>) -> Self {
        self.0.progress.others = Some(trackers);
        self
    }

    /// The first row. Watches from the lower bound through that row.
    pub fn first(self) -> Option<&'s R> {
        self.0.first().map(|row| &**row)
    }

    /// The last row, found without a scan. Watches from the upper bound through that row.
    pub fn last(mut self) -> Option<&'s R> {
        self.next_back()
    }

    /// How many rows there are, counted hundreds at a time. Watches the whole span.
    ///
    /// [`View::len`] has the size of a whole table or index at once.
    pub fn count(self) -> usize {
        self.0.count()
    }

    /// Yields [`Stored`] rows instead.
    pub fn stored(self) -> StoredRows<'s, 'w, R> {
        self.0
    }

    /// Only the rows that come after `cursor`, or all of them for `None`. It takes O(log n), and the
    /// rows that it skips are not watched.
    ///
    /// # Panics
    ///
    /// If the cursor is of another table or index.
    #[track_caller]
    pub fn after<'c>(self, cursor: impl Into<Option<&'c Cursor>>) -> Self {
        self.0.beyond([cursor.into(), None])
    }

    /// Only the rows that come before `cursor`, for paging backwards with [`rev`](Iterator::rev).
    ///
    /// # Panics
    ///
    /// As [`after`](Self::after) does.
    #[track_caller]
    pub fn before<'c>(self, cursor: impl Into<Option<&'c Cursor>>) -> Self {
        self.0.beyond([None, cursor.into()])
    }

    /// The place of the last row yielded from the front, or if there is none, from the back.
    pub fn cursor(&self) -> Option<Cursor> {
        self.0.cursor()
    }
}

impl<'s, 'w, R> StoredRows<'s, 'w, R> {
    /// As [`Rows::cursor`].
    pub fn cursor(&self) -> Option<Cursor> {
        let (entry, row) = self.progress.front.0.or(self.progress.back.0)?;
        Some(Cursor { index: self.index_name(), entry: entry.key(row) })
    }

    fn index_name(&self) -> IndexName {
        self.query.view.state.schema.definition.names[self.query.index]
    }

    /// What is left strictly between two cursors, as a new read.
    #[track_caller]
    fn beyond(self, cursors: [Option<&Cursor>; 2]) -> Rows<'s, 'w, R> {
        let name = self.index_name();
        if let Some(Cursor { index, .. }) =
            cursors.into_iter().flatten().find(|it| it.index != name)
        {
            panic!("a cursor of `{index}` was given to a query of `{name}`");
        }
        let Self { query: Query { view, table, index, mut range }, progress, .. } = self;
        let yielded =
            [progress.front, progress.back].map(|(last, _)| last.map(|(it, row)| it.key(row)));
        for ends in [yielded, cursors.map(|cursor| Some(cursor?.entry.clone()))] {
            let within = between(ends.map(|end| end.map_or(Bound::Unbounded, Bound::Excluded)));
            range = Range::new(range.start.max(within.start), range.end.min(within.end));
        }
        drop(progress);
        view.rows_of(table, index, range.into())
    }

    /// As [`Rows::first`].
    pub fn first(mut self) -> Option<&'s Stored<R>> {
        self.entries.expect(1);
        self.next()
    }

    #[inline(always)]
    fn note(&mut self, next: Option<Found<'s, R>>, side: Side) -> Option<&'s Stored<R>> {
        let Some((entry, row)) = next else {
            self.progress.reached_all();
            self.progress.exhausted = true;
            return None;
        };
        let end = match side {
            Side::Front => &mut self.progress.front,
            Side::Back => &mut self.progress.back,
        };
        *end = (Some((entry, row.key())), end.1 + 1);
        if let Some(trackers) = &mut self.progress.others {
            trackers.reached(side, &|| entry.key(row.key()));
        }
        Some(row)
    }
}

impl<'s, R> Iterator for StoredRows<'s, '_, R> {
    type Item = &'s Stored<R>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let next = self.entries.next();
        self.note(next, Side::Front)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }

    fn count(mut self) -> usize {
        let left = self.entries.skip_all();
        self.progress.front.1 += left;
        self.progress.reached_all();
        self.progress.exhausted = true;
        left
    }

    #[inline]
    fn fold<T, F: FnMut(T, Self::Item) -> T>(mut self, mut sum: T, mut add: F) -> T {
        self.entries.expect(usize::MAX);
        self.progress.reached_all();
        for row in self {
            sum = add(sum, row);
        }
        sum
    }
}

impl<R> DoubleEndedIterator for StoredRows<'_, '_, R> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let next = self.entries.next_back();
        self.note(next, Side::Back)
    }
}

impl<'s, R> Iterator for Rows<'s, '_, R> {
    type Item = &'s R;

    #[inline]
    fn next(&mut self) -> Option<&'s R> {
        self.0.next().map(|row| &**row)
    }

    fn last(self) -> Option<&'s R> {
        Rows::last(self)
    }

    fn count(self) -> usize {
        Rows::count(self)
    }

    #[inline]
    fn fold<T, F: FnMut(T, &'s R) -> T>(self, start: T, mut add: F) -> T {
        self.0.fold(start, |sum, row| add(sum, row))
    }
}

impl<R> DoubleEndedIterator for Rows<'_, '_, R> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(|row| &**row)
    }
}

impl<R> FusedIterator for StoredRows<'_, '_, R> {}
impl<R> FusedIterator for Rows<'_, '_, R> {}

impl Progress<'_, '_> {
    #[inline]
    fn reached_all(&mut self) {
        if let Some(trackers) = &mut self.others {
            trackers.reached_all();
        }
    }

    #[inline]
    fn used(&self) -> Used {
        let end = |(last, entries): Reach<'_>| {
            last.map(|(entry, row)| UsedEnd { furthest: entry.key(row), entries })
        };
        if self.exhausted {
            Used::All { entries: self.front.1 + self.back.1 }
        } else {
            Used::Ends { front: end(self.front), back: end(self.back) }
        }
    }
}

impl Drop for Progress<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((set, read)) = self.watch {
            set.narrow(read, self.used());
        } else if let Some(trackers) = &self.others {
            trackers.finish(&self.used());
        }
    }
}

impl<R> fmt::Debug for Rows<'_, '_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").finish_non_exhaustive()
    }
}

impl<R> fmt::Debug for StoredRows<'_, '_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredRows").finish_non_exhaustive()
    }
}
