//! Plays a run on the model, a catalog and its replica, and compares them after every step.

use watchpost::{
    Applied, ApplyError, Catalog, Command, Fired, Indexed, Node, Registration, Service,
    ServiceKind, TxnOp, WatchSet,
};
use watchpost_fuzz::Reached;

use crate::answers::Visible;
use crate::kept::Kept;
use crate::model::{Draft, Records, Refusal};
use crate::query::{self, Lens, Query, Row};
use crate::steps::{Action, Guess, Run, Step};

struct Machine<'a> {
    lenses: &'a [Lens],
    reached: &'a Reached,
    records: Records,
    last_index: u64,
    last_command: Command,
    catalog: Catalog,
    /// Gets each command through JSON, and halfway is restored from its own saved bytes.
    replica: Catalog,
}

/// A query's result, and the set that recorded its reads.
struct Reading<'a> {
    lens: &'a Lens,
    query: Query,
    found: Indexed<Vec<Row>>,
    watch: WatchSet,
}

pub fn play(run: &Run, reached: &Reached) {
    let mut machine = Machine {
        lenses: &run.lenses,
        reached,
        records: Records::default(),
        last_index: 1,
        last_command: Command::Txn(Vec::new()),
        catalog: Catalog::new(),
        replica: Catalog::new(),
    };
    let mut before = machine.read_everything();
    // The first follow every command. The others follow several at once, and go back in between.
    let [mut eager, mut lazy] = [(); 2].map(|()| Vec::from_iter(run.lenses.iter().map(Kept::new)));
    let mut older = machine.catalog.read();
    for (number, step) in run.steps.iter().enumerate() {
        if number == run.steps.len() / 2 {
            machine.restore_replica();
        }
        let waiters = before.iter().filter(|_| step.armed).map(|it| it.watch.selectable());
        let waiters = Vec::from_iter(waiters);
        let wrote = machine.apply(step);
        let after = machine.read_everything();
        before.iter().zip(&after).for_each(|(before, after)| machine.compare(before, after, wrote));
        drop(waiters);
        before = after;

        let now = machine.catalog.read();
        eager.iter_mut().for_each(|kept| kept.check(&now, reached));
        if number % 7 == 6 {
            for kept in &mut lazy {
                [&now, &older, &now]
                    .into_iter()
                    .for_each(|snapshot| kept.rewind(snapshot, reached));
            }
            older = now;
        }
    }
    machine.catalog.restore(&through_bytes(&machine.replica).read());
    lazy.iter_mut().for_each(|kept| kept.check(&machine.catalog.read(), reached));
    for (Reading { lens, query, watch, found }, after) in
        before.into_iter().zip(machine.read_everything())
    {
        assert_eq!(after.found, found, "the restored {query:?} in {lens:?}");
        assert_eq!(watch.fired(), Some(Fired::Abandoned), "{query:?} in {lens:?}");
    }
}

fn through_bytes(catalog: &Catalog) -> Catalog {
    let mut bytes = Vec::new();
    catalog.read().write_to(&mut bytes).expect("a vector takes any bytes");
    Catalog::read_from(&bytes[..]).expect("what was saved can be read")
}

impl<'a> Machine<'a> {
    /// Into a catalog with rows and counters of its own, none of which may survive.
    fn restore_replica(&mut self) {
        let restored = Catalog::new();
        let old =
            Registration::new(Node::new("birch", "10.9.9.9")).with_service(Service::new("db"));
        restored.apply_at(100_000, old).expect("the registration is valid");
        restored.restore(&through_bytes(&self.replica).read());
        self.replica = restored;
    }

    /// Returns whether the command wrote anything.
    fn apply(&mut self, step: &Step) -> bool {
        let index = self.last_index + 1 + step.gap;
        let command = match &step.action {
            Action::Apply(command) => command.clone(),
            Action::Transact(operations) => self.with_expected_indexes(operations, index),
            Action::Repeat => self.last_command.clone(),
        };
        self.last_command = command.clone();

        let outcome = match step.gap {
            0 => self.catalog.apply(command.clone()),
            _ => self.catalog.apply_at(index, command.clone()),
        };
        let json = serde_json::to_string(&command).expect("commands can be written");
        let sent: Command = serde_json::from_str(&json).expect("commands can be read");
        assert_eq!(self.replica.apply_at(index, sent), outcome, "the replica, given {json}");

        let mut draft = Draft::new(&self.records, index);
        match draft.apply(command) {
            Err(refusal) => {
                assert_eq!(outcome.map_err(classify), Err((draft.position, refusal)), "{json}");
                self.reached.note(&format!("{refusal:?}"));
                self.reached.note_if("writes rolled back", draft.wrote);
                false
            }
            Ok(expected) => {
                self.last_index = if draft.wrote { index } else { self.last_index };
                let outcome = outcome
                    .map(|Applied { index, changed, results, .. }| (index, changed, results));
                assert_eq!(outcome, Ok((self.last_index, draft.wrote, expected)), "{json}");
                draft.situations.iter().for_each(|it| self.reached.note(it));
                self.reached.note_if("no change", !draft.wrote);
                self.records = draft.records;
                draft.wrote
            }
        }
    }

    fn with_expected_indexes(&self, operations: &[(TxnOp, Guess)], index: u64) -> Command {
        let mut rehearsal = Draft::new(&self.records, index);
        let filled = operations.iter().cloned().map(|(mut operation, guess)| {
            let expected = match guess {
                Guess::Right => rehearsal.records.modify_index(&operation),
                Guess::TooHigh => rehearsal.records.modify_index(&operation) + 1,
                Guess::Zero => 0,
            };
            match &mut operation {
                TxnOp::Node { node, .. } => node.modify_index = expected,
                TxnOp::Service { service, .. } => service.modify_index = expected,
                TxnOp::Check { check, .. } => check.modify_index = expected,
                _ => {}
            }
            // After a failure the later indexes do not matter.
            _ = rehearsal.operate(operation.clone());
            operation
        });
        Command::Txn(filled.collect())
    }

    fn read_everything(&self) -> Vec<Reading<'a>> {
        let (snapshot, replica) = (self.catalog.read(), self.replica.read());
        assert_eq!([snapshot.last_index(), replica.last_index()], [self.last_index; 2]);
        let mut readings = Vec::new();
        for lens in self.lenses {
            let (selection, visible) = (lens.selection(), Visible::new(&self.records, lens));
            for query in query::all() {
                let watch = WatchSet::new();
                let found =
                    query.ask(snapshot.watching(&watch).in_scope(&lens.scope).only(&selection));
                assert_eq!(found.value, visible.answer(query), "{query:?} in {lens:?}");
                assert!((1..=self.last_index).contains(&found.index), "{query:?} in {lens:?}");
                let copy = query.ask(replica.view().in_scope(&lens.scope).only(&selection));
                assert_eq!(copy, found, "the replica's {query:?} in {lens:?}");
                readings.push(Reading { lens, query, found, watch });
            }
            if !lens.is_wild() {
                let view = snapshot.view().in_scope(&lens.scope);
                let typical = view.services_where(|it| it.service.kind == ServiceKind::Typical);
                let mut names = Vec::from_iter(typical.value.into_keys());
                names.sort_by_key(|name| name.to_lowercase());
                assert_eq!(view.typical_service_names().value, names, "in {lens:?}");
            }
        }
        readings
    }

    fn compare(&self, before: &Reading<'_>, after: &Reading<'_>, wrote: bool) {
        let Reading { lens, query, found: old, watch } = before;
        let (new, woke) = (&after.found, watch.fired().is_some());
        let ensure = |holds: bool, fault: &str| {
            let (from, to, command) = (old.index, new.index, &self.last_command);
            assert!(
                holds,
                "{query:?} {fault} (index {from} to {to}) in {lens:?} after {command:?}"
            );
        };
        ensure(new.index >= old.index, "went back");
        if new.value != old.value {
            ensure(woke, "changed without waking");
            // Merely higher would not do: the larger of two queries' indexes must rise too.
            ensure(new.index == self.last_index, "changed without taking the command's index");
            self.reached.note(&query.kind());
            self.reached.note_if("wildcard result changed", lens.is_wild());
            self.reached.note_if("selected result changed", lens.selects());
            self.reached.note_if("result emptied", new.value.is_empty());
            self.reached.note_if("found by ID prefix", matches!(query, Query::NodeServices("AB1")));
        } else if !wrote {
            ensure(!woke && new.index == old.index, "moved though nothing was written");
        } else if !lens.is_wild() && !lens.selects() && query.shows_all_it_reads() {
            ensure(!woke, "woke needlessly");
            let has_own_index = !new.value.is_empty()
                && matches!(
                    query,
                    Query::Health(_) | Query::ConnectHealth(_) | Query::HealthOfKind(_)
                );
            ensure(!has_own_index || new.index == old.index, "took another service's index");
        }
    }
}

fn classify(error: ApplyError) -> (Option<usize>, Refusal) {
    let refusal = match error {
        ApplyError::Operation { position, cause, .. } => {
            return (Some(position), classify(*cause).1);
        }
        ApplyError::Invalid(_) | ApplyError::MissingPeer => Refusal::Invalid,
        ApplyError::MissingNode(_) => Refusal::MissingNode,
        ApplyError::MissingService { .. } => Refusal::MissingService,
        ApplyError::MissingCheck { .. } => Refusal::MissingCheck,
        ApplyError::NameReserved(_) => Refusal::NameReserved,
        ApplyError::NodeIdTaken(_) => Refusal::IdTaken,
        ApplyError::Stale { .. } => Refusal::Stale,
        other => panic!("unexpected refusal: {other}"),
    };
    (None, refusal)
}
