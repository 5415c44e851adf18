//! Starts the cache misses of a record together. It is several allocations, which would each wait for the last.

use std::sync::Arc;

use watchpost_store::for_hosts::{prefetch_all, prefetch_line};

use crate::model::{Check, Node, Service};

/// Without its texts, which can be found only once it has arrived.
pub(in crate::catalog) fn record<R>(record: &Arc<R>) {
    // Its counts lie just before it.
    prefetch_line(Arc::as_ptr(record).wrapping_byte_sub(2 * size_of::<usize>()));
    prefetch_all::<R>(record);
}

pub(in crate::catalog) fn texts_of_node(node: &Node) {
    texts([&node.name, &node.address, &node.peer]);
}

pub(in crate::catalog) fn texts_of_instance<'c>(
    service: &Service,
    checks: impl IntoIterator<Item = &'c Arc<Check>>,
) {
    texts([&service.id, &service.name, &service.peer]);
    for it in checks {
        texts([&it.node, &it.id, &it.name, &it.service_id, &it.service_name, &it.peer]);
    }
}

fn texts<const N: usize>(texts: [&String; N]) {
    texts.into_iter().filter(|it| !it.is_empty()).for_each(|it| prefetch_line(it.as_ptr()));
}
