//! Joins the library's signals and blocking calls to tokio's tasks.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::{JoinError, block_in_place};
use tokio_util::task::AbortOnDropHandle;
use watchpost::store::Pace;
use watchpost::{Catalog, CatalogView, Signal, WatchSet};

/// From half of `pause` to one and a half times it, so that those who failed together do not all
/// try again together.
pub fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64())
}

pub async fn until_fired(signal: &Signal) {
    let watch = WatchSet::new();
    watch.add_signal(signal);
    watch.changed().await;
}

/// Asks again whenever something that `holds` has read changes.
pub async fn until_true(catalog: &Catalog, holds: impl Fn(CatalogView<'_, '_>) -> bool) {
    let mut pace = Pace::new();
    loop {
        let watch = WatchSet::new();
        if holds(catalog.read().watching(&watch)) {
            return;
        }
        pace.wait(watch.changed()).await;
    }
}

/// For a future that writes to the catalog. A large import, or waiting for the writer's lock, must
/// not stall the threads that serve reads.
pub async fn may_block<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|context| block_in_place(|| future.as_mut().poll(context))).await
}

/// For a future that the library polls on its own threads, where there is no reactor. Dropping it
/// ends the work.
pub async fn run_on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, JoinError> {
    AbortOnDropHandle::new(runtime.spawn(work)).await
}
