//! The store's promises, one small scenario each.

mod bulk;
mod feeds;
mod indexes;
mod lifetimes;
mod live;
mod misuse;
mod replace;
mod support;
#[path = "../../../watch/tests/support/task.rs"]
mod task;
mod transactions;
mod wakers;
mod watches;
