//! What happens to every request before its route answers it, and to every answer after.

mod access;
mod consistency;
mod forward;

pub use self::access::{add_default_policy, refuse_foreign_pages};
pub use self::consistency::keep_reads_fresh;
pub use self::forward::forward_to_other_datacenters;
