//! Why a set fired.

use std::fmt;

use crate::registry::IndexName;
use crate::signal::Signal;

/// Why a [`WatchSet`](crate::WatchSet) fired. If there are several reasons, this is the first
/// that the set learned of.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fired {
    /// The rows behind this read have changed.
    Changed(ChangedRead),
    /// A store that the set read was dropped, or its whole state was replaced.
    Abandoned,
    /// This signal fired.
    Signal(Signal),
}

/// A read whose rows have changed. It holds no key, so it is safe to log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedRead {
    pub(crate) name: IndexName,
    pub(crate) position: usize,
}

impl ChangedRead {
    /// The name of the table that was read.
    pub fn table(&self) -> &'static str {
        self.name.table
    }

    /// The name of the index that was read, or `None` for the table's primary key.
    pub fn index(&self) -> Option<&'static str> {
        self.name.index
    }

    /// Which read this was: the set's [`len`](crate::WatchSet::len) just before it was recorded.
    pub fn position(&self) -> usize {
        self.position
    }
}

impl fmt::Display for ChangedRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (read {})", self.name, self.position)
    }
}

impl fmt::Display for Fired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Changed(read) => write!(f, "{read} changed"),
            Self::Abandoned => f.write_str("the store was replaced or dropped"),
            Self::Signal(_) => f.write_str("a signal fired"),
        }
    }
}
