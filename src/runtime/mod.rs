//! Time, which everything that waits takes from a [`Clock`] so that tests can set it.

mod clock;

pub use clock::{Clock, ManualClock, Timer};
