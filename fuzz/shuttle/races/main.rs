//! Runs the real store and watch sets under many thread schedules. A lost wake-up shows as a deadlock.

mod arming;
mod changes;
mod ending;
mod followers;
mod late_check;
mod support;
mod turns;
