//! A work queue on the tasks, each of whose jobs reads its task's node.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use watchpost_fuzz::Reached;
use watchpost_store::{Job, ManualClock, Store, WorkQueue};

use super::schema::*;

/// The longest backoff, and a third of the time to a refresh.
const TICK: Duration = Duration::from_secs(40);

pub struct Workers {
    queue: WorkQueue<Row>,
    time: ManualClock,
    /// The tasks as the queue last looked at them, and the last form of those that it saw deleted.
    seen: Rows,
    deleted: Rows,
    queued: BTreeSet<u8>,
    held: Vec<Held>,
    resting: BTreeMap<u8, Resting>,
    failing: BTreeSet<u8>,
    /// Since the queue last looked.
    is_replaced: bool,
    /// Deleted by a replace, in a table that is not ready yet.
    withheld: BTreeSet<u8>,
}

struct Held {
    job: Job<Row>,
    node: Option<Row>,
    is_node_written: bool,
    is_queued_again: bool,
}

struct Resting {
    ticks: u32,
    node: Option<u8>,
}

impl Workers {
    pub fn new(store: &Store, model: &Model) -> Self {
        let (time, queue) = (ManualClock::new(), store.work_queue(&TASKS));
        let queue =
            queue.with_clock(time.clock()).with_backoff(TICK / 4, TICK).with_refresh(3 * TICK);
        let (seen, (deleted, held, resting, failing, is_replaced, withheld)) =
            (model.written[1].clone(), Default::default());
        Self {
            queue,
            time,
            queued: seen.keys().copied().collect(),
            seen,
            deleted,
            held,
            resting,
            failing,
            is_replaced,
            withheld,
        }
    }

    pub fn committed(&mut self, before: &Model, after: &Model, replaced: bool, reached: &Reached) {
        self.is_replaced |= replaced;
        let is_written =
            |node: u8| replaced || before.written[0].get(&node) != after.written[0].get(&node);
        self.held.iter_mut().for_each(|it| it.is_node_written |= is_written(it.job.row().link));
        let woken = self.resting.iter().filter(|(_, it)| it.node.is_some_and(is_written));
        for id in Vec::from_iter(woken.map(|(id, _)| *id)) {
            reached.note("queued by a read");
            self.queue(id);
        }
    }

    pub fn take(&mut self, model: &Model, reached: &Reached) {
        self.look(model);
        reached.note_if("delete withheld", !self.withheld.is_empty());
        let Some(job) = self.queue.recv_timeout(Duration::ZERO).expect("the store is open") else {
            return assert_eq!(self.queued, BTreeSet::new());
        };
        let Row { id, link, .. } = *job.row();
        assert!(self.queued.remove(&id), "a needless job for {id}");
        assert_eq!(job.is_deleted(), !self.seen.contains_key(&id));
        assert_eq!(Some(job.row()), self.seen.get(&id).or(self.deleted.get(&id)));
        reached.note_if("job for a deleted row", job.is_deleted());
        let node = job.view().get(&NODES, link).copied();
        assert_eq!(node.as_ref(), model.written[0].get(&link));
        self.held.push(Held { job, node, is_node_written: false, is_queued_again: false });
    }

    pub fn end(&mut self, nth: usize, fails: bool, model: &Model, reached: &Reached) {
        let Some(nth) = nth.checked_rem(self.held.len()) else { return };
        let Held { job, node, is_node_written, is_queued_again } = self.held.remove(nth);
        let (Row { id, link, .. }, is_deleted) = (*job.row(), job.is_deleted());
        // A set may or may not fire for a row that came and went before it was armed.
        let is_unsure = is_node_written && node.is_none() && !model.written[0].contains_key(&link);
        if is_unsure {
            return self.held.push(Held { job, node, is_node_written, is_queued_again });
        }
        if fails {
            drop(job);
            self.failing.insert(id);
            self.resting.insert(id, Resting { ticks: 1, node: (!is_node_written).then_some(link) });
        } else {
            job.done();
            self.failing.remove(&id);
            self.resting
                .extend((!is_deleted).then_some((id, Resting { ticks: 3, node: Some(link) })));
        }
        if is_queued_again || is_node_written && !fails && !is_deleted {
            reached.note("queued while held");
            self.queue(id);
        }
    }

    pub fn tick(&mut self, model: &Model, reached: &Reached) {
        self.time.advance(TICK);
        self.resting.values_mut().for_each(|it| it.ticks -= 1);
        let due = self.resting.iter().filter(|(_, it)| it.ticks == 0);
        for id in Vec::from_iter(due.map(|(id, _)| *id)) {
            reached.note(if self.failing.contains(&id) { "retried" } else { "refreshed" });
            self.queue(id);
        }
        self.look(model);
    }

    fn look(&mut self, model: &Model) {
        let is_ready = model.readiness()[1];
        let withholds = std::mem::take(&mut self.is_replaced) && !is_ready;
        for (before, after) in diff(&self.seen, &model.written[1]) {
            let row = after.or(before).expect("a change has a side");
            self.deleted.insert(row.id, row);
            if withholds && after.is_none() {
                self.withheld.insert(row.id);
                self.queued.remove(&row.id);
            } else {
                self.withheld.remove(&row.id);
                self.queue(row.id);
            }
        }
        if is_ready {
            std::mem::take(&mut self.withheld).into_iter().for_each(|id| self.queue(id));
        }
        self.seen.clone_from(&model.written[1]);
        let status = self.queue.status();
        let expected =
            (self.queued.len(), self.held.len(), self.failing.len(), model.readiness()[1]);
        assert_eq!((status.pending, status.running, status.failing, status.is_ready), expected);
        let pause = self.queue.pause_to_prune_timeout(Duration::ZERO).expect("the store is open");
        assert_eq!(pause.is_some(), status.is_ready && self.held.is_empty());
    }

    fn queue(&mut self, id: u8) {
        self.resting.remove(&id);
        if self.withheld.contains(&id) {
            return;
        }
        match self.held.iter_mut().find(|it| it.job.row().id == id) {
            Some(held) => held.is_queued_again = true,
            None => _ = self.queued.insert(id),
        }
    }
}
