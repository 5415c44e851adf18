//! Values that say nothing.

/// A rarely used part of a record. It is boxed, and one that says nothing counts as absent.
pub(crate) trait Part: Default + PartialEq {
    fn boxed(self) -> Option<Box<Self>> {
        (!is_default(&self)).then(|| Box::new(self))
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
