//! How the library follows a value that its host provides.

use std::pin::Pin;

use futures_lite::future::yield_now;

use super::{Backoff, Clock, SourceError, catch_panic, catch_panic_in};

/// The future of a trait's method. It is polled on the library's own threads, where there is no
/// async runtime, and must not block them.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The successive values of something outside the catalog.
pub trait Updates<T>: Send {
    /// The first call gives the current value, and each later one waits for the next. A value may
    /// repeat.
    ///
    /// After an error the library keeps the last value, drops this, and asks for a new one after a
    /// pause.
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>>;

    /// Why the last value may be incomplete, if its source withheld some of it. A proxy that uses
    /// the value gets this as a fault.
    fn withheld(&self) -> Option<String> {
        None
    }
}

/// Reports every value and every failure for ever, opening the source again after each failure.
/// A panic is a failure.
pub(crate) async fn follow<T>(
    mut open: impl FnMut() -> Box<dyn Updates<T>>,
    clock: Clock,
    mut report: impl FnMut(Result<T, SourceError>),
) {
    let mut retry = Backoff::OF_SOURCES;
    loop {
        let reading = async {
            let mut updates = open();
            loop {
                match updates.next().await {
                    Ok(value) => report(Ok(value)),
                    Err(error) => break error,
                }
                retry.reset();
                yield_now().await;
            }
        };
        let (Ok(error) | Err(error)) = catch_panic(reading).await;
        tracing::warn!(cause = ?error.to_string(), "a source failed, and will be asked again");
        // Set first, so that whoever learns of the failure finds the timer running.
        let pause = clock.pause(retry.fail());
        _ = catch_panic_in(|| report(Err(error)));
        pause.elapsed().await;
    }
}
