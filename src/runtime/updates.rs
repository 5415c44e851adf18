//! How the library follows a value that its host provides.

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use futures_lite::future::yield_now;

use super::{Backoff, Clock};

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
}

/// Why something outside the catalog gave no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SourceError(String);

impl SourceError {
    /// An error with this text, which is logged and so must hold no secret.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// Reports every value and every failure for ever, opening the source again after each failure.
pub(crate) async fn follow<T>(
    open: impl Fn() -> Box<dyn Updates<T>>,
    clock: Clock,
    mut report: impl FnMut(Result<T, SourceError>),
) {
    let mut retry = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
    loop {
        let mut updates = open();
        let error = loop {
            match updates.next().await {
                Ok(value) => report(Ok(value)),
                Err(error) => break error,
            }
            retry.reset();
            yield_now().await;
        };
        drop(updates);
        tracing::warn!(cause = ?error.0, "a source failed, and will be asked again");
        // Set first, so that whoever learns of the failure finds the timer running.
        let pause = clock.timer(retry.fail());
        report(Err(error));
        pause.elapsed().await;
    }
}
