//! Several members, each of which reaches each other through a relay of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use super::member::Member;
use super::{eventually, until};
use crate::relay::Relay;

/// More would keep each other from holding an election in time.
const MOST_AT_ONCE: usize = 2;
static RUNNING: Mutex<usize> = Mutex::new(0);
static ONE_HAS_ENDED: Condvar = Condvar::new();

struct Turn;

impl Turn {
    fn wait() -> Self {
        let mut running = RUNNING.lock();
        ONE_HAS_ENDED.wait_while(&mut running, |running| *running == MOST_AT_ONCE);
        *running += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock() -= 1;
        ONE_HAS_ENDED.notify_one();
    }
}

pub struct Group {
    members: Vec<Member>,
    /// By who calls, and who is called.
    relays: BTreeMap<(usize, usize), Relay>,
    _turn: Turn,
}

impl Group {
    /// None is started. The first three list each other, and any other lists them and itself.
    pub fn of(count: usize, flags: &[&str]) -> Self {
        let turn = Turn::wait();
        let mut members = Vec::from_iter((0..count).map(|n| Member::new(&format!("server-{n}"))));
        let addresses = Vec::from_iter(members.iter().map(|it| it.grpc.clone()));
        let mut relays = BTreeMap::new();
        for (from, member) in members.iter_mut().enumerate() {
            member.add_flags(flags);
            member.add_flags(&["--cluster", &addresses[..3.max(from + 1)].join(",")]);
            for (to, address) in addresses.iter().enumerate().filter(|(to, _)| *to != from) {
                let relay = Relay::to(address);
                member.add_flags(&["--cluster-route", &format!("{address}={}", relay.address)]);
                relays.insert((from, to), relay);
            }
        }
        Self { members, relays, _turn: turn }
    }

    /// Three healthy members.
    pub fn started(flags: &[&str]) -> Self {
        let mut group = Self::of(3, flags);
        group.iter_mut().for_each(Member::start);
        group.until_healthy();
        group
    }

    /// Waits until all three are members, and takes the third away with its folder.
    pub fn lose_third(&mut self) {
        self.until_healthy();
        self[2].kill();
        self[2].wipe();
    }

    pub fn running(&self) -> impl Iterator<Item = &Member> {
        self.iter().filter(|it| it.is_started())
    }

    /// Those that run, but for one.
    pub fn others(&self, but: usize) -> Vec<usize> {
        (0..self.len()).filter(|n| *n != but && self[*n].is_started()).collect()
    }

    /// One that runs and says that it leads.
    pub fn leader(&self) -> usize {
        eventually("there is a leader", || {
            self.iter().position(|it| {
                it.is_started() && it.client.get("/v1/status/leader").json() == it.client.address
            })
        })
    }

    pub fn follower(&self) -> usize {
        self.others(self.leader())[0]
    }

    /// In both directions.
    pub fn cut_off(&self, member: usize) {
        let crossing = self.relays.iter().filter(|((from, to), _)| [*from, *to].contains(&member));
        crossing.for_each(|(_, relay)| relay.cut());
    }

    pub fn mend(&self) {
        self.relays.values().for_each(Relay::mend);
    }

    pub fn seats(&self, asked: usize) -> Vec<Value> {
        let mut answer = self[asked].client.get("/v1/operator/raft/configuration").json();
        serde_json::from_value(answer["Servers"].take()).expect("it is a list")
    }

    /// Until each that runs says that the healthy voters are just those that run.
    #[track_caller]
    pub fn until_healthy(&self) {
        let wanted =
            BTreeSet::from_iter(self.running().map(|it| json!([it.name, it.grpc]).to_string()));
        for asked in (0..self.len()).filter(|n| self[*n].is_started()) {
            until("all that run are healthy voters", || {
                let seats = self.seats(asked);
                let healthy =
                    seats.iter().filter(|it| it["Voter"] == true && it["Healthy"] == true);
                wanted == healthy.map(|it| json!([it["Node"], it["Address"]]).to_string()).collect()
            });
        }
    }

    /// Until only a snapshot can help `behind`, whoever leads. If it does not run, its log counts
    /// as empty. No count of writes implies this, as a log is cut some time after its snapshot.
    #[track_caller]
    pub fn until_compacted_beyond(&self, behind: usize) {
        let entry =
            |member: usize, name| eventually("it has a log", || self[member].client.metric(name));
        until("the others have cut what it needs from their logs", || {
            let last = if self[behind].is_started() { entry(behind, "raft_last_entry") } else { 0 };
            self.others(behind).into_iter().all(|n| entry(n, "raft_compacted_entry") > last)
        });
    }

    /// Equal snapshots have equal rows and equal indexes.
    #[track_caller]
    pub fn until_equal(&self) {
        for member in self.running() {
            member.client.get("/v1/catalog/datacenters?consistent").json();
        }
        until("all have the same catalog", || {
            BTreeSet::from_iter(self.running().map(|it| it.client.snapshot())).len() == 1
        });
    }
}

impl Deref for Group {
    type Target = [Member];

    fn deref(&self) -> &[Member] {
        &self.members
    }
}

impl DerefMut for Group {
    fn deref_mut(&mut self) -> &mut [Member] {
        &mut self.members
    }
}
