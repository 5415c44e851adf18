//! What the catalog has yet to be told, and the writes that tell it. This too is a state machine.
//!
//! A write is always made from the present local state. So one that a stale reading asks for is
//! at worst needless, and never wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::error::LinkError;
use super::key::{Item, Key};
use super::link::Credential;
use super::state::State;
use crate::catalog::{AgentChanges, AgentNode, CHECKS, Held, Host, INSTANCES, VirtualIp};
use crate::model::{Check, CheckStatus, Node, Service, TxnOp, Verb, folded, same_name};

const MOST_ITEMS: usize = 128;

/// The folded ID of a check's instance. It is empty for a node's check, and for an instance.
type Owner = String;

#[derive(Default)]
pub(super) struct Backlog {
    pub(super) host: Option<Host>,
    /// Whether the catalog is thought to have the node and the agent's record as they should be.
    pub(super) has_joined: bool,
    pub(super) must_join: bool,
    /// It is written last, so that nobody trusts the node while its checks are out of date.
    pub(super) must_show_life: bool,
    /// What was unsynced when the node was last found to be taken for dead.
    outdated: BTreeSet<Item>,
    /// Items of a batch that was refused, to be tried one at a time.
    suspects: BTreeSet<Item>,
    pub(super) refused: BTreeMap<Item, LinkError>,
    /// What the catalog has taken as the agent's. The agent's own rights reach only these, or a
    /// caller could use them on what others have put on the node under the same ID.
    admitted: BTreeMap<Item, Owner>,
    /// `None` for a removal.
    in_flight: BTreeMap<Item, Option<Owner>>,
    /// The reading that is under way may be from before these were written.
    written: BTreeSet<Item>,
}

pub(super) struct Batch {
    pub(super) changes: AgentChanges,
    pub(super) credential: Credential,
    pub(super) items: Vec<Item>,
}

impl Backlog {
    pub(super) fn new(host: Option<Host>) -> Self {
        Self { host, ..Self::default() }
    }

    pub(super) fn is_empty(&self, state: &State) -> bool {
        state.unsynced.is_empty() && !self.must_join && !self.must_show_life
    }

    pub(super) fn start_reading(&mut self) {
        self.written.clear();
    }

    /// Notes all that differs in the catalog. Returns false if it takes a new reading to be sure.
    pub(super) fn compare(&mut self, state: &mut State, theirs: &AgentNode) -> bool {
        self.has_joined = theirs
            .agent
            .as_ref()
            .is_some_and(|it| it.host == self.host && it.lineage == state.lineage);
        if self.host.is_some() {
            let is_own = |it: &Arc<Node>| {
                Node { create_index: 0, modify_index: 0, ..Node::clone(it) } == state.node
            };
            self.has_joined &= theirs.node.as_ref().is_some_and(is_own);
            self.must_join = !self.has_joined;
            let liveness = theirs.checks.iter().find(|it| it.record.id == Check::LIVENESS);
            self.must_show_life =
                liveness.is_none_or(|it| it.record.status != CheckStatus::Passing);
        }
        self.note_admitted(state, theirs);
        let mut is_sure = true;
        for item in differences(state, theirs) {
            if self.written.contains(&item) {
                is_sure = false;
            } else if !self.in_flight.contains_key(&item) && !self.refused.contains_key(&item) {
                if let Item::Service(key) = &item
                    && !state.unsynced.contains(&item)
                {
                    take_tags(state, key, theirs);
                }
                state.unsynced.insert(item);
            }
        }
        if self.must_show_life {
            self.outdated.clone_from(&state.unsynced);
        }
        is_sure
    }

    /// What a restore has taken away stays admitted, so that a revoked token stops no check.
    fn note_admitted(&mut self, state: &State, theirs: &AgentNode) {
        self.admitted.retain(|item, _| {
            state.has(item)
                || state.unsynced.contains(item)
                || self.in_flight.contains_key(item)
                || self.refused.contains_key(item)
        });
        for Held { record, .. } in theirs.services.iter().filter(|it| it.is_kept) {
            self.admitted.insert(Item::Service(Key::of_service(record)), Owner::new());
        }
        for Held { record, .. } in theirs.checks.iter().filter(|it| it.is_kept) {
            self.admitted.insert(Item::Check(Key::of_check(record)), folded(&record.service_id));
        }
    }

    pub(super) fn retry_refused(&mut self, state: &mut State) {
        self.suspects.extend(self.refused.keys().cloned());
        state.unsynced.extend(self.refused.keys().cloned());
    }

    /// The next write of a round that is for the items in `due`.
    pub(super) fn next_batch(
        &mut self,
        state: &mut State,
        due: &mut BTreeSet<Item>,
    ) -> Option<Batch> {
        while due.first().is_some_and(|item| !state.unsynced.contains(item)) {
            due.pop_first();
        }
        if due.is_empty() && !self.must_join && !self.must_show_life {
            return None;
        }
        if self.must_show_life {
            due.extend(std::mem::take(&mut self.outdated));
        }
        let changes = AgentChanges {
            node: state.node.clone(),
            host: self.host.clone(),
            lineage: state.lineage,
            joins: !self.has_joined,
            replaces_checks: false,
            operations: Vec::new(),
        };
        let mut batch = Batch { changes, credential: Credential::Own, items: Vec::new() };
        if !self.has_joined {
            return Some(batch);
        }
        while let Some(item) = due.first().cloned() {
            if !state.unsynced.contains(&item) {
                due.pop_first();
                continue;
            }
            if !state.has(&item) && !self.admitted.contains_key(&item) {
                // If the catalog has it as the agent's after all, the next reading shows that.
                state.unsynced.remove(&item);
                self.close(state, &item);
                continue;
            }
            let terms = self.terms(state, &item);
            let goes_alone = self.suspects.contains(&item);
            if batch.items.is_empty() {
                (batch.credential, batch.changes.replaces_checks) = terms;
            } else if goes_alone
                || terms != (batch.credential.clone(), batch.changes.replaces_checks)
            {
                break;
            }
            state.unsynced.remove(&item);
            self.add(state, &mut batch, item);
            if goes_alone || batch.items.len() == MOST_ITEMS {
                break;
            }
        }
        if batch.items.is_empty() {
            self.must_join = false;
            if !self.must_show_life {
                return None;
            }
            let alive = Check::liveness(CheckStatus::Passing).with_node(&state.node.name);
            let alive = alive.with_output("Agent alive and reachable");
            batch.changes.operations.push(TxnOp::check(Verb::Set, alive));
        }
        Some(batch)
    }

    fn add(&mut self, state: &mut State, batch: &mut Batch, item: Item) {
        let (node, operations) = (&state.node.name, &mut batch.changes.operations);
        let put = |check: Arc<Check>| TxnOp::check(Verb::Set, Check::clone(&check));
        match &item {
            Item::Service(key) => match state.service(key) {
                Some(service) => {
                    operations.push(TxnOp::service(Verb::Set, node, Service::clone(&service)));
                    // Without its checks it would pass for healthy.
                    for check in state.checks_of(key) {
                        let item = Item::Check(Key::of_check(&check));
                        state.unsynced.remove(&item);
                        self.in_flight.insert(item, Some(folded(&check.service_id)));
                        operations.push(put(check));
                    }
                }
                None => {
                    let gone = Service::default().with_id(&key.id).with_namespace(&key.namespace);
                    operations.push(TxnOp::service(Verb::Delete, node, gone));
                }
            },
            Item::Check(key) => operations.push(state.check(key).map_or_else(
                || {
                    let gone = Check::new(&key.id, CheckStatus::Critical).with_node(node);
                    TxnOp::check(Verb::Delete, gone.with_namespace(&key.namespace))
                },
                put,
            )),
        }
        self.in_flight.insert(item.clone(), owner(state, &item));
        batch.items.push(item);
    }

    /// The credential that an item is written under, and whether it replaces checks.
    fn terms(&self, state: &State, item: &Item) -> (Credential, bool) {
        match item {
            Item::Service(key) => {
                let replaces = state.replacing.contains(key);
                state.services.get(key).map(|it| (it.credential.clone(), replaces))
            }
            Item::Check(_) if self.admitted.get(item) == owner(state, item).as_ref() => None,
            Item::Check(key) => state.checks.get(key).map(|it| (it.credential.clone(), false)),
        }
        .unwrap_or_default()
    }

    /// The catalog has nothing more to be told of the item.
    fn close(&mut self, state: &mut State, item: &Item) {
        self.suspects.remove(item);
        self.refused.remove(item);
        if let (Item::Service(key), false) = (item, state.unsynced.contains(item)) {
            state.replacing.remove(key);
        }
    }

    /// Takes the outcome of a batch. Gives it back if nothing else can be written either.
    pub(super) fn finish(
        &mut self,
        state: &mut State,
        (items, joined): (Vec<Item>, bool),
        due: &mut BTreeSet<Item>,
        outcome: Result<(), LinkError>,
    ) -> Result<(), LinkError> {
        let carried = std::mem::take(&mut self.in_flight);
        let cause = match outcome {
            Ok(()) if joined => {
                (self.has_joined, self.must_join) = (true, false);
                return Ok(());
            }
            Ok(()) => {
                self.must_show_life &= !items.is_empty();
                for (item, owner) in carried {
                    self.close(state, &item);
                    match owner {
                        Some(owner) => self.admitted.insert(item.clone(), owner),
                        None => self.admitted.remove(&item),
                    };
                    self.written.insert(item);
                }
                return Ok(());
            }
            Err(cause) => cause,
        };
        if items.is_empty() || matches!(cause, LinkError::Unavailable(_)) {
            self.has_joined &= !items.is_empty();
            state.unsynced.extend(carried.into_keys());
            return Err(cause);
        }
        match &items[..] {
            [item] if self.suspects.remove(item) => {
                if self.refused.insert(item.clone(), cause.clone()).as_ref() != Some(&cause) {
                    let (Item::Service(Key { id, .. }) | Item::Check(Key { id, .. })) = item;
                    tracing::warn!(?id, cause = ?cause.to_string(), "the catalog refuses a record");
                }
                // The instance may be there from before, and then its checks must stay true.
                state.unsynced.extend(carried.into_keys().filter(|it| it != item));
            }
            _ => {
                // The cause may be that the node has been removed.
                self.has_joined = false;
                due.extend(items.iter().cloned());
                self.suspects.extend(items);
                state.unsynced.extend(carried.into_keys());
            }
        }
        Ok(())
    }
}

/// `None` if the agent lacks the item.
fn owner(state: &State, item: &Item) -> Option<Owner> {
    match item {
        Item::Service(key) => state.services.contains_key(key).then(Owner::new),
        Item::Check(key) => state.checks.get(key).map(|it| folded(&it.given.service_id)),
    }
}

fn differences(state: &State, theirs: &AgentNode) -> Vec<Item> {
    let (snapshot, mut differing) = (state.records.read(), Vec::new());
    let tables = snapshot.view().tables();
    let services = tables.all(&INSTANCES).map(|it| (Key::of_service(&it.service), &it.service));
    let mut services = BTreeMap::from_iter(services);
    for held in &theirs.services {
        let key = Key::of_service(&held.record);
        let own = services.remove(&key);
        if own.map_or(held.is_kept, |own| !held.is_kept || !same_service(own, &held.record)) {
            differing.push(Item::Service(key));
        }
    }
    let mut checks = BTreeMap::from_iter(tables.all(&CHECKS).map(|it| (Key::of_check(it), it)));
    for held in theirs.checks.iter().filter(|it| !same_name(&it.record.id, Check::LIVENESS)) {
        let key = Key::of_check(&held.record);
        let own = checks.remove(&key);
        if own.map_or(held.is_kept, |own| !held.is_kept || !same_check(own, &held.record)) {
            differing.push(Item::Check(key));
        }
    }
    differing.extend(services.into_keys().map(Item::Service));
    differing.extend(checks.into_keys().map(Item::Check));
    differing
}

/// Apart from what the catalog fills in.
fn same_service(own: &Service, theirs: &Service) -> bool {
    let (create_index, modify_index) = (own.create_index, own.modify_index);
    let mut theirs = Service { create_index, modify_index, ..theirs.clone() };
    theirs.tagged_addresses.remove(VirtualIp::TAG);
    theirs.tagged_addresses.extend(
        own.tagged_addresses
            .get_key_value(VirtualIp::TAG)
            .map(|(tag, it)| (tag.clone(), it.clone())),
    );
    *own == theirs
}

fn same_check(own: &Check, theirs: &Check) -> bool {
    *own == Check {
        create_index: own.create_index,
        modify_index: own.modify_index,
        ..theirs.clone()
    }
}

/// With `EnableTagOverride`, the catalog's tags count.
fn take_tags(state: &mut State, key: &Key, theirs: &AgentNode) {
    let Some(own) = state.service(key).filter(|it| it.enable_tag_override) else { return };
    let Some(held) =
        theirs.services.iter().find(|it| it.is_kept && Key::of_service(&it.record) == *key)
    else {
        return;
    };
    let service = Service { tags: held.record.tags.clone(), ..Service::clone(&own) };
    let checks =
        state.checks_of(key).into_iter().map(|it| TxnOp::check(Verb::Set, Check::clone(&it)));
    let service = TxnOp::service(Verb::Set, &state.node.name, service);
    state.write([service].into_iter().chain(checks).collect());
}
