//! Deadlines as signals, so that blocking and async code wait on them alike and need no runtime.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex, MutexGuard};
use watchpost_watch::{Signal, WatchSet};

/// A source of timers: the system's by default, or a [`ManualClock`]'s in tests.
///
/// All system timers share one thread, which starts with the first of them.
#[derive(Clone)]
pub struct Clock(Arc<Schedule>);

/// A clock that moves only when it is told to.
///
/// ```
/// use std::time::Duration;
/// use watchpost_store::ManualClock;
///
/// let time = ManualClock::new();
/// let timer = time.clock().timer(Duration::from_secs(60));
/// time.advance(Duration::from_secs(59));
/// assert!(!timer.signal().is_fired());
/// time.advance(Duration::from_secs(1));
/// assert!(timer.signal().is_fired());
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Clock);

/// Fires a signal at a deadline, unless it is dropped first.
#[derive(Debug)]
#[must_use = "dropping it cancels the timer"]
pub struct Timer {
    clock: Clock,
    key: TimerKey,
    signal: Signal,
}

/// The deadline, as time since the clock began, and a number that tells equal deadlines apart.
type TimerKey = (Duration, u64);

struct Schedule {
    timers: Mutex<Timers>,
    earlier_deadline: Condvar,
}

struct Timers {
    time: Time,
    pending: BTreeMap<TimerKey, Signal>,
    issued: u64,
}

enum Time {
    RunningSince(Instant),
    /// With what the wall clock shows.
    StandingAt(Duration, SystemTime),
}

static SYSTEM: LazyLock<Clock> = LazyLock::new(|| Clock::new(Time::RunningSince(Instant::now())));

impl Clock {
    /// The clock that follows real time.
    pub fn system() -> Self {
        SYSTEM.clone()
    }

    /// What the wall clock shows, which may step back.
    pub fn now(&self) -> SystemTime {
        self.0.timers.lock().wall()
    }

    /// A timer that fires once `after` has passed.
    pub fn timer(&self, after: Duration) -> Timer {
        self.timer_from(|now| now.saturating_add(after))
    }

    /// A timer for trying again. In real time it is up to a quarter short, at random, so that those
    /// who failed together do not return together. A [`ManualClock`]'s is exact, as tests must repeat.
    pub fn pause(&self, longest: Duration) -> Timer {
        let is_real = matches!(self.0.timers.lock().time, Time::RunningSince(_));
        self.timer(if is_real { longest.mul_f64(1.0 - fastrand::f64() / 4.0) } else { longest })
    }

    /// The time since the clock began, which never steps back.
    pub fn uptime(&self) -> Duration {
        self.0.timers.lock().now()
    }

    /// A timer that fires at an [uptime](Self::uptime).
    pub fn timer_at(&self, uptime: Duration) -> Timer {
        self.timer_from(|_| uptime)
    }

    fn timer_from(&self, deadline: impl FnOnce(Duration) -> Duration) -> Timer {
        let signal = Signal::new();
        let mut timers = self.0.timers.lock();
        timers.issued += 1;
        let now = timers.now();
        let key = (deadline(now), timers.issued);
        if key.0 <= now {
            drop(timers);
            signal.fire();
        } else {
            timers.pending.insert(key, signal.clone());
            if matches!(timers.time, Time::RunningSince(_)) && timers.next_deadline() == Some(key.0)
            {
                start_system_thread();
                self.0.earlier_deadline.notify_one();
            }
        }
        Timer { clock: self.clone(), key, signal }
    }

    fn new(time: Time) -> Self {
        let timers = Mutex::new(Timers { time, pending: BTreeMap::new(), issued: 0 });
        Self(Arc::new(Schedule { timers, earlier_deadline: Condvar::new() }))
    }
}

fn start_system_thread() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let thread = std::thread::Builder::new().name("watchpost-clock".to_owned());
        thread.spawn(keep_system_time).expect("the clock's thread could not be started");
    });
}

fn keep_system_time() {
    let Schedule { timers, earlier_deadline } = &*SYSTEM.0;
    let mut timers = timers.lock();
    loop {
        fire_due(&mut timers);
        match timers.until_next() {
            Some(left) => _ = earlier_deadline.wait_for(&mut timers, left),
            None => earlier_deadline.wait(&mut timers),
        }
    }
}

fn fire_due(timers: &mut MutexGuard<'_, Timers>) {
    while timers.next_deadline().is_some_and(|deadline| deadline <= timers.now())
        && let Some((_, signal)) = timers.pending.pop_first()
    {
        // Wakers are users' code: they run unlocked, and a panic in one must not stop all timers.
        let fire = std::panic::AssertUnwindSafe(|| signal.fire());
        _ = MutexGuard::unlocked(timers, || std::panic::catch_unwind(fire));
    }
}

impl Timers {
    fn now(&self) -> Duration {
        match self.time {
            Time::RunningSince(start) => start.elapsed(),
            Time::StandingAt(now, _) => now,
        }
    }

    fn wall(&self) -> SystemTime {
        match self.time {
            Time::RunningSince(_) => SystemTime::now(),
            Time::StandingAt(_, wall) => wall,
        }
    }

    fn until_next(&self) -> Option<Duration> {
        self.next_deadline().map(|deadline| deadline.saturating_sub(self.now()))
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.pending.first_key_value().map(|((deadline, _), _)| *deadline)
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::system()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clock").field("timers", &self.0.timers.lock().pending.len()).finish()
    }
}

impl ManualClock {
    /// A clock that stands still, at the Unix epoch.
    pub fn new() -> Self {
        Self(Clock::new(Time::StandingAt(Duration::ZERO, SystemTime::UNIX_EPOCH)))
    }

    /// The clock to hand to the code under test.
    pub fn clock(&self) -> Clock {
        self.0.clone()
    }

    /// Moves time on, and fires the timers that fall due, earliest first.
    pub fn advance(&self, by: Duration) {
        let mut timers = self.0.0.timers.lock();
        let wall = timers.wall().checked_add(by).unwrap_or(timers.wall());
        timers.time = Time::StandingAt(timers.now().saturating_add(by), wall);
        fire_due(&mut timers);
    }

    /// Sets the wall clock, forwards or back. Timers take no notice, as with real ones.
    pub fn set_now(&self, now: SystemTime) {
        let mut timers = self.0.0.timers.lock();
        timers.time = Time::StandingAt(timers.now(), now);
    }

    /// How long it is until the next timer fires, if any is pending.
    pub fn until_next_timer(&self) -> Option<Duration> {
        self.0.0.timers.lock().until_next()
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Timer {
    /// The signal, to add to a [`WatchSet`].
    pub fn signal(&self) -> &Signal {
        &self.signal
    }

    /// Resolves at the deadline.
    pub async fn elapsed(&self) {
        let watch = WatchSet::new();
        watch.add_signal(&self.signal);
        watch.changed().await;
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.clock.0.timers.lock().pending.remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_pauses_are_spread_over_their_last_quarter() {
        let (clock, hour) = (Clock::system(), Duration::from_secs(3600));
        let minutes = (0..1000).map(|_| (clock.pause(hour).key.0 - clock.uptime()).as_secs() / 60);
        let minutes = std::collections::BTreeSet::from_iter(minutes);
        assert!(
            minutes.len() >= 15 && minutes.iter().all(|it| (44..60).contains(it)),
            "{minutes:?}"
        );
    }
}
