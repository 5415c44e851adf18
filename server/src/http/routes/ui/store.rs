//! This server's store: sizes, counters and waiters. It has no row and no key, so no secret.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use watchpost::acl::Access;
use watchpost::store::Waiter;

use crate::http::answer::Answer;
use crate::http::blocked::Size;
use crate::http::params::Params;

/// Rates need a clock that never steps, and that leaves out the network's delays.
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// It cannot block: waiting would itself change what it shows.
pub async fn read(params: Params) -> Answer {
    params.require_operator(Access::Read)?;
    let catalog = &params.server.catalog;
    let (stats, writers, clock) = (catalog.stats(), catalog.writer_stats(), START.elapsed());
    let fits =
        |size: &Size| size.limits().is_some_and(|(rows, _)| stats.registered_spans <= rows.into());
    let size = Size::ALL.into_iter().find(fits).unwrap_or(Size::Large);
    let waiters = size.run(|| grouped(&catalog.waiters())).await;
    let tables = stats.tables.iter();
    let tables = tables.map(|it| json!({"Name": it.name, "Rows": it.rows, "Wakeups": it.wakeups}));
    let seconds = |time: Duration| time.as_secs_f64();
    params.json(&json!({
        "Node": params.server.own.node.name,
        "Clock": seconds(clock),
        "LastIndex": catalog.read().last_index().to_string(),
        "Commits": stats.commits,
        "Wakeups": stats.wakeups,
        "ArmedSets": stats.armed_sets,
        "BlockedRequests": params.queries.count().0,
        "Tables": Vec::from_iter(tables),
        "Waiters": waiters,
        "Writers": {
            "Transactions": writers.transactions,
            "Waiting": writers.waiting,
            "OpenFor": writers.open_for.map(seconds),
            "Waited": seconds(writers.waited),
            "LongestWait": seconds(writers.longest_wait),
            "Held": seconds(writers.held),
            "LongestHold": seconds(writers.longest_hold),
        },
    }))
}

#[derive(Default)]
struct Group {
    sets: HashSet<u64>,
    /// By table and index.
    reads: BTreeMap<(&'static str, Option<&'static str>), usize>,
}

/// One row for each name, however many sets have it.
fn grouped(waiters: &[Waiter]) -> Vec<Value> {
    let mut groups = BTreeMap::<_, Group>::new();
    for waiter in waiters {
        let group = groups.entry(waiter.name.as_deref()).or_default();
        group.sets.insert(waiter.set);
        *group.reads.entry((waiter.table, waiter.index)).or_default() += waiter.reads;
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(name, group)| (Reverse(group.sets.len()), name.is_none()));
    let rows = groups.into_iter().map(|(name, Group { sets, reads })| {
        let reads = reads.into_iter();
        let reads =
            reads.map(|((table, index), n)| json!({"Table": table, "Index": index, "Reads": n}));
        json!({"Name": name, "Sets": sets.len(), "Reads": Vec::from_iter(reads)})
    });
    rows.collect()
}
