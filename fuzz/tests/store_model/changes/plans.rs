//! A plan made on a fork, which holds if and only if what it read is unchanged.

use std::sync::Arc;

use watchpost_fuzz::Reached;
use watchpost_store::{Change, Snapshot, Store, WatchSet};

use super::schema::*;

/// Adds a task to a node, sized by the node's first task other than itself, or by all its tasks.
pub struct Plan {
    node: u8,
    task: u8,
    sums: bool,
    reads: Arc<WatchSet>,
    changes: Vec<Change<Row>>,
    base: Model,
}

impl Plan {
    pub fn new(snapshot: &Snapshot, model: &Model, node: u8, task: u8, sums: bool) -> Self {
        let reads = Arc::new(WatchSet::new());
        let fork = snapshot.fork_watching(&reads);
        let mut txn = fork.write();
        // So the fork's spans hold other rows than the store's.
        txn.delete(&TASKS, task).expect("the table is written");
        let mut sizes = txn.view().list(&BY_NODE, node).map(|task| task.value);
        let value = if sums { sizes.by_ref().sum() } else { sizes.next().unwrap_or(0) };
        drop(sizes);
        txn.put(&TASKS, Row { id: task, link: node, value }).expect("it fits");
        Self { node, task, sums, reads, changes: txn.changes(&TASKS), base: model.clone() }
    }

    /// The rows on which the plan rests, in some version.
    fn rows_in(&self, model: &Model) -> (Option<Row>, Vec<Row>) {
        let first = self.base.tasks_on(self.node).into_iter().find(|task| task.id != self.task);
        let mut tasks = model.tasks_on(self.node);
        tasks.retain(|task| self.sums || first.is_none_or(|first| task.id <= first.id));
        (model.written[1].get(&self.task).copied(), tasks)
    }

    /// Gives the plan back if it holds after a commit.
    pub fn check(
        self,
        store: &Store,
        model: &Model,
        replaced: bool,
        reached: &Reached,
    ) -> Option<Self> {
        let mut txn = store.write();
        let holds = self.reads.fired().is_none();
        assert_eq!(holds, !replaced && self.rows_in(&self.base) == self.rows_in(model));
        reached.note(if holds { "plan held through a commit" } else { "plan refused" });
        if holds {
            let afresh = Self::new(&store.read(), model, self.node, self.task, self.sums);
            txn.apply(&TASKS, &self.changes).expect("it fits");
            assert_eq!(plain(&txn.changes(&TASKS)), plain(&afresh.changes));
        }
        holds.then_some(self)
    }
}
