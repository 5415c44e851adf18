//! How the library follows a value that its host provides.

use std::fmt;
use std::pin::Pin;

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
