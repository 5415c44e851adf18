//! An agent's local state, as a state machine: requests, results and the time go in.
//!
//! The records are in a catalog of their own, which checks them as the real one will. What that
//! catalog's writes change is noted as yet to be synced and saved.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::check::{Kind, Running, SHORTEST_INTERVAL};
use super::error::AgentError;
use super::key::{Item, Key};
use super::link::Credential;
use super::registration::{SIDECAR_PORTS, complete, complete_sidecar, sidecar_id};
use crate::acl::Authorizer;
use crate::catalog::{CHECKS, Catalog, CatalogSnapshot, Command, Edition, INSTANCES};
use crate::model::{
    AgentCheck, Check, CheckStatus, Node, Registration, Service, ServiceDefinition, TxnOp, Verb,
    same_name,
};

/// First probes are spread over this much time for each check, up to their interval.
const SPREAD: Duration = Duration::from_millis(2);

/// Who asks, and what they may do.
#[derive(Clone, Default)]
pub(super) struct Caller {
    /// `None` for one who may do everything.
    pub(super) rules: Option<Arc<dyn Authorizer>>,
    pub(super) credential: Credential,
}

/// What the agent knows of an instance besides its record.
#[derive(Clone, PartialEq)]
pub(super) struct Registered {
    pub(super) credential: Credential,
    pub(super) is_sidecar: bool,
}

pub(super) struct State {
    pub(super) node: Node,
    /// It goes with the definitions, and is 0 for a host, which is known by its node's ID.
    pub(super) lineage: u64,
    pub(super) records: Catalog,
    pub(super) services: BTreeMap<Key, Registered>,
    pub(super) checks: BTreeMap<Key, Running>,
    /// By when each check is to be probed.
    pub(super) probes: BTreeSet<(Duration, Key)>,
    /// By each check's [deadline](Running::deadline).
    pub(super) deadlines: BTreeSet<(Duration, Key)>,
    /// The instance that each alias of this node mirrors, with an empty ID for the node; and the alias.
    pub(super) local_aliases: BTreeSet<(Key, Key)>,
    pub(super) remote_aliases: BTreeMap<Key, Arc<AgentCheck>>,
    pub(super) remote_alias_changes: u64,
    /// The instances whose aliases must be judged again, with an empty ID for the node.
    pub(super) touched: BTreeSet<Key>,
    /// The instances whose checks may have to start or stop going through a proxy.
    pub(super) reexposed: BTreeSet<Key>,
    pub(super) unsynced: BTreeSet<Item>,
    /// The instances that are to lose, in the catalog, the checks that the agent lacks.
    pub(super) replacing: BTreeSet<Key>,
    pub(super) unsaved: BTreeSet<Item>,
    /// Checks whose only news is a later expiry, which can wait.
    pub(super) renewed: BTreeSet<Key>,
}

impl State {
    pub(super) fn new(node: Node, lineage: u64) -> Result<Self, AgentError> {
        let records = Catalog::new();
        records.apply(Registration::new(node.clone()))?;
        Ok(Self {
            node,
            lineage,
            records,
            services: BTreeMap::new(),
            checks: BTreeMap::new(),
            probes: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            local_aliases: BTreeSet::new(),
            remote_aliases: BTreeMap::new(),
            remote_alias_changes: 0,
            touched: BTreeSet::new(),
            reexposed: BTreeSet::new(),
            unsynced: BTreeSet::new(),
            replacing: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            renewed: BTreeSet::new(),
        })
    }

    pub(super) fn service(&self, key: &Key) -> Option<Arc<Service>> {
        self.records.read().view().in_scope(&key.scope()).service(&self.node.name, &key.id).value
    }

    pub(super) fn check(&self, key: &Key) -> Option<Arc<Check>> {
        self.records.read().view().in_scope(&key.scope()).check(&self.node.name, &key.id).value
    }

    pub(super) fn has(&self, item: &Item) -> bool {
        match item {
            Item::Service(key) => self.services.contains_key(key),
            Item::Check(key) => self.checks.contains_key(key),
        }
    }

    /// With an empty ID, the node's own.
    pub(super) fn checks_of(&self, key: &Key) -> Vec<Arc<Check>> {
        self.records.read().view().in_scope(&key.scope()).instance_checks(&self.node.name, &key.id)
    }

    /// Returns whether the instance is new.
    pub(super) fn register(
        &mut self,
        mut definition: ServiceDefinition,
        caller: &Caller,
        now: Duration,
    ) -> Result<bool, AgentError> {
        complete(&mut definition)?;
        let mut sidecar = definition.sidecar.take();
        if let Some(sidecar) = &mut sidecar {
            let parent = &definition.service;
            complete_sidecar(sidecar, parent, || self.sidecar_port(parent))?;
            sidecar.replaces_checks = definition.replaces_checks;
        }
        let all = Vec::from_iter([definition].into_iter().chain(sidecar.map(|it| *it)));
        let (mut operations, mut checks) = (Vec::new(), Vec::new());
        for ServiceDefinition { service, checks: given, replaces_checks, .. } in &all {
            operations.push(TxnOp::service(Verb::Set, &self.node.name, service.clone()));
            // A check repeats its instance's name and tags, so those that stay are written again.
            for old in self.checks_of(&Key::of_service(service)) {
                let is_given = || given.iter().any(|it| same_name(&it.id, &old.id));
                // Maintenance is the operator's, and outlasts what the application says.
                let stays = !replaces_checks || old.check_type == "maintenance" || is_given();
                let verb = if stays { Verb::Set } else { Verb::Delete };
                operations.push(TxnOp::check(verb, Check::clone(&old)));
            }
            checks.extend(given.iter().map(|it| self.running(it.clone(), &caller.credential, now)));
        }
        operations
            .extend(checks.iter().map(|it| TxnOp::check(Verb::Set, it.record(&self.node.name))));
        self.write_for(caller, operations)?;

        checks.into_iter().for_each(|check| self.insert(check));
        let is_new = !self.services.contains_key(&Key::of_service(&all[0].service));
        for (position, ServiceDefinition { service, replaces_checks, .. }) in all.iter().enumerate()
        {
            let key = Key::of_service(service);
            let is_sidecar = position > 0;
            let registered = Registered { credential: caller.credential.clone(), is_sidecar };
            let old = self.services.insert(key.clone(), registered.clone());
            if *replaces_checks {
                self.replacing.insert(key.clone());
            }
            if *replaces_checks || old.as_ref() != Some(&registered) {
                self.unsynced.insert(Item::Service(key.clone()));
            }
            self.unsaved.extend((old != Some(registered)).then_some(Item::Service(key)));
        }
        Ok(is_new)
    }

    /// The one that the sidecar has, or else the first that no instance has.
    fn sidecar_port(&self, parent: &Service) -> Result<u16, AgentError> {
        let old = self.service(&Key::new(&parent.namespace, &sidecar_id(&parent.id)));
        if let Some(old) = old.filter(|it| SIDECAR_PORTS.contains(&it.port)) {
            return Ok(old.port);
        }
        let snapshot = self.records.read();
        let ports = snapshot.view().tables().all(&INSTANCES).map(|it| it.service.port);
        let taken = BTreeSet::from_iter(ports.chain([parent.port]));
        let free = SIDECAR_PORTS.clone().find(|port| !taken.contains(port));
        free.ok_or(AgentError::NoPortLeft(*SIDECAR_PORTS.start(), *SIDECAR_PORTS.end()))
    }

    pub(super) fn deregister(&mut self, key: &Key, caller: &Caller) -> Result<(), AgentError> {
        let removal = |service: Arc<Service>| {
            TxnOp::service(Verb::Delete, &self.node.name, Service::clone(&service))
        };
        let own =
            self.service(key).map(removal).ok_or_else(|| AgentError::unknown_service(&key.id))?;
        let sidecar = Key::new(&key.namespace, &sidecar_id(&key.id));
        let has_sidecar = self.services.get(&sidecar).is_some_and(|it| it.is_sidecar);
        let sidecar = self.service(&sidecar).filter(|_| has_sidecar).map(removal);
        self.write_for(caller, vec![own])?;
        self.write(Vec::from_iter(sidecar));
        Ok(())
    }

    pub(super) fn add_check(
        &mut self,
        mut given: AgentCheck,
        caller: &Caller,
        now: Duration,
    ) -> Result<(), AgentError> {
        if !given.service_id.is_empty() {
            let service = self.service(&Key::new(&given.namespace, &given.service_id));
            let service = service.ok_or_else(|| AgentError::unknown_service(&given.service_id))?;
            given.service_id.clone_from(&service.id);
        }
        let check = self.running(given, &caller.credential, now);
        self.write_for(caller, vec![TxnOp::check(Verb::Set, check.record(&self.node.name))])?;
        self.insert(check);
        Ok(())
    }

    pub(super) fn remove_check(&mut self, key: &Key, caller: &Caller) -> Result<(), AgentError> {
        let check = self.check(key).ok_or_else(|| AgentError::unknown_check(&key.id))?;
        self.write_for(caller, vec![TxnOp::check(Verb::Delete, Check::clone(&check))])
    }

    pub(super) fn report(
        &mut self,
        key: &Key,
        (status, output): (CheckStatus, String),
        caller: &Caller,
        now: Duration,
    ) -> Result<(), AgentError> {
        let check = self.checks.get(key).ok_or_else(|| AgentError::unknown_check(&key.id))?;
        if caller.rules.is_some() {
            self.authorize(
                caller,
                &vec![TxnOp::check(Verb::Set, check.record(&self.node.name))].into(),
            )?;
        }
        if check.kind != Kind::Ttl {
            return Err(AgentError::NotTtl(check.given.id.clone()));
        }
        self.update(key, |check| check.reported(status, output, now));
        self.renewed.insert(key.clone());
        Ok(())
    }

    pub(super) fn pass_time(&mut self, now: Duration) {
        while let Some((_, key)) = self.deadlines.first().filter(|(at, _)| *at <= now).cloned() {
            let doomed = self.update(&key, |it| it.pass_time(now).then(|| Arc::clone(&it.given)));
            if let Some(check) = doomed.flatten() {
                let (service, check_id) = (&check.service_id, &check.id);
                tracing::info!(?service, check = ?check_id, "removing a service that has been critical for too long");
                _ = self.deregister(&Key::new(&check.namespace, service), &Caller::default());
            }
        }
    }

    /// A check as it would run if it were registered now.
    pub(super) fn running(
        &self,
        given: AgentCheck,
        credential: &Credential,
        now: Duration,
    ) -> Running {
        // Steps of the golden ratio fill the window evenly, however many there come to be.
        let (count, interval) = (self.checks.len() as u32, given.definition.interval);
        let window = (SPREAD * count).min(interval.max(SHORTEST_INTERVAL));
        let delay = window.mul_f64((f64::from(count) * 0.618_034).fract());
        let old = self.checks.get(&Key::new(&given.namespace, &given.id));
        let mut check = Running::new(given, credential.clone(), now, delay);
        if let Some(old) = old.filter(|_| check.kind != Kind::Maintenance) {
            check.succeed(old, now);
        }
        check
    }

    /// Its record must have been written.
    pub(super) fn insert(&mut self, check: Running) {
        let (given, how) = (Arc::clone(&check.given), check.definition());
        let key = Key::new(&given.namespace, &given.id);
        let is_news = self.checks.get(&key).is_none_or(|old| {
            !Arc::ptr_eq(&old.given, &given) || old.credential != check.credential
        });
        // The catalog may take under this credential what it refused under the last.
        if self.checks.get(&key).is_some_and(|old| old.credential != check.credential) {
            self.unsynced.insert(Item::Check(key.clone()));
        }
        self.remove(&key);
        if check.kind == Kind::Alias {
            if how.alias_node.is_empty() || same_name(&how.alias_node, &self.node.name) {
                let target = aliased(&given);
                self.local_aliases.insert((target.clone(), key.clone()));
                self.touched.insert(target);
            } else {
                self.remote_aliases.insert(key.clone(), Arc::clone(&given));
                self.remote_alias_changes += 1;
            }
        }
        self.reexposed.insert(Key::new(&given.namespace, &given.service_id));
        self.probes.extend(check.probe_at.map(|at| (at, key.clone())));
        self.deadlines.extend(check.deadline().map(|at| (at, key.clone())));
        self.unsaved.extend(is_news.then(|| Item::Check(key.clone())));
        self.checks.insert(key, check);
    }

    fn remove(&mut self, key: &Key) {
        let Some(check) = self.checks.remove(key) else { return };
        check.probe_at.map(|at| self.probes.remove(&(at, key.clone())));
        check.deadline().map(|at| self.deadlines.remove(&(at, key.clone())));
        self.local_aliases.remove(&(aliased(&check.given), key.clone()));
        self.remote_alias_changes += u64::from(self.remote_aliases.remove(key).is_some());
    }

    /// Changes a running check, and keeps its record and its places in the queues true.
    pub(super) fn update<T>(
        &mut self,
        key: &Key,
        edit: impl FnOnce(&mut Running) -> T,
    ) -> Option<T> {
        let check = self.checks.get_mut(key)?;
        let shown = |it: &Running| (it.status, it.published.clone(), it.exposure.clone());
        let (times, before) = ([check.probe_at, check.deadline()], shown(check));
        let outcome = edit(check);
        let queues = [(&mut self.probes, check.probe_at), (&mut self.deadlines, check.deadline())];
        for ((queue, new), old) in
            queues.into_iter().zip(times).filter(|((_, new), old)| new != old)
        {
            old.map(|at| queue.remove(&(at, key.clone())));
            queue.extend(new.map(|at| (at, key.clone())));
        }
        if (before.0, &before.1, &before.2) != (check.status, &check.published, &check.exposure) {
            let record = check.record(&self.node.name);
            self.write(vec![TxnOp::check(Verb::Set, record)]);
        }
        Some(outcome)
    }

    fn authorize(&self, caller: &Caller, command: &Command) -> Result<(), AgentError> {
        let Some(rules) = &caller.rules else { return Ok(()) };
        command.check_size()?;
        Ok(rules.authorize(self.records.read().view(), command)?)
    }

    fn write_for(&mut self, caller: &Caller, operations: Vec<TxnOp>) -> Result<(), AgentError> {
        let (before, command) = (self.records.read(), operations.into());
        self.authorize(caller, &command)?;
        self.records.apply(command)?;
        self.note_changes(&before);
        Ok(())
    }

    /// For records that have been admitted once, and so meet no limit.
    pub(super) fn write(&mut self, operations: Vec<TxnOp>) {
        if let Err(cause) = self.try_write(operations) {
            tracing::error!(cause = ?cause.to_string(), "the agent could not write its own records");
        }
    }

    pub(super) fn try_write(&mut self, operations: Vec<TxnOp>) -> Result<(), AgentError> {
        let before = self.records.read();
        self.records.replay(Edition::LATEST, operations.into())?;
        self.note_changes(&before);
        Ok(())
    }

    fn note_changes(&mut self, before: &CatalogSnapshot) {
        let (before, after) = (before.store_snapshot(), self.records.read());
        let mut items = Vec::new();
        for change in after.store_snapshot().changes_since(before, &INSTANCES) {
            for service in change.before().into_iter().chain(change.after()).map(|it| &it.service) {
                let key = Key::of_service(service);
                if let Some(proxy) = service.proxy.as_ref().filter(|it| it.expose.checks) {
                    self.reexposed.insert(Key::new(&key.namespace, &proxy.destination_service_id));
                }
                if change.after().is_none() {
                    self.services.remove(&key);
                }
                self.touched.insert(key.clone());
                items.push(Item::Service(key));
            }
        }
        for change in after.store_snapshot().changes_since(before, &CHECKS) {
            for check in change.before().into_iter().chain(change.after()) {
                if change.after().is_none() {
                    self.remove(&Key::of_check(check));
                }
                self.touched.insert(Key::new(&check.namespace, &check.service_id));
                items.push(Item::Check(Key::of_check(check)));
            }
        }
        self.unsaved.extend(items.iter().cloned());
        self.unsynced.extend(items);
    }
}

/// The instance that an alias mirrors.
pub(super) fn aliased(alias: &AgentCheck) -> Key {
    Key::new(&alias.namespace, &alias.definition.alias_service)
}
