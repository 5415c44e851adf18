//! The table, rows and random stream that the benchmarks share with `baseline/`.

mod fixture;
mod harness;
mod keys;
mod random;
mod ranges;
mod rows;

pub use fixture::Fixture;
pub use harness::{Flags, exit_on_any_panic};
pub use keys::KeyList;
pub use random::Random;
pub use ranges::IdleRange;
pub use rows::{
    BY_NODE, BY_SERVICE, Row, SERVICES, count_and_ports, make_rows, new_store, put, service_name,
};
