//! What each query should give, found by filtering the model's sorted lists.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use watchpost::{Check, CheckStatus, Node, Service, ServiceKind};

use crate::model::{Key, Records, check_key, host, instance_key, node_key, owner_key, same};
use crate::query::{Lens, Query, Row};

/// The records that a lens shows.
pub struct Visible<'a> {
    records: &'a Records,
    passing: bool,
    /// In the scope, whether selected or not.
    candidates: Vec<&'a Arc<Node>>,
    nodes: Vec<&'a Arc<Node>>,
    instances: Vec<(&'a Arc<Node>, &'a Arc<Service>)>,
    checks: Vec<&'a Arc<Check>>,
}

fn is(left: &str, right: &str) -> bool {
    left.eq_ignore_ascii_case(right)
}

fn reaches(service: &Service, name: &str) -> bool {
    match &service.proxy {
        Some(proxy) if service.kind == ServiceKind::ConnectProxy => {
            is(&proxy.destination_service_name, name)
        }
        _ => service.connect.native && is(&service.name, name),
    }
}

impl<'a> Visible<'a> {
    pub fn new(records: &'a Records, lens: &Lens) -> Self {
        let covers = |wanted: &str, name: &str| wanted == "*" || is(wanted, name);
        let in_scope = |node: &&Arc<Node>| {
            is(lens.scope.peer_name(), &node.peer)
                && covers(lens.scope.partition(), &node.partition)
        };
        let candidates = Vec::from_iter(records.nodes.iter().filter(in_scope));
        let mut nodes = candidates.clone();
        nodes.retain(|node| !lens.in_zone_a || node.meta["zone"] == "a");
        let node_of = |key: Key<'_>| {
            let node = nodes.iter().copied().find(|node| same(&node_key(node), &host(key)));
            node.filter(|_| covers(lens.scope.namespace(), key[2]))
        };
        let instances = (records.instances.iter())
            .filter(|(_, it)| lens.tags.iter().all(|tag| it.tags.iter().any(|has| is(has, tag))))
            .filter_map(|(node, it)| Some((node_of(instance_key(node, it))?, it)))
            .collect();
        let checks = records.checks.iter().filter(|it| node_of(check_key(it)).is_some()).collect();
        Self { records, passing: lens.passing, candidates, nodes, instances, checks }
    }

    pub fn answer(&self, query: Query) -> Vec<Row> {
        let node = |node: &Arc<Node>| Row::Node(Arc::clone(node));
        let info = |node: &Arc<Node>| self.contents(node, true);
        let metadata = self.records.metadata.iter().cloned();
        match query {
            Query::Nodes => self.nodes(|_| true, node),
            Query::Node(name) => first(self.nodes(|it| is(&it.name, name), node)),
            Query::NodeById(id) => self.nodes(|it| it.id == Some(id), node),
            Query::NodeServices(text) => {
                first(self.nodes(|it| self.answers_to(it, text), |it| self.contents(it, false)))
            }
            Query::NodeInfo(name) => first(self.nodes(|it| is(&it.name, name), info)),
            Query::NodeDump => self.nodes(|_| true, info),
            Query::Health(name) => self.health(|it| is(&it.name, name)),
            Query::ConnectHealth(name) => self.health(|it| reaches(it, name)),
            Query::HealthOfKind(kind) => self.health(|it| it.kind == kind),
            Query::ServiceDump => self.health(|_| true),
            Query::ServiceNodes(name) => self.on_nodes(|it| is(&it.name, name)),
            Query::ConnectServiceNodes(name) => self.on_nodes(|it| reaches(it, name)),
            Query::Service(node, id) => {
                let found =
                    self.instances.iter().find(|(on, it)| is(&on.name, node) && is(&it.id, id));
                Vec::from_iter(found.map(|(_, it)| Row::Service(Arc::clone(it))))
            }
            Query::Services => self.tags_by_name(|_| true),
            Query::ServicesWhere(zone) => self.tags_by_name(|node| node.meta["zone"] == zone),
            Query::ServiceNames => self
                .names(|_| true)
                .into_values()
                .map(|(name, _)| Row::Name(name, vec![]))
                .collect(),
            Query::Checks => self.checks(|_| true),
            Query::Check(node, id) => first(self.checks(|it| is(&it.node, node) && is(&it.id, id))),
            Query::NodeChecks(node) => self.checks(|it| is(&it.node, node)),
            Query::ServiceChecks(name) => self.checks(|it| is(&it.service_name, name)),
            Query::ChecksInState(status) => self.checks(|it| it.status == status),
            Query::Metadata(key) => {
                metadata.filter(|it| is(&it.0, key)).map(Row::Metadata).collect()
            }
            Query::AllMetadata => metadata.map(Row::Metadata).collect(),
        }
    }

    fn nodes(&self, wanted: impl Fn(&Node) -> bool, row: impl Fn(&Arc<Node>) -> Row) -> Vec<Row> {
        self.nodes.iter().copied().filter(|node| wanted(node)).map(row).collect()
    }

    /// By its name, or by a prefix of its ID that fits no other name or ID in its partition.
    fn answers_to(&self, node: &Node, text: &str) -> bool {
        let id_fits = |node: &Node| {
            text.len() >= 2 && node.id.is_some_and(|id| is(&id.to_string()[..text.len()], text))
        };
        let is_rival = |other: &&Arc<Node>| {
            is(&other.partition, &node.partition)
                && other.name != node.name
                && (is(&other.name, text) || id_fits(other))
        };
        is(&node.name, text) || (id_fits(node) && !self.candidates.iter().any(is_rival))
    }

    fn contents(&self, node: &Arc<Node>, with_checks: bool) -> Row {
        let services = self.instances.iter().filter(|(on, _)| Arc::ptr_eq(on, node));
        let checks = (self.checks.iter().copied())
            .filter(|check| with_checks && same(&host(check_key(check)), &node_key(node)));
        let services = services.map(|(_, service)| Arc::clone(service)).collect();
        Row::Joined(Arc::clone(node), services, checks.cloned().collect())
    }

    fn on_nodes(&self, wanted: impl Fn(&Service) -> bool) -> Vec<Row> {
        let found = self.instances.iter().filter(|(_, service)| wanted(service));
        found
            .map(|&(node, it)| Row::Joined(Arc::clone(node), vec![Arc::clone(it)], vec![]))
            .collect()
    }

    fn health(&self, wanted: impl Fn(&Service) -> bool) -> Vec<Row> {
        let mut rows = Vec::new();
        for &(node, service) in self.instances.iter().filter(|(_, service)| wanted(service)) {
            // A node's own checks count in every namespace.
            let all = || self.records.checks.iter();
            let of_node = all().filter(|it| {
                it.service_id.is_empty() && same(&host(check_key(it)), &node_key(node))
            });
            let own = all().filter(|it| same(&owner_key(it), &instance_key(&node.name, service)));
            let checks = Vec::from_iter(of_node.chain(own).cloned());
            if !self.passing || checks.iter().all(|check| check.status == CheckStatus::Passing) {
                rows.push(Row::Joined(Arc::clone(node), vec![Arc::clone(service)], checks));
            }
        }
        rows
    }

    fn tags_by_name(&self, wanted: impl Fn(&Node) -> bool) -> Vec<Row> {
        let by_spelling = BTreeMap::from_iter(self.names(wanted).into_values());
        by_spelling.into_iter().map(|(name, tags)| Row::Name(name, Vec::from_iter(tags))).collect()
    }

    /// The first spelling and all tags, by lower-cased name.
    fn names(
        &self,
        wanted: impl Fn(&Node) -> bool,
    ) -> BTreeMap<String, (String, BTreeSet<String>)> {
        let mut names = BTreeMap::new();
        for (_, service) in self.instances.iter().filter(|(node, _)| wanted(node)) {
            let unseen = (service.name.clone(), BTreeSet::new());
            let (_, tags) = names.entry(service.name.to_lowercase()).or_insert(unseen);
            tags.extend(service.tags.iter().cloned());
        }
        names
    }

    fn checks(&self, wanted: impl Fn(&Check) -> bool) -> Vec<Row> {
        self.checks.iter().copied().filter(|it| wanted(it)).cloned().map(Row::Check).collect()
    }
}

fn first(mut rows: Vec<Row>) -> Vec<Row> {
    rows.truncate(1);
    rows
}
