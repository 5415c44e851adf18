//! What to write so that one node is as Consul has it, without touching what is somebody else's.

use std::collections::{BTreeMap, BTreeSet};

use watchpost::agent::AgentNode;
use watchpost::{Check, Node, Service, TxnOp, Verb};

use super::record::{NODE_KEY, Record, SERVER_ID, check_key, instance_key};
use super::wanted::Wanted;
use crate::import::claims::Claims;
use crate::import::report::{Fate, NOT_OURS, Report};

const HAS_AGENT: &str = "the node has an agent, which would remove it: register it with that agent";
const IS_SHARED: &str = "Consul no longer has it, but it stays for what others have put on it";

pub struct Step {
    pub record: Record,
    pub fate: Fate,
    pub operations: Vec<TxnOp>,
}

#[derive(Default)]
pub struct Plan {
    /// Each is a node or an instance with its checks, which readers should see change at once.
    pub units: Vec<Vec<Step>>,
    pub report: Report,
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Import,
    Agent,
    Other,
}

struct Planner<'a> {
    name: &'a str,
    held: BTreeMap<String, (Record, Owner)>,
    has_host_agent: bool,
    /// The keys of Consul's records that are not left to an agent.
    current: BTreeSet<String>,
    plan: Plan,
}

/// It leaves in `claims` only those that still hold, and those that are adopted.
pub fn plan(
    name: &str,
    wanted: &Wanted,
    held: &AgentNode,
    claims: &mut Claims,
    adopts: bool,
) -> Plan {
    let mut planner = Planner {
        name,
        held: owners(held, claims),
        has_host_agent: held.agent.as_ref().is_some_and(|it| it.host.is_some()),
        current: BTreeSet::new(),
        plan: Plan::default(),
    };
    for record in wanted.subjects.values().flatten().filter(|_| adopts) {
        if let Some((_, owner @ Owner::Other)) = planner.held.get_mut(&record.key()) {
            *owner = Owner::Import;
        }
    }
    let ours = planner.held.iter().filter(|(_, (_, owner))| *owner == Owner::Import);
    *claims = ours.map(|(key, (record, _))| (key.clone(), record.indexes().0)).collect();

    if !wanted.refused.contains(NODE_KEY) {
        let instances = wanted.subjects.iter().filter(|(key, _)| *key != NODE_KEY).map(|it| it.1);
        wanted.subjects.get(NODE_KEY).into_iter().chain(instances).for_each(|it| planner.bring(it));
        planner.remove_the_rest(&wanted.refused);
    }
    planner.plan
}

pub fn is_node_ours(held: &AgentNode, claims: &Claims) -> bool {
    owners(held, claims).get(NODE_KEY).is_some_and(|(_, owner)| *owner == Owner::Import)
}

/// Takes away a node's ID. It then does not defend its name, and giving another the ID leaves it be.
pub fn release_id(node: &Node) -> TxnOp {
    let mut nameless = node.clone();
    nameless.id = None;
    TxnOp::node(Verb::Cas, nameless)
}

fn owners(held: &AgentNode, claims: &Claims) -> BTreeMap<String, (Record, Owner)> {
    // An agent or a server writes these about itself, and does not list them as kept.
    let has_own = held.agent.is_some() || held.services.iter().any(|it| it.record.id == SERVER_ID);
    let its_own = [NODE_KEY.to_owned(), check_key(Check::LIVENESS), instance_key(SERVER_ID)];

    let node = held.node.iter().map(|it| (Record::Node(Node::clone(it)), "", false));
    let instances = held.services.iter().map(|it| {
        (Record::Instance(Service::clone(&it.record)), &*it.record.namespace, it.is_kept)
    });
    let checks = held
        .checks
        .iter()
        .map(|it| (Record::Check(Check::clone(&it.record)), &*it.record.namespace, it.is_kept));
    let owned = node.chain(instances).chain(checks).map(|(record, namespace, is_kept)| {
        // Only the default namespace is imported, so a record of another must match nothing.
        let key = if namespace.is_empty() {
            record.key()
        } else {
            format!("/{namespace}/{}", record.key())
        };
        let owner = if is_kept || has_own && its_own.contains(&key) {
            Owner::Agent
        } else if claims.holds(&key, record.indexes().0, || record.contents()) {
            Owner::Import
        } else {
            Owner::Other
        };
        (key, (record, owner))
    });
    owned.collect()
}

impl Planner<'_> {
    /// `records` are a node or an instance, and then its checks.
    fn bring(&mut self, records: &[Record]) {
        let (mut unit, mut takes_checks) = (Vec::new(), true);
        for record in records {
            let (key, is_instance) = (record.key(), matches!(record, Record::Instance(_)));
            let fate = match self.held.get(&key) {
                Some((_, Owner::Agent)) if is_instance => {
                    // The agent's own checks decide now, so any copies of Consul's go.
                    records.iter().for_each(|it| self.plan.report.count(it.sort(), Fate::Agents));
                    return;
                }
                Some((_, Owner::Agent)) => Ok(Fate::Agents),
                Some((held, _)) if held.is_same(record) => Ok(Fate::Unchanged),
                Some((_, Owner::Import)) => Ok(Fate::Updated),
                Some((_, Owner::Other)) => Err(NOT_OURS),
                None if self.has_host_agent => Err(HAS_AGENT),
                None => Ok(Fate::Created),
            };
            match fate {
                _ if !takes_checks => {}
                Ok(fate @ (Fate::Created | Fate::Updated)) => unit.push(self.write(record, fate)),
                Ok(fate) => self.plan.report.count(record.sort(), fate),
                Err(why) => {
                    self.plan.report.leave_out(record.describe(self.name), why);
                    takes_checks = !is_instance;
                }
            }
            self.current.insert(key);
        }
        self.add(unit);
    }

    fn write(&self, record: &Record, fate: Fate) -> Step {
        let held = self.held.get(&record.key()).map(|it| &it.0);
        let index = held.map_or(0, |it| it.indexes().1);
        let mut operations = match (held, record) {
            // Consul has settled who holds the name.
            (Some(Record::Node(old)), Record::Node(new))
                if old.id.is_some() && old.id != new.id =>
            {
                vec![release_id(old), record.operation(Verb::Set, self.name, 0)]
            }
            _ => vec![record.operation(Verb::Cas, self.name, index)],
        };
        // Taking an ID would remove any node that has come to hold it.
        if record.node_id().is_some_and(|id| held.and_then(Record::node_id) != Some(id)) {
            operations.insert(0, record.operation(Verb::CheckNotExists, self.name, 0));
        }
        Step { record: record.clone(), fate, operations }
    }

    fn remove_the_rest(&mut self, refused: &BTreeSet<String>) {
        let mut by_subject = BTreeMap::<String, Vec<(Record, Owner)>>::new();
        let mut others_remain = false;
        for (key, (record, owner)) in std::mem::take(&mut self.held) {
            // Somebody else's check is not moved off an instance that is going.
            let is_current = self.current.contains(&key)
                && (owner == Owner::Import || self.current.contains(&record.subject()));
            if key.starts_with('/') || is_current || refused.contains(&record.subject()) {
                others_remain = true;
            } else {
                by_subject.entry(record.subject()).or_default().push((record, owner));
            }
        }
        // A node can go only after all that is on it.
        let of_node = by_subject.remove(NODE_KEY).unwrap_or_default();
        for records in by_subject.into_values() {
            others_remain |= !self.remove(records, false);
        }
        self.remove(of_node, others_remain);
    }

    /// Gives whether all of them go. What has to stay keeps its checks, or it would turn healthy.
    fn remove(&mut self, records: Vec<(Record, Owner)>, others_remain: bool) -> bool {
        let are_all_ours = records.iter().all(|(_, owner)| *owner == Owner::Import);
        let mut ours =
            Vec::from_iter(records.into_iter().filter(|it| it.1 == Owner::Import).map(|it| it.0));
        let subject = ours.iter().find(|it| !matches!(it, Record::Check(_)));
        if let Some(subject) = subject.filter(|_| others_remain || !are_all_ours) {
            self.plan.report.note(subject.describe(self.name), IS_SHARED);
            return false;
        }
        // The worst checks go last, since many need several transactions and the last may fail.
        ours.sort_by_key(|record| match record {
            Record::Check(check) => (false, Some(check.status)),
            _ => (true, None),
        });
        let steps = ours.into_iter().map(|record| Step {
            operations: vec![record.operation(Verb::Prune, self.name, record.indexes().1)],
            record,
            fate: Fate::Removed,
        });
        let unit = steps.collect();
        self.add(unit);
        are_all_ours
    }

    fn add(&mut self, unit: Vec<Step>) {
        self.plan.units.extend((!unit.is_empty()).then_some(unit));
    }
}
