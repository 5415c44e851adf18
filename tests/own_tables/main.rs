//! A user's own tables beside the catalog's.

mod building;
mod deriving;
mod random;
mod saving;
mod support;
mod transactions;
mod watching;
