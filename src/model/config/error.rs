//! Why a config entry or an intention is refused.

use super::{ConfigKind, Weight};

/// A config entry or an intention that breaks a rule, whatever the catalog holds.
///
/// Text taken from the entry is cut short if it is long.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {kind} {name:?}: {field} {cause}")]
#[non_exhaustive]
pub struct InvalidEntry {
    /// The entry's kind; `service-intentions` for an intention.
    pub kind: ConfigKind,
    /// The entry's name, or the intention's destination.
    pub name: String,
    /// The field's path in Consul's JSON, such as `Routes[0].Match.HTTP.PathExact`.
    pub field: String,
    /// What is wrong with the field.
    pub cause: EntryFault,
}

/// What is wrong with a field of a config entry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EntryFault {
    /// It is empty.
    #[error("is required, and cannot be empty")]
    Required,
    /// It is `*`, where one name is needed.
    #[error("cannot be the wildcard \"*\"")]
    Wildcard,
    /// It is set together with the given thing.
    #[error("cannot be set together with {0}")]
    Excludes(&'static str),
    /// It lacks the given thing.
    #[error("requires {0}")]
    Needs(&'static str),
    /// It is set, and the given reason says why it may not be.
    #[error("must be omitted: {0}")]
    Forbidden(&'static str),
    /// It repeats the given value.
    #[error("is a duplicate: {0:?} occurs more than once")]
    Duplicate(String),
    /// It has a value that is not allowed.
    #[error("must be {expected}, not {found:?}")]
    #[non_exhaustive]
    Invalid {
        /// What is allowed.
        expected: &'static str,
        /// The value.
        found: String,
    },
    /// It names the given subset, which the resolver does not define.
    #[error("names the subset {0:?}, which is not in Subsets")]
    UnknownSubset(String),
    /// A splitter's weights add up to the given total, which is not 100.
    #[error("must have weights that sum to 100, not {0}")]
    WeightTotal(Weight),
    /// It is too long, too large or too deep.
    #[error("exceeds the limit of {limit} {unit}")]
    #[non_exhaustive]
    OverLimit {
        /// The most that is allowed.
        limit: usize,
        /// What is counted, such as "bytes".
        unit: &'static str,
    },
}
