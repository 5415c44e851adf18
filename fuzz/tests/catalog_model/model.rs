//! The catalog's rules for writes, on plain lists with no indexes and no counters.

use std::sync::Arc;

use watchpost::{
    Check, CheckStatus, Command, Deregistration, Node, Registration, Service, TxnOp, TxnResult,
    Verb,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records {
    pub nodes: Vec<Arc<Node>>,
    /// Each with its node's name.
    pub instances: Vec<(String, Arc<Service>)>,
    pub checks: Vec<Arc<Check>>,
    /// Key, value, create index and modify index.
    pub metadata: Vec<(String, String, u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Invalid,
    MissingNode,
    MissingService,
    MissingCheck,
    NameReserved,
    IdTaken,
    Stale,
}

/// A command at work on a copy of the records, which is thrown away if the command fails.
#[derive(Debug)]
pub struct Draft {
    pub records: Records,
    pub wrote: bool,
    /// The transaction's operation in hand.
    pub position: Option<usize>,
    pub situations: Vec<&'static str>,
    index: u64,
}

/// Peer, partition, namespace, node and ID. A node has neither a namespace nor an ID.
pub type Key<'a> = [&'a str; 5];

pub fn same(left: &[&str], right: &[&str]) -> bool {
    left.iter().zip(right).all(|(left, right)| left.eq_ignore_ascii_case(right))
}

pub fn node_key(node: &Node) -> Key<'_> {
    [&node.peer, &node.partition, "", &node.name, ""]
}

pub fn instance_key<'a>(node: &'a str, service: &'a Service) -> Key<'a> {
    [&service.peer, &service.partition, &service.namespace, node, &service.id]
}

pub fn check_key(check: &Check) -> Key<'_> {
    [&check.peer, &check.partition, &check.namespace, &check.node, &check.id]
}

pub fn owner_key(check: &Check) -> Key<'_> {
    [&check.peer, &check.partition, &check.namespace, &check.node, &check.service_id]
}

pub fn host([peer, partition, _, node, _]: Key<'_>) -> Key<'_> {
    [peer, partition, "", node, ""]
}

fn tidy<const N: usize>(names: [&mut String; N]) {
    names.into_iter().filter(|name| name.eq_ignore_ascii_case("default")).for_each(String::clear);
}

fn tidied(mut operation: TxnOp) -> TxnOp {
    match &mut operation {
        TxnOp::Node { node, .. } => tidy([&mut node.partition]),
        TxnOp::Service { service: it, .. } => tidy([&mut it.partition, &mut it.namespace]),
        TxnOp::Check { check: it, .. } => tidy([&mut it.partition, &mut it.namespace]),
        other => panic!("{other:?} is not modelled"),
    }
    operation
}

impl Records {
    pub fn node(&self, key: Key<'_>) -> Option<Arc<Node>> {
        self.nodes.iter().find(|node| same(&node_key(node), &host(key))).cloned()
    }

    fn instance(&self, key: Key<'_>) -> Option<Arc<Service>> {
        let found = self.instances.iter().find(|(node, it)| same(&instance_key(node, it), &key));
        found.map(|(_, service)| Arc::clone(service))
    }

    fn check(&self, key: Key<'_>) -> Option<Arc<Check>> {
        self.checks.iter().find(|check| same(&check_key(check), &key)).cloned()
    }

    /// Of the record that an operation names, or 0.
    pub fn modify_index(&self, operation: &TxnOp) -> u64 {
        let found = match &tidied(operation.clone()) {
            TxnOp::Node { node, .. } => self.node(node_key(node)).map(|it| it.modify_index),
            TxnOp::Service { node, service, .. } => {
                self.instance(instance_key(node, service)).map(|it| it.modify_index)
            }
            TxnOp::Check { check, .. } => self.check(check_key(check)).map(|it| it.modify_index),
            _ => None,
        };
        found.unwrap_or(0)
    }

    fn sort(&mut self) {
        self.nodes.sort_by_cached_key(|it| node_key(it).map(str::to_lowercase));
        self.instances
            .sort_by_cached_key(|(node, it)| instance_key(node, it).map(str::to_lowercase));
        self.checks.sort_by_cached_key(|it| check_key(it).map(str::to_lowercase));
        self.metadata.sort_by_cached_key(|entry| entry.0.to_lowercase());
    }
}

/// Returns the old record from the function if the new one says the same, and else stamps the new.
macro_rules! stamp_or_return {
    ($draft:ident, $new:ident, $old:expr) => {
        ($new.create_index, $new.modify_index) = ($draft.index, $draft.index);
        if let Some(old) = $old {
            ($new.create_index, $new.modify_index) = (old.create_index, old.modify_index);
            if $new == **old {
                return Ok(Arc::clone(old));
            }
            $new.modify_index = $draft.index;
        }
        $draft.wrote = true;
    };
}

impl Draft {
    pub fn new(records: &Records, index: u64) -> Self {
        Self { records: records.clone(), wrote: false, position: None, situations: vec![], index }
    }

    pub fn apply(&mut self, command: Command) -> Result<Vec<TxnResult>, Refusal> {
        let mut results = Vec::new();
        match command {
            Command::Register(request) if request.node.peer.is_empty() => {
                self.register(*request)?;
            }
            Command::Import(request) if !request.node.peer.is_empty() => {
                self.situations.push("import");
                self.register(*request)?;
            }
            Command::Register(_) | Command::Import(_) => return Err(Refusal::Invalid),
            Command::Deregister(request) => self.deregister(&request),
            Command::Txn(operations) => {
                for (position, operation) in operations.into_iter().enumerate() {
                    self.position = Some(position);
                    results.extend(self.operate(operation)?);
                }
            }
            Command::SetSystemMetadata { key, value, .. } => self.set_metadata(&key, Some(value)),
            Command::DeleteSystemMetadata { key, .. } => self.set_metadata(&key, None),
            other => panic!("{other:?} is not modelled"),
        }
        self.records.sort();
        Ok(results)
    }

    pub fn operate(&mut self, operation: TxnOp) -> Result<Option<TxnResult>, Refusal> {
        let found = self.records.modify_index(&operation);
        let operation = tidied(operation);
        let (verb, expected) = match &operation {
            TxnOp::Node { verb, node, .. } => (*verb, node.modify_index),
            TxnOp::Service { verb, service, .. } => (*verb, service.modify_index),
            TxnOp::Check { verb, check, .. } => (*verb, check.modify_index),
            other => panic!("{other:?} is not modelled"),
        };
        match verb {
            Verb::Cas if found == expected => self.note("swap won", found != 0),
            Verb::DeleteCas if found == expected && found != 0 => self.note("delete-cas won", true),
            Verb::Cas | Verb::DeleteCas => return Err(Refusal::Stale),
            _ => {}
        }
        if matches!(verb, Verb::Delete | Verb::DeleteCas) {
            self.note("record came and went in one command", found == self.index);
            match &operation {
                TxnOp::Node { node, .. } => self.delete_node(node_key(node)),
                TxnOp::Service { node, service, .. } => {
                    self.delete_instance(instance_key(node, service));
                }
                TxnOp::Check { check, .. } => self.delete_check(check_key(check)),
                _ => {}
            }
            return Ok(None);
        }
        let (get, records) = (verb == Verb::Get, &self.records);
        Ok(Some(match operation {
            TxnOp::Node { node, .. } if get => {
                let by_id = |it: &&Arc<Node>| {
                    it.id == node.id && same(&node_key(it)[..2], &node_key(&node)[..2])
                };
                let found = match node.id {
                    Some(_) => records.nodes.iter().find(by_id).cloned(),
                    None => records.node(node_key(&node)),
                };
                TxnResult::Node(found.ok_or(Refusal::MissingNode)?)
            }
            TxnOp::Service { node, service, .. } if get => {
                let found = records.instance(instance_key(&node, &service));
                TxnResult::Service(found.ok_or(Refusal::MissingService)?)
            }
            TxnOp::Check { check, .. } if get => {
                TxnResult::Check(records.check(check_key(&check)).ok_or(Refusal::MissingCheck)?)
            }
            TxnOp::Node { node, .. } => TxnResult::Node(self.put_node(node)?),
            TxnOp::Service { node, service, .. } => {
                TxnResult::Service(self.put_instance(&node, service)?)
            }
            TxnOp::Check { check, .. } => TxnResult::Check(self.put_check(check)?),
            other => panic!("{other:?} is not modelled"),
        }))
    }

    fn note(&mut self, situation: &'static str, reached: bool) {
        self.situations.extend(reached.then_some(situation));
    }

    fn register(&mut self, request: Registration) -> Result<(), Refusal> {
        let mut node = request.node;
        tidy([&mut node.partition]);
        if !request.skip_node_update || self.records.node(node_key(&node)).is_none() {
            self.put_node(node.clone())?;
        }
        if let Some(mut service) = request.service {
            tidy([&mut service.namespace]);
            self.put_instance(
                &node.name,
                service.with_peer(&node.peer).with_partition(&node.partition),
            )?;
        }
        for mut check in request.checks {
            tidy([&mut check.namespace]);
            let check = check.with_peer(&node.peer).with_partition(&node.partition);
            self.put_check(check.with_node(&node.name))?;
        }
        Ok(())
    }

    fn deregister(&mut self, request: &Deregistration) {
        let key = |id| [&*request.peer, &request.partition, &request.namespace, &request.node, id];
        if !request.service_id.is_empty() {
            self.delete_instance(key(&request.service_id));
        } else if !request.check_id.is_empty() {
            self.delete_check(key(&request.check_id));
        } else {
            self.delete_node(key(""));
        }
    }

    fn put_node(&mut self, mut node: Node) -> Result<Arc<Node>, Refusal> {
        let holder = self.records.node(node_key(&node));
        let has_its_id = |it: &&Arc<Node>| it.id == node.id && same(&[&it.peer], &[&node.peer]);
        let known = node.id.and(self.records.nodes.iter().find(has_its_id)).cloned();
        let serf = self.records.check([&node.peer, &node.partition, "", &node.name, "serfHealth"]);
        let alive = serf.is_some_and(|check| check.status != CheckStatus::Critical);
        let other_id = holder.as_ref().is_some_and(|it| it.id.is_some() && it.id != node.id);
        match &known {
            Some(known) if same(&node_key(known), &node_key(&node)) => {}
            Some(known) if !same(&[&known.partition], &[&node.partition]) => {
                return Err(Refusal::IdTaken);
            }
            Some(_) if alive => return Err(Refusal::NameReserved),
            Some(known) => {
                self.note("node renamed", true);
                self.note("node renamed onto another", holder.is_some());
                self.delete_node(node_key(known));
            }
            None if node.id.is_none() => self.note("node ID erased", other_id),
            None if other_id && alive => return Err(Refusal::NameReserved),
            None => self.note("name taken over", other_id),
        }
        stamp_or_return!(self, node, known.as_ref().or(holder.as_ref()));
        let node = Arc::new(node);
        self.records.nodes.retain(|it| !same(&node_key(it), &node_key(&node)));
        self.records.nodes.push(Arc::clone(&node));
        Ok(node)
    }

    fn put_instance(&mut self, node: &str, mut service: Service) -> Result<Arc<Service>, Refusal> {
        self.records.node(instance_key(node, &service)).ok_or(Refusal::MissingNode)?;
        let old = self.records.instance(instance_key(node, &service));
        stamp_or_return!(self, service, &old);
        if let Some(old) = old {
            self.note("instance renamed", !same(&[&old.name], &[&service.name]));
            self.note("instance changed kind", old.kind != service.kind);
            let targets = old.proxy.as_ref().zip(service.proxy.as_ref());
            self.note("proxy retargeted", targets.is_some_and(|(old, new)| old != new));
        }
        let service = Arc::new(service);
        let key = instance_key(node, &service);
        self.records.instances.retain(|(node, it)| !same(&instance_key(node, it), &key));
        self.records.instances.push((node.to_owned(), Arc::clone(&service)));
        Ok(service)
    }

    fn put_check(&mut self, mut check: Check) -> Result<Arc<Check>, Refusal> {
        self.records.node(check_key(&check)).ok_or(Refusal::MissingNode)?;
        if !check.service_id.is_empty() {
            let owner = self.records.instance(owner_key(&check)).ok_or(Refusal::MissingService)?;
            (check.service_name, check.service_tags) = (owner.name.clone(), owner.tags.clone());
        }
        let old = self.records.check(check_key(&check));
        stamp_or_return!(self, check, &old);
        self.note(
            "check moved",
            old.is_some_and(|old| !same(&owner_key(&old), &owner_key(&check))),
        );
        let check = Arc::new(check);
        self.delete_check(check_key(&check));
        self.records.checks.push(Arc::clone(&check));
        Ok(check)
    }

    fn delete_node(&mut self, key: Key<'_>) {
        let is_on_it = |other: Key<'_>| same(&host(other), &host(key));
        let Records { nodes, instances, checks, .. } = &mut self.records;
        self.wrote |= remove(nodes, |node| is_on_it(node_key(node)));
        remove(checks, |check| is_on_it(check_key(check)));
        let had_instances = remove(instances, |(node, it)| is_on_it(instance_key(node, it)));
        self.note("node deleted with instances", had_instances);
    }

    fn delete_instance(&mut self, key: Key<'_>) {
        let Records { instances, checks, .. } = &mut self.records;
        self.wrote |= remove(instances, |(node, it)| same(&instance_key(node, it), &key));
        remove(checks, |check| same(&owner_key(check), &key));
    }

    fn delete_check(&mut self, key: Key<'_>) {
        self.wrote |= remove(&mut self.records.checks, |check| same(&check_key(check), &key));
    }

    fn set_metadata(&mut self, key: &str, value: Option<String>) {
        let entries = &mut self.records.metadata;
        let old = entries.iter().find(|entry| entry.0.eq_ignore_ascii_case(key));
        if old.map(|old| (&*old.0, &old.1)) != value.as_ref().map(|value| (key, value)) {
            let created = old.map_or(self.index, |old| old.2);
            remove(entries, |entry| entry.0.eq_ignore_ascii_case(key));
            entries.extend(value.map(|value| (key.to_owned(), value, created, self.index)));
            self.wrote = true;
        }
    }
}

/// Returns whether anything was removed.
fn remove<T>(rows: &mut Vec<T>, doomed: impl Fn(&T) -> bool) -> bool {
    let before = rows.len();
    rows.retain(|row| !doomed(row));
    rows.len() < before
}
