//! Nodes, with their instances and checks. Each node is read, planned and written on its own.

mod copy;
mod plan;
mod record;
mod wanted;
mod write;

pub(super) use self::wanted::{DUMP, Row, rows};
