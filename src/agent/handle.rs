//! The agent as its host sees it.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use watchpost_store::Live;

use super::backlog::Backlog;
use super::error::{AgentError, LinkError};
use super::jobs;
use super::key::{Item, Key};
use super::link::{Credential, Link};
use super::options::AgentOptions;
use super::probe::Probe;
use super::registration::{complete_check, sidecar_id};
use super::shared::{Machines, Progress, Shared, until};
use super::state::{Caller, State};
use crate::acl::Authorizer;
use crate::catalog::Catalog;
use crate::model::{
    Access, AgentCheck, Check, CheckStatus, Node, Resource, Scope, Service, ServiceDefinition,
};
use crate::runtime::{Job, Watched};

/// Holds what runs on one node, runs its checks, and keeps the catalog in step with both.
///
/// A request takes effect here at once, whether or not the catalog can be reached. Clones are the
/// same agent, and dropping the last stops it and leaves the catalog as it is.
#[derive(Clone)]
#[must_use = "dropping the last clone stops it"]
pub struct Agent {
    shared: Arc<Shared>,
    /// What runs here, as records.
    records: Catalog,
    node: Arc<Node>,
    caller: Caller,
    scope: Scope,
    _jobs: Arc<Vec<Job>>,
}

impl Agent {
    /// Starts the agent of `node`.
    ///
    /// # Errors
    ///
    /// If the node is invalid, or its storage cannot be read.
    pub fn start(
        node: Node,
        link: Arc<dyn Link>,
        options: AgentOptions,
    ) -> Result<Self, AgentError> {
        let AgentOptions { clock, storage, host } = options;
        let saved = storage.as_ref().map(|it| it.load()).transpose();
        let saved = saved.map_err(|cause| AgentError::Storage(cause.to_string()))?;
        let state = State::new(node.clone(), if host.is_some() { 0 } else { fastrand::u64(1..) })?;
        let records = state.records.clone();
        let shared = Arc::new(Shared {
            machines: Mutex::new(Machines { state, backlog: Backlog::new(host) }),
            clock,
            link,
            storage,
            next_probe: Watched::default(),
            next_deadline: Watched::default(),
            has_checks: Watched::default(),
            registrations: Watched::default(),
            syncing: Watched::default(),
            saving: Watched::default(),
        });
        shared.edit(|it, _| it.state.load(&saved.unwrap_or_default(), shared.now()))?;
        let (_jobs, node) = (Arc::new(jobs::start(&shared)), Arc::new(node));
        Ok(Self { shared, records, node, caller: Caller::default(), scope: Scope::local(), _jobs })
    }

    /// The same agent, for a caller who may do only what `rules` allow, and sees only what they
    /// let it read. What it registers is written to the catalog under `credential`.
    pub fn acting_for(&self, rules: impl Authorizer + 'static, credential: Credential) -> Self {
        Self { caller: Caller { rules: Some(Arc::new(rules)), credential }, ..self.clone() }
    }

    /// The same agent, with the namespace of `scope` for IDs, and for definitions that name none.
    pub fn in_scope(&self, scope: &Scope) -> Self {
        Self { scope: scope.clone(), ..self.clone() }
    }

    /// Its node.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Adds an instance with its checks and its sidecar, or replaces the one with its ID. A check
    /// that is there already keeps its status. Returns whether the instance is new.
    ///
    /// # Errors
    ///
    /// If the definition is invalid or past a limit, or the caller may not. Nothing changes then.
    pub fn register(&self, mut definition: ServiceDefinition) -> Result<bool, AgentError> {
        definition.service = definition.service.with_default_scope(&self.scope);
        self.shared.edit(|it, now| it.state.register(definition, &self.caller, now))
    }

    /// As [`register`](Self::register), and then waits until that has [settled](Self::settled).
    ///
    /// # Errors
    ///
    /// Also if the storage fails, or the catalog refuses the instance or its sidecar. A new
    /// instance that is refused is removed again.
    pub async fn register_and_settle(
        &self,
        definition: ServiceDefinition,
    ) -> Result<(), AgentError> {
        let mut service = definition.service.clone().with_default_scope(&self.scope);
        service.normalize();
        let key = Key::of_service(&service);
        let sidecar = definition.sidecar.as_ref().map(|_| sidecar_id(&service.id));
        let keys = [key.clone()].into_iter().chain(sidecar.map(|id| Key::new(&key.namespace, &id)));
        let is_new = self.register(definition)?;
        let undo = |state: &mut State| state.deregister(&key, &Caller::default());
        self.confirm(keys.map(Item::Service).collect(), is_new.then_some(undo)).await
    }

    /// Removes an instance with its checks and its sidecar.
    ///
    /// # Errors
    ///
    /// If there is no such instance, or the caller may not.
    pub fn deregister(&self, service_id: &str) -> Result<(), AgentError> {
        self.shared.edit(|it, _| it.state.deregister(&self.key(service_id), &self.caller))
    }

    /// Adds a check to the node or to one of its instances, or replaces the one with its ID.
    ///
    /// # Errors
    ///
    /// If the check is invalid, its instance is unknown, or the caller may not.
    pub fn register_check(&self, check: AgentCheck) -> Result<(), AgentError> {
        self.add_check(check).map(drop)
    }

    /// As [`register_and_settle`](Self::register_and_settle), for a check.
    ///
    /// # Errors
    ///
    /// As for [`register_check`](Self::register_check), and if the storage fails or the catalog refuses it.
    pub async fn register_check_and_settle(&self, check: AgentCheck) -> Result<(), AgentError> {
        let (key, is_new) = self.add_check(check)?;
        let undo = |state: &mut State| state.remove_check(&key, &Caller::default());
        self.confirm(vec![Item::Check(key.clone())], is_new.then_some(undo)).await
    }

    /// Removes a check.
    ///
    /// # Errors
    ///
    /// If there is no such check, or the caller may not.
    pub fn deregister_check(&self, check_id: &str) -> Result<(), AgentError> {
        self.shared.edit(|it, _| it.state.remove_check(&self.key(check_id), &self.caller))
    }

    /// Gives a TTL check its status, and starts its time again.
    ///
    /// # Errors
    ///
    /// If there is no such TTL check, the status is `Maintenance`, or the caller may not.
    pub fn report(
        &self,
        check_id: &str,
        status: CheckStatus,
        output: impl Into<String>,
    ) -> Result<(), AgentError> {
        if status > CheckStatus::Critical {
            let cause = "Status must be passing, warning or critical".to_owned();
            return Err(AgentError::InvalidCheck(cause));
        }
        let (key, result) = (self.key(check_id), (status, output.into()));
        self.shared.edit(|it, now| it.state.report(&key, result, &self.caller, now))
    }

    /// Takes an instance out of service for `reason`, or with `None` puts it back. An empty ID
    /// stands for the whole node.
    ///
    /// # Errors
    ///
    /// If there is no such instance, or the caller may not.
    pub fn set_maintenance(
        &self,
        service_id: &str,
        reason: Option<&str>,
    ) -> Result<(), AgentError> {
        let found = self.shared.machines.lock().state.service(&self.key(service_id));
        let check = match found {
            _ if service_id.is_empty() => maintenance("Node", reason).with_id("_node_maintenance"),
            None => return Err(AgentError::unknown_service(service_id)),
            Some(service) => AgentCheck {
                namespace: service.namespace.clone(),
                ..maintenance("Service", reason)
            }
            .with_id(format!("_service_maintenance:{}", service.id))
            .for_service(&service.id),
        };
        if reason.is_some() {
            return self.shared.edit(|it, now| it.state.add_check(check, &self.caller, now));
        }
        let key = Key::new(&check.namespace, &check.id);
        match self.shared.edit(|it, _| it.state.remove_check(&key, &self.caller)) {
            Err(AgentError::UnknownCheck(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// The instances, by ID.
    pub fn services(&self) -> Vec<Arc<Service>> {
        let snapshot = self.records.read();
        let found = snapshot.view().in_scope(&self.scope).node_services(&self.node.name).value;
        found.into_iter().flat_map(|it| it.services).filter(|it| self.may_read(&it.name)).collect()
    }

    /// The instance with this ID.
    pub fn service(&self, id: &str) -> Option<Arc<Service>> {
        let found = self.records.read().view().in_scope(&self.scope).service(&self.node.name, id);
        found.value.filter(|it| self.may_read(&it.name))
    }

    /// A live query for the instance with this ID, whatever the caller may read.
    pub fn follow_service(&self, id: &str) -> Live<Option<Arc<Service>>> {
        let (node, scope, id) = (Arc::clone(&self.node), self.scope.clone(), id.to_owned());
        self.records.live(move |view| view.in_scope(&scope).service(&node.name, &id).value)
    }

    /// The checks by ID, each with its latest output, which the catalog may get later.
    pub fn checks(&self) -> Vec<Arc<Check>> {
        let all = self.records.read().view().in_scope(&self.scope).node_checks(&self.node.name);
        self.readable(all.value)
    }

    /// As [`checks`](Self::checks), for those that bear on one instance: the node's, then its own.
    pub fn checks_of(&self, service: &Service) -> Vec<Arc<Check>> {
        let (snapshot, key) = (self.records.read(), Key::of_service(service));
        let scope = key.scope();
        let of = |id| snapshot.view().in_scope(&scope).instance_checks(&self.node.name, id);
        let mut all = [of(""), of(&key.id)].concat();
        all.retain(|_| self.may_read(&service.name));
        self.with_output(all)
    }

    /// Waits until some probes are due. Call it in a loop, and carry each out in a task of its own.
    /// Dropping the future loses nothing.
    pub async fn due_probes(&self) -> Vec<Probe> {
        loop {
            self.shared.until_due(&self.shared.next_probe).await;
            let due = self.shared.edit(|it, now| Probe::take_due(&self.shared, &mut it.state, now));
            if !due.is_empty() {
                return due;
            }
        }
    }

    /// Waits until the changes so far are in the storage, and have been offered to the catalog.
    /// It does not wait for a catalog that cannot be reached, which gets them later.
    ///
    /// # Errors
    ///
    /// If the storage fails. The agent goes on trying.
    pub async fn settled(&self) -> Result<(), AgentError> {
        let [synced, saved] = [&self.shared.syncing, &self.shared.saving].map(|progress| {
            let asked = progress.peek().asked;
            until(progress, move |it: &Progress| it.done >= asked || it.failure.is_some())
        });
        let saved = saved.await.failure;
        synced.await;
        saved.map_or(Ok(()), |cause| Err(AgentError::Storage(cause)))
    }

    /// As [`settled`](Self::settled), and also saves how much of each TTL is left, which otherwise
    /// may lag by ten seconds. Call it before you stop.
    ///
    /// # Errors
    ///
    /// If the storage fails.
    pub async fn flush(&self) -> Result<(), AgentError> {
        self.shared.edit(|it, _| jobs::save_renewals(it));
        self.settled().await
    }

    /// Why the catalog does not take the instance with this ID, if it does not. It is offered again
    /// every 30 seconds.
    pub fn refusal(&self, service_id: &str) -> Option<LinkError> {
        self.shared
            .machines
            .lock()
            .backlog
            .refused
            .get(&Item::Service(self.key(service_id)))
            .cloned()
    }

    /// Why nothing can be written to the catalog now, if that is so.
    pub fn outage(&self) -> Option<String> {
        self.shared.syncing.peek().failure
    }

    /// Gives the check's key, and whether it is new.
    fn add_check(&self, mut check: AgentCheck) -> Result<(Key, bool), AgentError> {
        self.scope.fill(&mut check.partition, &mut check.namespace);
        complete_check(&mut check)?;
        let key = Key::new(&check.namespace, &check.id);
        self.shared.edit(|it, now| {
            let is_new = !it.state.checks.contains_key(&key);
            it.state.add_check(check, &self.caller, now).map(|()| (key, is_new))
        })
    }

    async fn confirm(
        &self,
        items: Vec<Item>,
        undo: Option<impl FnOnce(&mut State) -> Result<(), AgentError>>,
    ) -> Result<(), AgentError> {
        self.settled().await?;
        let refusal = {
            let refused = &self.shared.machines.lock().backlog.refused;
            items.iter().find_map(|item| refused.get(item).cloned())
        };
        let Some(refusal) = refusal else { return Ok(()) };
        if let Some(undo) = undo {
            // It fails only if someone has removed the record meanwhile.
            _ = self.shared.edit(|it, _| undo(&mut it.state));
            self.settled().await?;
        }
        Err(AgentError::Link(refusal))
    }

    fn key(&self, id: &str) -> Key {
        Key::new(self.scope.namespace(), id)
    }

    fn allows(&self, resource: Resource<'_>) -> bool {
        self.caller.rules.as_ref().is_none_or(|rules| rules.access(resource) >= Access::Read)
    }

    fn may_read(&self, service: &str) -> bool {
        self.allows(Resource::Service(service))
    }

    fn readable(&self, mut checks: Vec<Arc<Check>>) -> Vec<Arc<Check>> {
        checks.retain(|check| match &*check.service_id {
            "" => self.allows(Resource::Node(&check.node)),
            _ => self.may_read(&check.service_name),
        });
        self.with_output(checks)
    }

    fn with_output(&self, mut checks: Vec<Arc<Check>>) -> Vec<Arc<Check>> {
        let state = &self.shared.machines.lock().state;
        for check in &mut checks {
            if let Some(it) =
                state.checks.get(&Key::of_check(check)).filter(|it| it.output != check.output)
            {
                let latest = Arc::make_mut(check);
                (latest.status, latest.output) = (it.status, it.output.clone());
            }
        }
        checks
    }
}

fn maintenance(of: &str, reason: Option<&str>) -> AgentCheck {
    let notes = match reason.unwrap_or_default() {
        "" => format!(
            "Maintenance mode is enabled for this {}, but no reason was provided. This is a default message.",
            of.to_lowercase()
        ),
        reason => reason.to_owned(),
    };
    AgentCheck::default().with_name(format!("{of} Maintenance Mode")).with_notes(notes)
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("node", &self.node.name).finish_non_exhaustive()
    }
}
