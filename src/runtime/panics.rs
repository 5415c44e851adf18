//! What becomes of a background job that panics. Nobody joins one, so it must speak for itself.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use futures_lite::FutureExt;
use futures_lite::future::yield_now;

use super::{Backoff, Clock, SourceError};

/// An assertion may print a value of any size.
const LONGEST_MESSAGE: usize = 200;
/// A job that ran this long before it panicked is not failing in a loop.
const RECOVERED_AFTER: Duration = Duration::from_secs(60);

/// Logs a panic, and gives it as an error.
pub(crate) async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T, SourceError> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(logged)
}

/// As [`catch_panic`], for work that does not wait.
pub(crate) fn catch_panic_in<T>(work: impl FnOnce() -> T) -> Result<T, SourceError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(logged)
}

fn logged(panic: Box<dyn Any + Send>) -> SourceError {
    let cause = String::from_iter(message(&*panic).chars().take(LONGEST_MESSAGE));
    tracing::error!(?cause, "a background job panicked");
    SourceError::new(format_args!("a background job panicked: {cause}"))
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it gave no message")
}

/// Runs a job to its end. After a panic it calls `report`, and starts the job again: at once the
/// first time, and then after growing pauses.
pub(crate) async fn restart_on_panic<F: Future<Output = ()>>(
    clock: Clock,
    mut start: impl FnMut() -> F,
    mut report: impl FnMut(SourceError),
) {
    let mut pauses = None;
    loop {
        let started = clock.uptime();
        let Err(panic) = catch_panic(async { start().await }).await else { return };
        if clock.uptime() - started >= RECOVERED_AFTER {
            pauses = None;
        }
        let pause = clock.pause(pauses.as_mut().map_or(Duration::ZERO, Backoff::fail));
        pauses.get_or_insert(Backoff::OF_SOURCES);
        // Reporting wakes watchers, and it may be one of their wakers that panics.
        _ = catch_unwind(AssertUnwindSafe(|| report(panic)));
        pause.elapsed().await;
        yield_now().await;
    }
}
