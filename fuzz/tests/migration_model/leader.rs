//! A leader whose writes wait until the test settles them.

use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use watchpost::federation::{Federation, FederationOptions, Member, Routines};
use watchpost::ready_servers::MemberStatus;
use watchpost::runtime::BoxFuture;
use watchpost::{Applied, Apply, ApplyError, Catalog, Command, Signal, WatchSet};

type Outcome = Result<Applied, ApplyError>;

pub struct Leader {
    federation: Arc<Federation>,
    /// Runs `lead`, which may wait for a write.
    _election: Routines,
    pub writes: Receiver<Write>,
    /// Whether it has ever been told that all servers are ready.
    pub may_switch: bool,
}

#[derive(Clone)]
pub struct Write {
    pub command: Command,
    outcome: Arc<OnceLock<Outcome>>,
    settled: Signal,
}

struct Gate(Sender<Write>);

fn members(are_ready: bool) -> [Member; 2] {
    [Member::new(MemberStatus::Alive, true), Member::new(MemberStatus::Failed, are_ready)]
}

impl Leader {
    pub fn elect(catalog: &Catalog, options: FederationOptions, is_ready: bool) -> Self {
        let (sender, writes) = crossbeam_channel::unbounded();
        let options = options.with_apply(Arc::new(Gate(sender))).with_members(&members(is_ready));
        let federation = Arc::new(Federation::new(catalog, options));
        let (election, elected) = (Routines::new(), Arc::clone(&federation));
        election.start("lead", async move { elected.lead().await });
        Self { federation, _election: election, writes, may_switch: is_ready }
    }

    pub fn set_ready(&mut self, is_ready: bool) {
        self.may_switch |= is_ready;
        self.federation.set_members(&members(is_ready));
    }

    pub fn describe(&self) -> String {
        format!("{:?}", self.federation.progress())
    }
}

impl Write {
    pub fn answer(self, outcome: Outcome) {
        self.outcome.get_or_init(|| outcome);
        self.settled.fire();
    }
}

impl Apply for Gate {
    fn apply(&self, command: Command) -> Outcome {
        futures_lite::future::block_on(self.apply_async(command))
    }

    fn apply_async(&self, command: Command) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            let write = Write { command, outcome: Arc::default(), settled: Signal::new() };
            let watch = WatchSet::new();
            watch.add_signal(&write.settled);
            // Nobody listens to a leader that has been stopped.
            _ = self.0.send(write.clone());
            watch.changed().await;
            write.outcome.get().expect("it is set before the signal fires").clone()
        })
    }
}
