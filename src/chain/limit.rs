//! The bounds on a chain. A few nested splitters could otherwise flatten to billions of legs.

use std::fmt;

/// A bound on the size of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChainLimit {
    /// 64 redirects in a row.
    Redirects,
    /// 64 levels of splitters.
    Nesting,
    /// 10,000 legs, summed over every splitter, nested ones too, once each is flattened.
    Legs,
    /// 16 MiB of header modifiers, summed over the legs that flattening makes.
    HeaderBytes,
    /// 10,000 failover targets, summed over every resolver node.
    Failovers,
}

impl ChainLimit {
    /// The most that is allowed.
    pub const fn maximum(self) -> usize {
        match self {
            Self::Redirects | Self::Nesting => 64,
            Self::Legs | Self::Failovers => 10_000,
            Self::HeaderBytes => 16 << 20,
        }
    }
}

impl fmt::Display for ChainLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::Redirects => "redirects in a row",
            Self::Nesting => "levels of splitters",
            Self::Legs => "legs in its flattened splitters",
            Self::HeaderBytes => "bytes of header modifiers in its flattened splitters",
            Self::Failovers => "failover targets",
        };
        write!(f, "{} {what}", self.maximum())
    }
}
