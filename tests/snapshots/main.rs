//! Saved snapshots, through the public API.

mod files;
mod fixture;
mod full_fixture;
mod refusals;
mod round_trip;
mod shared_tags;
mod support;

#[path = "../common/saving.rs"]
mod saving;
