//! Which release's rules a logged command is applied under.

use serde::{Deserialize, Serialize};

/// A set of rules for applying commands. In JSON it is its [number](Self::number).
///
/// Catalogs agree only if they apply each command under the same edition. So a replicated log
/// keeps one with each command, for [`Catalog::replay`](crate::Catalog::replay), and moves to a
/// later one only when all its members know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "Number")]
#[non_exhaustive]
pub enum Edition {
    /// The first release's.
    V1,
    /// Among other things, frees a namespace or partition with its last record.
    V2,
}

impl Edition {
    const ALL: &[Self] = &[Self::V1, Self::V2];

    /// The one that [`Catalog::apply`](crate::Catalog::apply) uses.
    pub const LATEST: Self = Self::ALL[Self::ALL.len() - 1];

    /// Its number, counted from 1.
    pub const fn number(self) -> u32 {
        self as u32 + 1
    }

    /// The edition with this number, if this release knows it.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|edition| edition.number() == number)
    }
}

impl From<Edition> for u32 {
    fn from(edition: Edition) -> Self {
        edition.number()
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Number(u32);

impl TryFrom<Number> for Edition {
    type Error = String;

    fn try_from(Number(number): Number) -> Result<Self, String> {
        Self::from_number(number).ok_or_else(|| format!("this release has no edition {number}"))
    }
}
