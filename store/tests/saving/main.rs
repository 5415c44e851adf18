//! Saving a store, and loading one.

mod declaring;
mod files;
mod refusals;
mod revisions;
mod round_trip;
mod rows;
mod support;
