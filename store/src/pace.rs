//! Keeps an async loop from holding on to its thread.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::clock::Clock;

/// A loop that has been busy for this long pauses.
const SLICE: Duration = Duration::from_millis(2);
const PAUSE: Duration = Duration::from_micros(100);
/// As many as tokio lets a task take from its channels at once.
pub(crate) const MOST_ATTEMPTS: u32 = 128;
const MOST_SPENT: Duration = Duration::from_millis(20);

/// Makes each turn of an async loop give way to other tasks.
///
/// A loop that reads and then awaits its set never has to wait while its reads overlap commits: the
/// set has always fired already. It would keep its thread, and stop that thread's timers.
///
/// ```
/// use watchpost_store::{Pace, Store, View, WatchSet};
///
/// async fn follow(store: &Store, mut work: impl FnMut(View<'_, '_>)) {
///     let mut pace = Pace::new();
///     loop {
///         let watch = WatchSet::new();
///         work(store.read().watching(&watch));
///         pace.wait(watch.changed()).await;
///     }
/// }
/// ```
#[derive(Debug, Default)]
pub struct Pace {
    /// When the loop first went on without having had to wait.
    busy_since: Option<Instant>,
}

impl Pace {
    /// For one loop.
    pub fn new() -> Self {
        Self::default()
    }

    /// Awaits `future`, and gives way afterwards if that was ready at once. Its output is lost if
    /// this is dropped then.
    pub async fn wait<F: Future>(&mut self, future: F) -> F::Output {
        let (mut future, mut polls) = (pin!(future), 0);
        let output = poll_fn(|context| {
            polls += 1;
            future.as_mut().poll(context)
        })
        .await;
        if polls > 1 {
            self.busy_since = None;
        } else {
            self.give_way().await;
        }
        output
    }

    async fn give_way(&mut self) {
        if self.busy_since.get_or_insert_with(Instant::now).elapsed() < SLICE || cfg!(shuttle) {
            return yield_once().await;
        }
        // An executor may poll a task that only yields dozens of times before it looks at its
        // timers and sockets. It does that at once when it has nothing to run.
        self.busy_since = None;
        let pause = Clock::system().timer(PAUSE);
        pause.elapsed().await;
    }
}

/// How long a receiver may keep having results ready, before the loop around it must give way.
#[derive(Default)]
pub(crate) struct Budget {
    pace: Pace,
    attempts: u32,
    spent: Duration,
}

impl Budget {
    pub(crate) fn spend<T>(&mut self, attempt: impl FnOnce() -> T) -> T {
        let (start, outcome) = (Instant::now(), attempt());
        (self.attempts, self.spent) = (self.attempts + 1, self.spent + start.elapsed());
        outcome
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.attempts >= MOST_ATTEMPTS || self.spent >= MOST_SPENT && !cfg!(shuttle)
    }

    pub(crate) async fn give_way_if_spent(&mut self) {
        if self.is_spent() {
            (self.attempts, self.spent) = Default::default();
            self.pace.give_way().await;
        }
    }

    pub(crate) async fn wait(&mut self, future: impl Future<Output = ()>) {
        (self.attempts, self.spent) = Default::default();
        self.pace.wait(future).await;
    }
}

pub(crate) async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
