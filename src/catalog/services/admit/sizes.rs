//! About how many bytes a record adds to an answer.

use crate::catalog::limits::size_of_texts;
use crate::model::{Check, Node, Service, json_size};

/// For the keys and numbers of a node or a check.
const FIXED: usize = 200;

pub(super) fn of_node(node: &Node) -> usize {
    let pairs =
        node.meta.iter().chain(&node.tagged_addresses).flat_map(|(key, value)| [key, value]);
    let texts = [&node.name, &node.address, &node.datacenter];
    FIXED + size_of_texts(pairs.chain(texts)) + node.locality.as_deref().map_or(0, json_size)
}

/// Without its output, and without what it takes from its owner.
pub(super) fn of_check(check: &Check) -> usize {
    let texts = [&check.node, &check.id, &check.name, &check.notes, &check.check_type];
    FIXED + size_of_texts(texts) + check.definition.as_deref().map_or(0, json_size)
}

/// What each of its checks repeats.
pub(super) fn of_names_and_tags(service: &Service) -> usize {
    size_of_texts(service.tags.iter().chain([&service.id, &service.name]))
}
