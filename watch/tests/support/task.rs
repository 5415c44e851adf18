//! A future that a test polls by hand, so that it can count wake-ups without threads or sleeps.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};

pub struct Task<'f, T> {
    future: Pin<Box<dyn Future<Output = T> + Send + 'f>>,
    alarm: Arc<Alarm>,
}

struct Alarm {
    wakes: AtomicUsize,
    action: Box<dyn Fn() + Send + Sync>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, Ordering::SeqCst);
        (self.action)();
    }
}

impl<'f, T> Task<'f, T> {
    /// Not yet polled. Its waker runs `action`.
    pub fn new(
        future: impl Future<Output = T> + Send + 'f,
        action: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let alarm = Arc::new(Alarm { wakes: AtomicUsize::new(0), action: Box::new(action) });
        Self { future: Box::pin(future), alarm }
    }

    /// Polls once, and asserts that the future has to wait.
    #[track_caller]
    pub fn pending(mut self) -> Self {
        assert!(self.poll().is_none(), "the future was ready at once");
        self
    }

    #[track_caller]
    pub fn waiting(future: impl Future<Output = T> + Send + 'f) -> Self {
        Self::new(future, || ()).pending()
    }

    pub fn poll(&mut self) -> Option<T> {
        let waker = Waker::from(Arc::clone(&self.alarm));
        match self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }

    pub fn wakes(&self) -> usize {
        self.alarm.wakes.load(Ordering::SeqCst)
    }

    /// The output, after asserting that the waker was called once.
    #[track_caller]
    pub fn woken(mut self) -> T {
        assert_eq!(self.wakes(), 1, "wake-ups");
        self.poll().expect("a woken future is ready")
    }
}
