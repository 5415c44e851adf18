//! The discovery chain compiler.

mod json;
mod limits;
mod random;
mod reads;
mod resolvers;
mod routers;
mod settings;
mod splitters;
mod support;
