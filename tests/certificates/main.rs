//! The built-in certificate authority, with its certificates checked as a TLS peer would.

mod leaves;
mod roots;
mod support;
