//! Short ways to write intentions, and a datacenter with a clock of its own.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::block_on;
use watchpost::config::{Intention, IntentionAction, IntentionCheck};
use watchpost::federation::{
    Federation, FederationOptions, IntentionFormat, LinkedCatalogs, Member, Progress, Stage,
};
use watchpost::ready_servers::MemberStatus;
use watchpost::runtime::ManualClock;
use watchpost::{Catalog, CatalogView, Command, Signal, WatchSet};

use crate::gate::Gate;
use crate::refusing::assert_refused;
use crate::waiting::{GUARD, eventually};

pub const HOUR: Duration = Duration::from_secs(3600);

pub const NEW: Member = Member::new(MemberStatus::Alive, true);
pub const OLD: Member = Member::new(MemberStatus::Alive, false);

/// Each side is `name` or `namespace/name`.
fn row(id: &str, source: &str, destination: &str, action: IntentionAction) -> Intention {
    let [source, destination] =
        [source, destination].map(|side| side.split_once('/').unwrap_or(("default", side)));
    let mut row = Intention::new(source.1, destination.1, action).with_id(id);
    (row.source_namespace, row.destination_namespace) = (source.0.into(), destination.0.into());
    row
}

pub fn allow(id: &str, source: &str, destination: &str) -> Intention {
    row(id, source, destination, IntentionAction::Allow)
}

pub fn deny(id: &str, source: &str, destination: &str) -> Intention {
    row(id, source, destination, IntentionAction::Deny)
}

pub fn put(rows: impl Into<Vec<Intention>>) -> Command {
    Command::legacy_intentions(rows.into())
}

pub fn delete(id: &str) -> Command {
    Command::edit_legacy_intentions(vec![id.into()], Vec::new())
}

/// Three rows, which become three entries.
pub fn three_rows() -> Command {
    put([deny("a", "web", "api"), deny("b", "web", "db"), deny("c", "web", "mail")])
}

#[track_caller]
pub fn wait_for(signal: &Signal) {
    let watch = WatchSet::new();
    watch.add_signal(signal);
    watch.wait_timeout(GUARD).expect("the signal fires");
}

pub struct Datacenter {
    pub catalog: Catalog,
    pub time: ManualClock,
}

impl Datacenter {
    pub fn new() -> Self {
        let time = ManualClock::new();
        Self { catalog: Catalog::with_clock(time.clock()), time }
    }

    pub fn with(command: impl Into<Command>) -> Self {
        let datacenter = Self::new();
        datacenter.ok(command);
        datacenter
    }

    /// The options of a secondary that follows this datacenter.
    pub fn as_primary(&self) -> FederationOptions {
        let linked = LinkedCatalogs::new().with_catalog("dc1", &self.catalog);
        FederationOptions::secondary("dc1", Arc::new(linked))
    }

    pub fn lead(&self, options: FederationOptions) -> Federation {
        let federation = Federation::new(&self.catalog, options);
        block_on(federation.lead());
        federation
    }

    /// Spares a leader the write that gives the catalog an identity.
    pub fn identify(&self) {
        self.ok(Command::set_system_metadata("catalog-identity", "given"));
    }

    /// A leader whose writes wait at the gate.
    pub fn lead_gated(&self, options: FederationOptions) -> (Federation, Arc<Gate>) {
        self.identify();
        let gate = Gate::before(&self.catalog);
        (self.lead(options.with_apply(gate.clone())), gate)
    }

    /// Leads it as the primary until it has switched.
    #[track_caller]
    pub fn migrate(&self) -> Federation {
        let federation = self.lead(FederationOptions::primary());
        federation.reaches(Stage::Done);
        federation
    }

    /// Applies a command that must be accepted, and returns the index.
    #[track_caller]
    pub fn ok(&self, command: impl Into<Command>) -> u64 {
        self.catalog.apply(command).expect("the command is accepted").index
    }

    /// Applies a command that must fail with these words, and change nothing.
    #[track_caller]
    pub fn refuses(&self, command: impl Into<Command>, words: &str) {
        assert_refused(&self.catalog, command, words);
    }

    pub fn ask<T>(&self, query: impl FnOnce(CatalogView<'_, '_>) -> T) -> T {
        query(self.catalog.read().view())
    }

    pub fn allows(&self, source: &str, destination: &str) -> bool {
        self.ask(|view| view.decide(&IntentionCheck::new(source, destination)).value.allowed)
    }

    pub fn is_legacy(&self) -> bool {
        self.ask(|view| view.intention_format().value == IntentionFormat::Legacy)
    }

    pub fn ids(&self) -> Vec<String> {
        self.ask(ids)
    }

    pub fn entry_names(&self) -> Vec<String> {
        self.ask(entry_names)
    }

    /// Waits, without moving the clock, until the catalog is as `holds` wants it.
    #[track_caller]
    pub fn until(&self, holds: impl Fn(CatalogView<'_, '_>) -> bool) {
        loop {
            let watch = WatchSet::new();
            if holds(self.catalog.read().watching(&watch)) {
                return;
            }
            watch.wait_timeout(GUARD).expect("the catalog changes");
        }
    }

    /// Waits for a timer to be set, which nothing announces, and says how long it has to run.
    #[track_caller]
    pub fn next_timer(&self) -> Duration {
        let mut left = None;
        eventually("a timer is set", || {
            left = self.time.until_next_timer();
            left.is_some()
        });
        left.expect("it was just seen")
    }

    /// Moves the clock to the next timer, and says how far that was.
    #[track_caller]
    pub fn skip_pause(&self) -> Duration {
        let pause = self.next_timer();
        self.time.advance(pause);
        pause
    }

    #[track_caller]
    pub fn until_no_timer(&self) {
        eventually("no timer is left", || self.time.until_next_timer().is_none());
    }
}

pub fn ids(view: CatalogView<'_, '_>) -> Vec<String> {
    view.intentions().value.into_iter().map(|it| it.id).collect()
}

/// Each as `kind/name`.
pub fn entry_names(view: CatalogView<'_, '_>) -> Vec<String> {
    let entries = view.all_config_entries().value;
    entries.iter().map(|it| format!("{}/{}", it.kind().as_str(), it.name())).collect()
}

pub trait Waiting {
    /// Waits, without moving the clock, until the progress is as `holds` wants it.
    fn until(&self, holds: impl Fn(&Progress) -> bool) -> Progress;

    #[track_caller]
    fn reaches(&self, stage: Stage) -> Progress {
        self.until(|it| it.stage == stage)
    }
}

impl Waiting for Federation {
    #[track_caller]
    fn until(&self, holds: impl Fn(&Progress) -> bool) -> Progress {
        loop {
            let watch = WatchSet::new();
            watch.add_signal(&self.progress_changed());
            let progress = self.progress();
            if holds(&progress) {
                return progress;
            }
            assert!(watch.wait_timeout(GUARD).is_some(), "it stays at {progress:?}");
        }
    }
}
