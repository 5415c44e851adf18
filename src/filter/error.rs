//! Why a filter was refused.

/// A filter that cannot be compiled. Its message gives the place and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Failed to create boolean expression evaluator: at byte {position}: {cause}")]
pub struct FilterError {
    kind: FilterErrorKind,
    position: usize,
    cause: String,
}

/// The class of a [`FilterError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FilterErrorKind {
    /// The text does not follow the grammar.
    Syntax,
    /// The record has no such field.
    UnknownSelector,
    /// The field's type does not take the operator.
    WrongOperator,
    /// The value cannot be read as the field's type.
    InvalidValue,
    /// The value after `matches` is not a regular expression.
    InvalidRegex,
    /// The text is too long or too deeply nested, or its regexes are too many or too large.
    Limit,
}

impl FilterError {
    pub(super) fn new(kind: FilterErrorKind, position: usize, cause: impl Into<String>) -> Self {
        Self { kind, position, cause: cause.into() }
    }

    /// The class of the fault.
    pub fn kind(&self) -> FilterErrorKind {
        self.kind
    }

    /// Where the fault is, in bytes from the start of the text. Always a character boundary.
    pub fn position(&self) -> usize {
        self.position
    }
}
