//! Evaluations that are not small take turns, on threads other than those that serve requests.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::Poll;

use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::http::outflow::half_the_cores;

/// Work is tried at each size in turn until it fits, so nobody has to know its size beforehand.
/// Each size has its own turns, and so passes the larger ones.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Size {
    /// It runs at once, on the request's own thread, and takes well under a millisecond.
    Small,
    Medium,
    Large,
}

impl Size {
    pub const ALL: [Self; 3] = [Self::Small, Self::Medium, Self::Large];

    /// The most rows that it may go through, and bytes that it may encode.
    pub fn limits(self) -> Option<(u16, usize)> {
        match self {
            Self::Small => Some((500, 256 << 10)),
            Self::Medium => Some((8000, 4 << 20)),
            Self::Large => None,
        }
    }

    pub fn next(self) -> Self {
        if self == Self::Small { Self::Medium } else { Self::Large }
    }

    /// Does `work` when its turn comes. A request that is dropped before then costs nothing.
    pub async fn run<T>(self, work: impl FnOnce() -> T) -> T {
        self.drive(pin!(async { work() })).await
    }

    /// For a future that works inside its polls. It holds no turn while it waits.
    pub async fn drive<F: Future>(self, mut future: Pin<&mut F>) -> F::Output {
        let Some(turns) = self.turns() else { return future.await };
        loop {
            let mut turn = Some(turns.acquire().await);
            let polled = poll_fn(|context| match turn.take() {
                Some(_turn) => block_in_place(|| future.as_mut().poll(context)).map(Some),
                // It has been woken, and needs another turn.
                None => Poll::Ready(None),
            });
            if let Some(output) = polled.await {
                return output;
            }
        }
    }

    fn turns(self) -> Option<&'static Semaphore> {
        static MEDIUM: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(half_the_cores()));
        static LARGE: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(half_the_cores()));
        match self {
            Self::Small => None,
            Self::Medium => Some(&MEDIUM),
            Self::Large => Some(&LARGE),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn smaller_work_passes_large_work_that_has_every_turn() {
        let (started, mut running) = tokio::sync::mpsc::unbounded_channel();
        let holds = Vec::from_iter((0..half_the_cores()).map(|_| {
            let ((hold, released), started) = (mpsc::channel::<()>(), started.clone());
            tokio::spawn(Size::Large.run(move || (started.send(()), released.recv())));
            hold
        }));
        for _ in &holds {
            running.recv().await;
        }
        let mut queued = pin!(Size::Large.run(|| ()));
        assert!(queued.as_mut().now_or_never().is_none());
        for size in [Size::Small, Size::Medium] {
            tokio::spawn(size.run(|| ())).await.unwrap();
        }
        drop(holds);
        queued.await;
    }
}
