//! The store's promises, one small scenario each.

mod armed;
mod backlogs;
mod bulk;
mod derived;
mod feeds;
mod forks;
mod indexes;
mod inspecting;
mod key_forms;
mod large;
mod lifetimes;
mod live;
mod misuse;
mod nested_live;
mod own_keys;
mod pacing;
mod paging;
mod queues;
mod replace;
mod streams;
mod support;
#[path = "../../../watch/tests/support/task.rs"]
mod task;
mod transactions;
mod turns;
mod wakers;
mod watches;
