//! One value that changes whenever a set of records does, so that watching it can stand in for them.

use std::ops::{Add, AddAssign, Sub};

/// A written record has a higher index than all before it. So a command changes the count or the
/// sum exactly when it changes the records.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tally {
    count: i128,
    sum_of_indexes: i128,
}

impl Tally {
    pub(super) const NONE: Self = Self { count: 0, sum_of_indexes: 0 };

    /// One record.
    pub(super) fn of(modify_index: u64) -> Self {
        Self { count: 1, sum_of_indexes: modify_index.into() }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.count += more.count;
        self.sum_of_indexes += more.sum_of_indexes;
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(mut self, more: Self) -> Self {
        self += more;
        self
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        Self {
            count: self.count - less.count,
            sum_of_indexes: self.sum_of_indexes - less.sum_of_indexes,
        }
    }
}
