//! The `watchpost` binary, run for real on loopback.

mod access;
mod blocking;
mod requests;
mod startup;
mod support;
