//! The few threads that drive every background job in the process.

use std::sync::LazyLock;

use async_task::Runnable;
use crossbeam_channel::Sender;
use watchpost_store::Signal;

use super::{BoxFuture, Wakes, catch_panic};

const THREADS: usize = 2;

/// A background job. Dropping it cancels the job.
pub(crate) type Job = async_task::Task<()>;

static READY: LazyLock<Sender<Runnable>> = LazyLock::new(|| {
    let (sender, ready) = crossbeam_channel::unbounded::<Runnable>();
    for ready in std::iter::repeat_n(ready, THREADS) {
        let thread = std::thread::Builder::new().name("watchpost-worker".to_owned());
        let work = move || ready.into_iter().for_each(|job| _ = job.run());
        thread.spawn(work).expect("a worker thread could not be started");
    }
    sender
});

/// A job that panics is logged and ends. One that others wait on needs
/// [`restart_on_panic`](super::restart_on_panic).
pub(crate) fn spawn(job: impl Future<Output = ()> + Send + 'static) -> Job {
    spawn_boxed(Box::pin(job))
}

/// Not generic, so that a task's code is compiled once.
fn spawn_boxed(job: BoxFuture<'static, ()>) -> Job {
    let job = async { _ = catch_panic(job).await };
    let (runnable, job) = async_task::spawn(job, |runnable| _ = READY.send(runnable));
    runnable.schedule();
    job
}

/// The signal fires when the job has ended, in whatever way.
pub(crate) fn spawn_tracked(job: impl Future<Output = ()> + Send + 'static) -> (Job, Signal) {
    let done = Signal::new();
    // A tuple drops its parts in order, so even a job that never ran is gone before the signal fires.
    let tracked = (Box::pin(job), Wakes::of(&done));
    let job = spawn(async move {
        let mut tracked = tracked;
        tracked.0.as_mut().await;
    });
    (job, done)
}
