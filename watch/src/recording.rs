//! How a store adds reads to a set.

use std::sync::Arc;
use std::task::Waker;

use watchpost_internals::{Range, Span, Used};

use crate::set::WatchSet;
use crate::version::Version;

/// One read in a set.
#[derive(Clone, Copy, Debug)]
pub struct ReadNumber(u32);

/// A set, as the store that fills it sees it.
#[derive(Clone, Copy, Debug)]
pub struct Recorder<'w>(pub &'w WatchSet);

impl Recorder<'_> {
    /// Adds a read of `span`. Without a number of `entries`, an iterator is going through them, and
    /// must [`narrow`](Self::narrow) the read when it is done.
    #[inline]
    pub fn record<V: Version + 'static>(
        self,
        version: &Arc<V>,
        index: usize,
        span: Span,
        entries: Option<usize>,
    ) -> ReadNumber {
        self.0.add(|contents| ReadNumber(contents.reads.push(version, index, span, entries)))
    }

    /// As [`record`](Self::record) for a new iterator, unless the set is armed: it would then fire
    /// for rows that the iterator may never reach. That iterator must [`extend`](Self::extend) a
    /// read as it goes.
    ///
    /// # Errors
    ///
    /// Gives the span back if the set is armed.
    #[inline]
    pub fn record_unless_armed<V: Version + 'static>(
        self,
        version: &Arc<V>,
        index: usize,
        span: Span,
    ) -> Result<ReadNumber, Span> {
        self.0.add(|contents| match contents.waiters {
            0 => Ok(ReadNumber(contents.reads.push(version, index, span, None))),
            _ => Err(span),
        })
    }

    /// Adds a read of `step`, as part of the `earlier` read from that end of its iterator. It takes
    /// the position of the read from the `other` end, if that came first.
    pub fn extend<V: Version + 'static>(
        self,
        [earlier, other]: [Option<ReadNumber>; 2],
        version: &Arc<V>,
        index: usize,
        (step, entries): (Range, usize),
    ) -> ReadNumber {
        let (set, mut read) = (self.0, ReadNumber(0));
        set.update(|contents| {
            if let Some(earlier) = earlier.filter(|_| set.trigger.cause().is_some()) {
                read = earlier;
                return Ok(());
            }
            read = ReadNumber(contents.reads.push(version, index, step.into(), Some(entries)));
            earlier.or(other).inspect(|first| contents.reads.share_position(read.0, first.0));
            contents.register_if_armed(&set.trigger)?;
            if let Some(earlier) = earlier
                && contents.reads.join_newest(earlier.0, &set.trigger)
            {
                read = earlier;
                contents.reads.count_as_armed(contents.waiters > 0);
            }
            Ok(())
        });
        read
    }

    /// Cuts a read down to what its iterator used.
    #[inline]
    pub fn narrow(self, read: ReadNumber, used: Used) {
        self.0.add(|contents| contents.reads.narrow(read.0, used, &self.0.trigger));
    }

    /// Arms the set until it is dropped; nothing may wait on it afterwards. Returns `false`, and never
    /// calls `note`, if it has fired.
    ///
    /// A commit calls `note` under its registry's lock, so it must be brief and run no user's code.
    /// The waker that it gives is called once the locks are released.
    pub fn note_when_fired(self, note: impl FnOnce() -> Option<Waker> + Send + 'static) -> bool {
        self.0.add(|contents| {
            contents.reads.shrink_to_fit();
            contents.waiters += 1;
        });
        self.0.trigger.keep_note(Box::new(note))
    }
}
