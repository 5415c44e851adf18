//! Where commits leave word that something a job read has changed.
//!
//! It has a lock of its own, since a worker may hold the queue's for as long as a large diff takes.

use std::sync::Arc;
use std::task::{Wake, Waker};

use watchpost_internals::KeyBytes;
use watchpost_internals::sync::Mutex;
use watchpost_watch::for_stores::Recorder;
use watchpost_watch::{Signal, WatchSet};

use crate::receive::fired_signal;

/// A row's key, and the number of the job that made the read.
type Note = (KeyBytes, u64);

/// The notes, and what a waiting worker waits for.
#[derive(Default)]
pub(super) struct Inbox(Mutex<(Vec<Note>, Option<Signal>)>);

impl Inbox {
    /// Arms `reads` to leave a note when it fires. Returns `false` if it has fired already.
    ///
    /// The commit leaves the note itself, and only the waking comes later. So whoever has waited for
    /// the registry's lock finds all of that commit's notes, and not some.
    pub(super) fn expect(self: &Arc<Self>, reads: &WatchSet, note: Note) -> bool {
        let inbox = Arc::downgrade(self);
        Recorder(reads).note_when_fired(move || {
            let inbox = inbox.upgrade()?;
            inbox.0.lock().0.push(note);
            Some(Waker::from(inbox))
        })
    }

    pub(super) fn take(&self) -> Vec<Note> {
        std::mem::take(&mut self.0.lock().0)
    }

    /// Fires once there is a note.
    pub(super) fn next_note(&self) -> Signal {
        let (notes, arrived) = &mut *self.0.lock();
        if notes.is_empty() { arrived.get_or_insert_default().clone() } else { fired_signal() }
    }
}

impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        let arrived = self.0.lock().1.take();
        arrived.inspect(Signal::fire);
    }
}
