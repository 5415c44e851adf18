//! Where commits leave word that something a job read has changed.
//!
//! It has a lock of its own, since a worker may hold the queue's for as long as a large diff takes.

use std::sync::{Arc, Weak};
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

struct Sender(Weak<Inbox>, Note);

impl Inbox {
    /// Arms `reads` to leave a note when it fires. Returns `false` if it has fired already.
    pub(super) fn expect(self: &Arc<Self>, reads: &WatchSet, note: Note) -> bool {
        Recorder(reads).wake_when_fired(&Waker::from(Arc::new(Sender(Arc::downgrade(self), note))))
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

impl Wake for Sender {
    fn wake(self: Arc<Self>) {
        let Some(inbox) = self.0.upgrade() else { return };
        let mut contents = inbox.0.lock();
        contents.0.push(self.1.clone());
        let arrived = contents.1.take();
        drop(contents);
        arrived.inspect(Signal::fire);
    }
}
