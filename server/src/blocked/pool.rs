//! Large evaluations take turns, on threads other than those that serve small reads.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::Poll;

use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::http::half_the_cores;

static TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(half_the_cores()));

/// Does `work` when its turn comes. A request that is dropped before then costs nothing.
pub async fn run<T>(work: impl FnOnce() -> T) -> T {
    let _turn = TURNS.acquire().await;
    block_in_place(work)
}

/// For a future that works inside its polls. It holds no turn while it waits.
pub async fn drive<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        let mut turn = Some(TURNS.acquire().await);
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
