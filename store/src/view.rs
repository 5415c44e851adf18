//! Queries, and the span of keys that each one depends on.

use std::fmt;
use std::sync::Arc;

use watchpost_internals::{End, KeyBytes, Range, Span};
use watchpost_watch::WatchSet;
use watchpost_watch::for_stores::{Recorder, Version};

use crate::handle::{Identity, Source, Unique};
use crate::key::sealed::TextKey as _;
use crate::key::{Bounds, Encoder, Key, Leading, Prefix, TERMINATOR, TextKey, encode};
use crate::rows::{Query, Rows};
use crate::slots::Slots;
use crate::state::{Origin, State};
use crate::stored::Stored;
use crate::table::TableData;
use crate::tracking::{ReadLog, Trackers};
use crate::txn::Work;

/// The borrowed form of a source's key.
type KeyOf<'k, S> = <<S as Source>::Key as Key>::Ref<'k>;

/// Prefixes up to this many bytes are watched one by one, and longer ones as a group.
const SHORT_PREFIX: usize = 256;

/// Reads a [`Snapshot`](crate::Snapshot) or a [`Txn`](crate::Txn). Rows borrow from that, for `'s`.
///
/// A view made by [`Snapshot::watching`](crate::Snapshot::watching) records each read in its
/// [`WatchSet`], which it borrows for `'w`. So a function that takes a `View` need not know whether
/// it is being watched. One that returns rows is written `fn f<'s>(view: View<'s, '_>) -> &'s Row`.
///
/// Every query but `get` gives [`Rows`], which run in both directions and have
/// [`first`](Rows::first), [`last`](Rows::last) and [`count`](Rows::count).
///
/// ```
/// use watchpost_store::{Store, Table};
///
/// type Listener = (&'static str, u16);
/// static PORTS: Table<Listener, (String, u16)> = Table::new("ports", |port| *port);
///
/// let store = Store::builder().table(&PORTS).build()?;
/// let mut txn = store.write();
/// for port in [("alder", 22), ("ash", 22), ("ash", 443), ("birch", 80)] {
///     txn.put(&PORTS, port)?;
/// }
/// let snapshot = txn.commit();
/// let view = snapshot.view();
///
/// assert!(view.get(&PORTS, ("ash", 22)).is_some());
/// assert_eq!(view.under(&PORTS, ("ash",)).last(), Some(&("ash", 443)));
/// assert_eq!(view.prefix(&PORTS, ("a",)).count(), 3);
/// assert_eq!(view.range(&PORTS, ("ash", 100)..).first(), Some(&("ash", 443)));
/// assert_eq!(view.range(&PORTS, ..=("ash",)).count(), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Panics
///
/// Every query panics if its table or index was not given to the store's builder.
#[derive(Clone, Copy)]
pub struct View<'s, 'w> {
    pub(crate) state: &'s State,
    reader: Reader<'s, 'w>,
}

#[derive(Clone, Copy)]
enum Reader<'s, 'w> {
    Unwatched,
    Watched(&'s Arc<State>, &'w WatchSet),
    /// A transaction, whose derived tables are brought up to date when one of them is read.
    Writer(&'s Work<'s>),
    Derivation(&'s ReadLog),
}

impl<'s, 'w> View<'s, 'w> {
    #[inline]
    pub(crate) fn unwatched(state: &'s State) -> Self {
        Self { state, reader: Reader::Unwatched }
    }

    #[inline]
    pub(crate) fn watched(state: &'s Arc<State>, watch: &'w WatchSet) -> Self {
        Self { state, reader: Reader::Watched(state, watch) }
    }

    #[inline]
    pub(crate) fn of_writer(work: &'s Work<'s>) -> Self {
        Self { state: work.state(), reader: Reader::Writer(work) }
    }

    pub(crate) fn logged(state: &'s State, log: &'s ReadLog) -> Self {
        Self { state, reader: Reader::Derivation(log) }
    }

    /// The same data, without recording reads.
    ///
    /// A derived row must be true in every snapshot, so its function's reads always count.
    pub fn untracked(self) -> View<'s, 'static> {
        match self.reader {
            Reader::Writer(work) => View::of_writer(work),
            Reader::Derivation(log) => View::logged(self.state, log),
            Reader::Unwatched | Reader::Watched(..) => View::unwatched(self.state),
        }
    }

    #[cfg(feature = "save")]
    pub(crate) fn is_deriving(self) -> bool {
        matches!(self.reader, Reader::Derivation(_))
    }

    /// The row with this key. Watches that key, whether or not a row has it.
    #[inline]
    #[track_caller]
    pub fn get<S: Unique>(self, source: &S, key: KeyOf<'_, S>) -> Option<&'s S::Row> {
        self.stored(source, key).map(|row| &**row)
    }

    /// As [`get`](Self::get), with the row's revision, and cheap to keep.
    #[inline]
    #[track_caller]
    pub fn stored<S: Unique>(self, source: &S, key: KeyOf<'_, S>) -> Option<&'s Stored<S::Row>> {
        let (index, table) = self.open::<S::Row>(source.identity());
        let mut encoded = Encoder::new();
        encoded.part::<S::Key>(&key);
        let row = table.find(index, encoded.bytes()).map(|(_, row)| row);
        self.record(index, row.iter().count(), || Span::Key(encoded.finish()));
        row
    }

    /// The rows with exactly this key.
    #[inline]
    #[track_caller]
    pub fn list<S: Source>(self, source: &S, key: KeyOf<'_, S>) -> Rows<'s, 'w, S::Row> {
        self.rows(source, Span::Key(encode::<S::Key>(&key)))
    }

    /// The rows whose tuple key starts with these whole parts, such as `("east",)`.
    #[track_caller]
    pub fn under<S: Source>(self, source: &S, parts: impl Leading<S::Key>) -> Rows<'s, 'w, S::Row> {
        let mut start = Encoder::new();
        parts.encode_leading(&mut start);
        self.rows(source, Range::beginning_with(start.bytes()).into())
    }

    /// The rows whose key starts with this text. See [`Prefix`] for tuples, lists and networks.
    #[track_caller]
    pub fn prefix<S: Source>(
        self,
        source: &S,
        prefix: impl Prefix<S::Key>,
    ) -> Rows<'s, 'w, S::Row> {
        let mut start = Encoder::new();
        prefix.encode_prefix(&mut start);
        self.rows(source, Range::beginning_with(start.bytes()).into())
    }

    /// The rows whose key is within `bounds`, which may be the first parts of a tuple. A bound takes
    /// in or leaves out all the rows that have it. Bounds in the wrong order hold nothing.
    #[track_caller]
    pub fn range<S: Source, Form>(
        self,
        source: &S,
        bounds: impl Bounds<S::Key, Form>,
    ) -> Rows<'s, 'w, S::Row> {
        self.rows(source, bounds.to_range().into())
    }

    /// All the rows, in key order.
    #[track_caller]
    pub fn all<S: Source>(self, source: &S) -> Rows<'s, 'w, S::Row> {
        self.rows(source, Range::all().into())
    }

    /// How many rows [`all`](Self::all) would give, in O(1). Watches all of them.
    #[track_caller]
    pub fn len<S: Source>(self, source: &S) -> usize {
        let (index, table) = self.open::<S::Row>(source.identity());
        let len = table.map(index).len();
        self.record(index, len, || Range::all().into());
        len
    }

    /// The rows with the longest key that `text` starts with. In a tuple, the parts before the
    /// last must be equal. A list goes by whole items, and a network by bits.
    ///
    /// It watches the match, and every longer prefix of `text`.
    ///
    /// ```
    /// use watchpost_store::{Store, Table};
    ///
    /// static ROUTES: Table<String, String> = Table::new("routes", |path| path);
    ///
    /// let store = Store::builder().table(&ROUTES).build()?;
    /// let mut txn = store.write();
    /// for path in ["/", "/api/", "/api/v2/"] {
    ///     txn.put(&ROUTES, path.to_owned())?;
    /// }
    /// let route = txn.view().longest_prefix(&ROUTES, "/api/v1/users").first();
    /// assert_eq!(route.unwrap(), "/api/");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn longest_prefix<S>(self, source: &S, text: KeyOf<'_, S>) -> Rows<'s, 'w, S::Row>
    where
        S: Source<Key: TextKey>,
    {
        let (index, table) = self.open::<S::Row>(source.identity());
        let mut whole = Encoder::new();
        let shortest = S::Key::encode_open(&text, &mut whole);
        let whole = whole.bytes();
        let matched = longest_match(table, index, whole, shortest);

        let absent = matched.map_or(shortest, |length| length + 1);
        for length in absent..=whole.len() {
            if length > SHORT_PREFIX {
                let end = End::after_all_beginning_with(&closed(whole));
                let longer =
                    Range { start: KeyBytes::new(&whole[..length]), end, only_prefixes: true };
                self.record(index, 0, || longer.into());
                break;
            }
            self.record(index, 0, || Span::Key(closed(&whole[..length])));
        }
        match matched {
            Some(length) => self.rows(source, Span::Key(closed(&whole[..length]))),
            None => self.rows(source, Range::empty().into()),
        }
    }

    /// The rows of a table, as a read of all of it.
    #[track_caller]
    pub(crate) fn whole_table<R: 'static>(self, table: &Identity) -> &'s Slots<R> {
        let (index, table) = self.open::<R>(table);
        self.record(index, table.len(), || Range::all().into());
        &table.rows
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn open<R>(self, handle: &Identity) -> (usize, &'s TableData<R>) {
        let place = self.state.schema.expect_place(handle);
        let state = match self.reader {
            Reader::Writer(work) if place.is_derived => work.derived(),
            _ => self.state,
        };
        (place.index, state.table(place.table))
    }

    /// Records a read of a span that holds this many entries.
    #[inline(always)]
    pub(crate) fn record(self, index: usize, entries: usize, span: impl FnOnce() -> Span) {
        match (self.reader, self.state.schema.origins.is_empty()) {
            (Reader::Unwatched | Reader::Writer(_), true) => {}
            (Reader::Watched(state, watch), true) => {
                Recorder(watch).record(state, index, span(), Some(entries));
            }
            _ => self.record_everywhere(index, entries, span()),
        }
    }

    #[cold]
    fn record_everywhere(self, index: usize, entries: usize, span: Span) {
        for Origin { state, reads } in &self.state.schema.origins {
            Recorder(reads).record(state, index, span.clone(), Some(state.count(index, &span)));
        }
        match self.reader {
            Reader::Watched(state, watch) => {
                _ = Recorder(watch).record(state, index, span, Some(entries));
            }
            Reader::Derivation(log) => _ = log.add(index, span),
            Reader::Unwatched | Reader::Writer(_) => {}
        }
    }

    #[inline]
    #[track_caller]
    fn rows<S: Source>(self, source: &S, span: Span) -> Rows<'s, 'w, S::Row> {
        let (index, table) = self.open(source.identity());
        self.rows_of(table, index, span)
    }

    #[inline(always)]
    pub(crate) fn rows_of<R>(
        self,
        table: &'s TableData<R>,
        index: usize,
        span: Span,
    ) -> Rows<'s, 'w, R> {
        let range = span.to_range();
        let is_empty = range.is_empty();
        let rows = Rows::new(Query { view: self, table, index, range });
        let span = match (self.reader, self.state.schema.origins.is_empty()) {
            (Reader::Unwatched | Reader::Writer(_), true) => return rows,
            _ if is_empty => return rows,
            (Reader::Watched(state, watch), true) => {
                match Recorder(watch).record_unless_armed(state, index, span) {
                    Ok(read) => return rows.recorded_in(Recorder(watch), read),
                    Err(span) => span,
                }
            }
            _ => span,
        };
        rows.tracked_by(self.trackers(index, span))
    }

    #[cold]
    fn trackers(self, index: usize, span: Span) -> Box<Trackers<'s, 'w>> {
        let mut trackers = Trackers::new(index, span);
        for Origin { state, reads } in &self.state.schema.origins {
            trackers.add_origin(Recorder(reads), state);
        }
        match self.reader {
            Reader::Watched(state, watch) => trackers.add_set(Recorder(watch), state),
            Reader::Derivation(log) => trackers.add_log(log),
            Reader::Unwatched | Reader::Writer(_) => {}
        }
        trackers
    }
}

/// The key whose text is `open`.
fn closed(open: &[u8]) -> KeyBytes {
    KeyBytes::new(&[open, &[TERMINATOR]].concat())
}

/// The greatest length, from `shortest` up, at which `whole` can be cut to give a key in the index.
fn longest_match<R>(
    table: &TableData<R>,
    index: usize,
    mut whole: &[u8],
    shortest: usize,
) -> Option<usize> {
    loop {
        let end = End::after_all_beginning_with(&closed(whole));
        let candidates = Range::new(KeyBytes::new(&whole[..shortest]), end);
        // No key longer than what the nearest entry shares with `whole` can match.
        let nearest =
            table.map(index).between(&candidates, &table.rows).next_back()?.key(&table.rows);
        let shared = nearest.iter().zip(whole).take_while(|(left, right)| left == right).count();
        if nearest[shared] == TERMINATOR {
            return Some(shared);
        }
        whole = &whole[..shared];
    }
}

impl fmt::Debug for View<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_watching = matches!(self.reader, Reader::Watched(..));
        f.debug_struct("View").field("watching", &is_watching).finish_non_exhaustive()
    }
}
