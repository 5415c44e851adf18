//! The waiting loops that feeds and live queries share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use watchpost_watch::{Signal, WatchSet};

/// The outcome of one try.
pub(crate) enum Attempt<T> {
    Ready(T),
    /// Try again when this set has fired.
    After(Arc<WatchSet>),
}

impl<T> Attempt<T> {
    pub(crate) fn after(signal: &Signal) -> Self {
        let watch = WatchSet::new();
        watch.add_signal(signal);
        Self::After(Arc::new(watch))
    }
}

pub(crate) fn block<T, E>(mut attempt: impl FnMut() -> Result<Attempt<T>, E>) -> Result<T, E> {
    loop {
        match attempt()? {
            Attempt::Ready(value) => return Ok(value),
            Attempt::After(watch) => watch.wait(),
        };
    }
}

pub(crate) fn block_for<T, E>(
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<Attempt<T>, E>,
) -> Result<Option<T>, E> {
    let start = Instant::now();
    loop {
        let watch = match attempt()? {
            Attempt::Ready(value) => return Ok(Some(value)),
            Attempt::After(watch) => watch,
        };
        let left = timeout.saturating_sub(start.elapsed());
        if left.is_zero() || watch.wait_timeout(left).is_none() {
            return Ok(None);
        }
    }
}

pub(crate) async fn wait<T, E>(mut attempt: impl FnMut() -> Result<Attempt<T>, E>) -> Result<T, E> {
    loop {
        let watch = match attempt()? {
            Attempt::Ready(value) => return Ok(value),
            Attempt::After(watch) => watch,
        };
        watch.changed().await;
    }
}
