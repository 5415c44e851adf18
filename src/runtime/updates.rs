//! How the library follows a value that its host provides.

use std::fmt;
use std::pin::Pin;

use futures_lite::future::yield_now;

use super::{Backoff, Clock, catch_panic};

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
        tracing::warn!(cause = ?error.0, "a source failed, and will be asked again");
        // Set first, so that whoever learns of the failure finds the timer running.
        let pause = clock.pause(retry.fail());
        _ = catch_panic(async { report(Err(error)) }).await;
        pause.elapsed().await;
    }
}
