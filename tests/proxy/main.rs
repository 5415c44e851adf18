//! Proxy configuration, through the public API.

mod delivery;
mod limiter;
mod local;
mod manager;
mod merge;
mod outside;
mod panics;
mod sharing;
mod source;
mod support;
mod timing;
mod tokens;

#[path = "../common/waiting.rs"]
mod waiting;
