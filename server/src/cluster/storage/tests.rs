//! The storage, against openraft's own suite and damaged folders.
