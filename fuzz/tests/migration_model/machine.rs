//! Plays a run. Every commit is made on this thread, and checked before the next.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use watchpost::config::{ConfigKind, Intention, IntentionAction, IntentionCheck, ServiceDefaults};
use watchpost::federation::{FederationOptions, IntentionFormat, LinkedCatalogs};
use watchpost::runtime::ManualClock;
use watchpost::{Applied, ApplyError, Catalog, Command};

use crate::leader::{Leader, Write};
use crate::oracle::{Row, calls, deciding, deciding_ids};
use crate::steps::{Fate, Run, Step};

const NAMES: [&str; 2] = ["primary", "secondary"];
const HANG: Duration = Duration::from_secs(30);

struct Datacenter {
    catalog: Catalog,
    options: FederationOptions,
    leader: Leader,
    is_ready: bool,
    late: VecDeque<Command>,
    has_had_full_copy: bool,
}

struct Machine<'a> {
    rows: &'a [Row],
    time: ManualClock,
    datacenters: [Datacenter; 2],
    reached: BTreeSet<String>,
}

/// Returns the situations that the run came through.
pub fn play(run: &Run) -> BTreeSet<String> {
    let mut machine = Machine::new(run);
    for &(at, step) in &run.steps {
        machine.take(at, step);
    }
    for at in [0, 1] {
        machine.take(at, Step::SetReady(true));
        for written in 0.. {
            assert!(written < 50, "the {} never stops writing", NAMES[at]);
            let Some(write) = machine.next_write(at) else { break };
            machine.settle(at, write, Fate::Pass);
        }
        machine.assert_migrated(at);
    }
    for at in [0, 1] {
        while !machine.datacenters[at].late.is_empty() {
            machine.take(at, Step::DeliverLate);
        }
        machine.assert_migrated(at);
    }
    if deciding_ids(&run.rows).len() < run.rows.len() {
        machine.reached.insert("row left out".to_owned());
    }
    machine.reached
}

/// A decision tells which row made it by this meta key.
fn intention(row: &Row) -> Intention {
    let action = if row.allows { IntentionAction::Allow } else { IntentionAction::Deny };
    let mut it = Intention::new(row.source.1, row.destination.1, action);
    (it.source_namespace, it.destination_namespace) =
        (row.source.0.into(), row.destination.0.into());
    it.with_id(&row.id).with_meta("external-source", &row.id)
}

impl Datacenter {
    fn new(catalog: Catalog, options: FederationOptions, is_ready: bool) -> Self {
        let leader = Leader::elect(&catalog, options.clone(), is_ready);
        Self { catalog, options, leader, is_ready, late: VecDeque::new(), has_had_full_copy: false }
    }

    fn replace_leader(&mut self) {
        self.late.extend(self.leader.writes.try_iter().map(|write| write.command));
        self.leader = Leader::elect(&self.catalog, self.options.clone(), self.is_ready);
    }

    fn ids(&self) -> BTreeSet<String> {
        self.catalog.read().view().intentions().value.into_iter().map(|it| it.id).collect()
    }

    fn has_switched(&self) -> bool {
        let format = self.catalog.read().view().system_metadata(IntentionFormat::KEY).value;
        format.is_some_and(|it| it.value == "config-entry")
    }

    fn is_legacy(&self) -> bool {
        self.catalog.read().view().intention_format().value == IntentionFormat::Legacy
    }

    fn entry_names(&self, kind: ConfigKind) -> Vec<String> {
        let entries = self.catalog.read().view().config_entries(kind).value;
        entries.iter().map(|it| it.name().to_owned()).collect()
    }
}

impl<'a> Machine<'a> {
    fn new(run: &'a Run) -> Self {
        let time = ManualClock::new();
        let [primary, secondary] = [true, run.secondary_starts_with_rows].map(|has_rows| {
            let catalog = Catalog::with_clock(time.clock());
            if has_rows {
                let rows = Command::legacy_intentions(run.rows.iter().map(intention).collect());
                catalog.apply(rows).expect("the rows are valid");
            }
            catalog
        });
        let linked = Arc::new(LinkedCatalogs::new().with_catalog("dc1", &primary));
        let following = FederationOptions::secondary("dc1", linked);
        let datacenters = [
            Datacenter::new(primary, FederationOptions::primary(), run.starts_ready[0]),
            Datacenter::new(secondary, following, run.starts_ready[1]),
        ];
        let mut machine = Self { rows: &run.rows, time, datacenters, reached: BTreeSet::new() };
        machine.check(0);
        machine.check(1);
        machine
    }

    fn take(&mut self, at: usize, step: Step) {
        match step {
            Step::Write(fate) => {
                if let Some(write) = self.next_write(at) {
                    self.settle(at, write, fate);
                }
            }
            Step::DeliverLate => {
                if let Some(command) = self.datacenters[at].late.pop_front()
                    && self.commit(at, command).is_ok()
                {
                    self.note(at, "late write accepted");
                }
            }
            Step::SetReady(is_ready) => {
                self.datacenters[at].is_ready = is_ready;
                self.datacenters[at].leader.set_ready(is_ready);
            }
            // It would rightly wait for an operator: nothing shows that the entry is a stray.
            Step::Configure(_) if at == 1 && self.secondary_cannot_know_primary() => {}
            Step::Configure(number) => {
                let entry = ServiceDefaults::new(format!("service-{number}"));
                self.commit(at, entry.into()).expect("the entry is valid");
            }
        }
    }

    /// It has no identity on record, and the two will have no intention in common.
    fn secondary_cannot_know_primary(&self) -> bool {
        let secondary = self.datacenters[1].catalog.read();
        deciding_ids(self.rows).is_empty()
            && secondary.view().system_metadata("primary-identity").value.is_none()
    }

    /// Whether the leader must come up with a write, going by the catalogs alone.
    fn has_work(&self, at: usize) -> bool {
        let [primary, secondary] = &self.datacenters;
        let must_switch = |it: &Datacenter| it.leader.may_switch && !it.has_switched();
        let differ_in = |kind| primary.entry_names(kind) != secondary.entry_names(kind);
        match at {
            0 => must_switch(primary),
            _ if differ_in(ConfigKind::ServiceDefaults) => true,
            _ if primary.is_legacy() => !secondary.is_legacy() || secondary.ids() != primary.ids(),
            _ => differ_in(ConfigKind::ServiceIntentions) || must_switch(secondary),
        }
    }

    fn next_write(&mut self, at: usize) -> Option<Write> {
        let leader = &self.datacenters[at].leader;
        if !self.has_work(at) {
            let write = leader.writes.try_recv().ok();
            if at == 1 && self.datacenters[0].has_switched() && !self.datacenters[1].has_switched()
            {
                self.note(at, "waited for its servers");
            }
            return write;
        }
        // Nothing announces a new timer, so this looks for one between waits for the write.
        let started = Instant::now();
        loop {
            self.time.advance(self.time.until_next_timer().unwrap_or_default());
            if let Ok(write) = leader.writes.recv_timeout(Duration::from_millis(1)) {
                return Some(write);
            }
            assert!(started.elapsed() < HANG, "the {} hangs: {}", NAMES[at], leader.describe());
        }
    }

    fn settle(&mut self, at: usize, write: Write, fate: Fate) {
        let unavailable = Err(ApplyError::Unavailable("no quorum".to_owned()));
        match fate {
            Fate::Pass => {
                let outcome = self.commit(at, write.command.clone());
                write.answer(outcome);
            }
            Fate::Fail => {
                write.answer(unavailable);
                self.note(at, "write failed");
            }
            Fate::LoseReply => {
                _ = self.commit(at, write.command.clone());
                write.answer(unavailable);
            }
            Fate::StopBefore => {
                self.datacenters[at].late.push_back(write.command);
                self.datacenters[at].replace_leader();
                self.note(at, "stopped before a write");
            }
            Fate::StopAfter => {
                _ = self.commit(at, write.command);
                self.datacenters[at].replace_leader();
                self.note(at, "stopped after a write");
            }
        }
    }

    fn commit(&mut self, at: usize, command: Command) -> Result<Applied, ApplyError> {
        let outcome = self.datacenters[at].catalog.apply(command);
        if outcome.is_err() {
            self.note(at, "write refused");
        }
        self.check(at);
        outcome
    }

    fn check(&mut self, at: usize) {
        let is_ahead = self.datacenters[1].has_switched() && !self.datacenters[0].has_switched();
        assert!(!is_ahead, "the secondary has switched before the primary");
        let datacenter = &mut self.datacenters[at];
        datacenter.has_had_full_copy |=
            at == 0 || datacenter.ids().is_superset(&deciding_ids(self.rows));
        if !datacenter.has_had_full_copy {
            return;
        }
        let snapshot = datacenter.catalog.read();
        for (source, destination) in calls() {
            let found = snapshot.view().decide(&IntentionCheck::new(source, destination)).value;
            let row = deciding(self.rows, source, destination);
            assert_eq!(
                (found.allowed, found.external_source.as_str()),
                row.map_or((true, ""), |row| (row.allows, &row.id)),
                "from {source} to {destination} in the {}",
                NAMES[at]
            );
        }
    }

    fn assert_migrated(&self, at: usize) {
        let datacenter = &self.datacenters[at];
        assert!(datacenter.has_switched() && datacenter.has_had_full_copy);
        assert_eq!(datacenter.catalog.read().view().legacy_intentions().value, []);
        assert_eq!(datacenter.ids(), deciding_ids(self.rows), "in the {}", NAMES[at]);
    }

    fn note(&mut self, at: usize, situation: &str) {
        self.reached.insert(format!("{}: {situation}", NAMES[at]));
    }
}
