//! About how many bytes a record adds to an answer.

use std::io;

use serde::Serialize;

use crate::catalog::limits::size_of_texts;
use crate::model::{Check, Node, Service};

/// For the keys and numbers of a node or a check.
const FIXED: usize = 200;

pub(super) fn of_node(node: &Node) -> usize {
    let pairs =
        node.meta.iter().chain(&node.tagged_addresses).flat_map(|(key, value)| [key, value]);
    let texts = [&node.name, &node.address, &node.datacenter];
    FIXED + size_of_texts(pairs.chain(texts)) + node.locality.as_deref().map_or(0, of_json)
}

/// Without its output, and without what it takes from its owner.
pub(super) fn of_check(check: &Check) -> usize {
    let texts = [&check.node, &check.id, &check.name, &check.notes, &check.check_type];
    FIXED + size_of_texts(texts) + check.definition.as_deref().map_or(0, of_json)
}

/// What each of its checks repeats.
pub(super) fn of_names_and_tags(service: &Service) -> usize {
    size_of_texts(service.tags.iter().chain([&service.id, &service.name]))
}

fn of_json(value: &impl Serialize) -> usize {
    struct Count(usize);

    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut count = Count(0);
    serde_json::to_writer(&mut count, value).expect("a record can be written");
    count.0
}
