//! The lock that a store's one writer holds, for threads that block and for tasks that await.
//!
//! Threads queue on a mutex. Tasks stand in a line beside it, and the first takes the mutex when it
//! is polled. A thread that gets the mutex gives way to the tasks that came before it, but only for
//! a while: the first of them may need that very thread in order to be polled.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use watchpost_internals::sync::{AtomicBool, Mutex, MutexGuard, thread_id, unlock_fair};
use watchpost_watch::{Signal, WatchSet};

use crate::inspect::WriterStats;
use crate::pace::{MOST_ATTEMPTS, yield_once};

/// How long a thread first waits for a woken task to take its turn. It doubles each time that the
/// task is passed, so that one on a slow runtime still gets its turn.
const FIRST_PATIENCE: Duration = Duration::from_millis(10);

pub(crate) struct WriterLock {
    mutex: Mutex<()>,
    /// The thread that holds it, or 0. Only that thread can find its own number here.
    holder: AtomicUsize,
    has_line: AtomicBool,
    /// No waker runs while this is held.
    line: Mutex<Line>,
    calls_by_tasks: AtomicUsize,
    times: Times,
}

#[derive(Default)]
struct Line {
    next_ticket: u64,
    tasks: BTreeMap<u64, Task>,
    /// What threads wait for: it fires when the first task leaves.
    moved: Option<Signal>,
}

struct Task {
    /// `None` from when the task is woken until it is polled.
    waker: Option<Waker>,
    patience: Duration,
    /// Threads have stopped waiting for it, until it is polled.
    is_away: bool,
}

/// In nanoseconds. Only the holder writes them, but for `waiting`.
struct Times {
    epoch: Instant,
    /// When the current hold began, counted from the epoch.
    taken_at: AtomicU64,
    turns: AtomicU64,
    waiting: AtomicUsize,
    waits: Tally,
    holds: Tally,
}

#[derive(Default)]
struct Tally {
    total: AtomicU64,
    longest: AtomicU64,
}

/// The lock, held.
pub(crate) struct Turn<'a> {
    lock: &'a WriterLock,
    guard: Option<MutexGuard<'a, ()>>,
}

impl WriterLock {
    pub(crate) fn new() -> Self {
        let (taken_at, turns, waiting, waits, holds) = Default::default();
        let times = Times { epoch: Instant::now(), taken_at, turns, waiting, waits, holds };
        let (mutex, holder, has_line, line, calls_by_tasks) = Default::default();
        Self { mutex, holder, has_line, line, calls_by_tasks, times }
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<Turn<'_>> {
        if self.has_line.load(SeqCst) && self.line.lock().first_before(u64::MAX).is_some() {
            return None;
        }
        Some(self.turn(self.mutex.try_lock()?))
    }

    #[inline]
    #[track_caller]
    pub(crate) fn lock(&self) -> Turn<'_> {
        assert!(
            self.holder.load(Relaxed) != thread_id(),
            "this thread already has a write transaction on this store; commit or drop it first"
        );
        self.try_lock().unwrap_or_else(|| self.block())
    }

    #[cold]
    fn block(&self) -> Turn<'_> {
        let ticket = self.line.lock().next_ticket;
        let wait = Wait::begin(&self.times);
        loop {
            let guard = self.mutex.lock();
            let mut line = self.line.lock();
            let Some((first, patience)) = line.first_before(ticket) else {
                wait.record();
                return self.turn(guard);
            };
            let moved = line.moved.get_or_insert_default().clone();
            drop(line);
            self.release(guard);
            let watch = WatchSet::new();
            watch.add_signal(&moved);
            if watch.wait_timeout(patience).is_none()
                && let Some(task) = self.line.lock().tasks.get_mut(&first)
                && task.waker.is_none()
            {
                (task.is_away, task.patience) = (true, patience.saturating_mul(2));
            }
        }
    }

    pub(crate) async fn lock_async(&self) -> Turn<'_> {
        // A loop of writes that never has to wait must not keep its thread for ever.
        if (self.calls_by_tasks.fetch_add(1, Relaxed) + 1).is_multiple_of(MOST_ATTEMPTS as usize) {
            yield_once().await;
        }
        if let Some(turn) = self.try_lock() {
            return turn;
        }
        InLine { lock: self, ticket: None, wait: Wait::begin(&self.times) }.await
    }

    pub(crate) fn stats(&self) -> WriterStats {
        let Times { taken_at, turns, waiting, waits, holds, .. } = &self.times;
        let duration = |nanos: &AtomicU64| Duration::from_nanos(nanos.load(Relaxed));
        let is_held = self.holder.load(Relaxed) != 0;
        WriterStats {
            transactions: turns.load(Relaxed),
            waiting: waiting.load(Relaxed),
            open_for: is_held
                .then(|| self.times.epoch.elapsed().saturating_sub(duration(taken_at))),
            waited: duration(&waits.total),
            longest_wait: duration(&waits.longest),
            held: duration(&holds.total),
            longest_hold: duration(&holds.longest),
        }
    }

    #[inline]
    fn turn<'a>(&'a self, guard: MutexGuard<'a, ()>) -> Turn<'a> {
        self.times.taken_at.store(self.times.now(), Relaxed);
        self.times.turns.store(self.times.turns.load(Relaxed) + 1, Relaxed);
        self.holder.store(thread_id(), Relaxed);
        Turn { lock: self, guard: Some(guard) }
    }

    #[inline]
    fn release(&self, guard: MutexGuard<'_, ()>) {
        // Among tasks, a thread must be handed the mutex, or a later task could get it first.
        if self.has_line.load(SeqCst) {
            unlock_fair(guard);
        } else {
            drop(guard);
        }
        // A task joins the line and then tries the mutex, so either it gets that or is seen here.
        fence(SeqCst);
        if self.has_line.load(SeqCst) {
            self.wake_first();
        }
    }

    #[cold]
    fn wake_first(&self) {
        let waker = self.line.lock().tasks.values_mut().next().and_then(|task| task.waker.take());
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Line {
    /// The first task's ticket and patience, if it came before `ticket` and is not away.
    fn first_before(&self, ticket: u64) -> Option<(u64, Duration)> {
        let (first, task) = self.tasks.first_key_value()?;
        (*first < ticket && !task.is_away).then_some((*first, task.patience))
    }
}

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        let times = &self.lock.times;
        times.holds.add(times.now().saturating_sub(times.taken_at.load(Relaxed)));
        self.lock.holder.store(0, Relaxed);
        self.guard.take().into_iter().for_each(|guard| self.lock.release(guard));
    }
}

/// A task's place in the line. Dropping it gives that up.
struct InLine<'a> {
    lock: &'a WriterLock,
    ticket: Option<u64>,
    wait: Wait<'a>,
}

impl<'a> Future for InLine<'a> {
    type Output = Turn<'a>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Turn<'a>> {
        let (lock, waker) = (self.lock, Some(context.waker().clone()));
        let mut line = lock.line.lock();
        let ticket = *self.ticket.get_or_insert(line.next_ticket);
        line.next_ticket = line.next_ticket.max(ticket + 1);
        let patience = line.tasks.get(&ticket).map_or(FIRST_PATIENCE, |task| task.patience);
        let _replaced = line.tasks.insert(ticket, Task { waker, patience, is_away: false });
        let is_first = line.tasks.keys().next() == Some(&ticket);
        lock.has_line.store(true, SeqCst);
        drop(line);
        fence(SeqCst);
        let Some(guard) = is_first.then(|| lock.mutex.try_lock()).flatten() else {
            return Poll::Pending;
        };
        self.wait.record();
        let turn = lock.turn(guard);
        self.leave();
        Poll::Ready(turn)
    }
}

impl InLine<'_> {
    /// Returns whether the task was first.
    fn leave(&mut self) -> bool {
        let Some(ticket) = self.ticket.take() else { return false };
        let mut line = self.lock.line.lock();
        let was_first = line.tasks.keys().next() == Some(&ticket);
        let (_task, moved) = (line.tasks.remove(&ticket), line.moved.take_if(|_| was_first));
        self.lock.has_line.store(!line.tasks.is_empty(), SeqCst);
        drop(line);
        moved.inspect(Signal::fire);
        was_first
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        // It may have been woken for a turn, which is now the next one's.
        if self.leave() {
            self.lock.wake_first();
        }
    }
}

/// Counts as a waiting writer until it is dropped.
struct Wait<'a> {
    times: &'a Times,
    since: u64,
}

impl<'a> Wait<'a> {
    fn begin(times: &'a Times) -> Self {
        times.waiting.fetch_add(1, Relaxed);
        Self { times, since: times.now() }
    }

    /// Only once the mutex is held.
    fn record(&self) {
        self.times.waits.add(self.times.now().saturating_sub(self.since));
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.times.waiting.fetch_sub(1, Relaxed);
    }
}

impl Times {
    #[inline]
    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }
}

impl Tally {
    #[inline]
    fn add(&self, nanos: u64) {
        self.total.store(self.total.load(Relaxed).saturating_add(nanos), Relaxed);
        self.longest.store(self.longest.load(Relaxed).max(nanos), Relaxed);
    }
}
