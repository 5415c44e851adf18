//! What `watchpost-watch` and `watchpost-store` share. Anything here may change in any release.

mod key_bytes;
pub mod prefetch;
mod span;
pub mod sync;

pub use key_bytes::KeyBytes;
pub use span::{End, Range, Span, Used, UsedEnd};
