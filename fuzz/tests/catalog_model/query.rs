//! Every query of the catalog as data, with one shape for all their results.

use std::sync::Arc;

use watchpost::{
    CatalogView, Check, CheckStatus, Indexed, Node, NodeId, NodeInfo, Scope, Selection, Service,
    ServiceHealth, ServiceKind, ServiceNode, SystemMetadata,
};

use crate::steps::IDS;

type Name = &'static str;

#[derive(Clone, Copy, Debug)]
pub enum Query {
    Nodes,
    Node(Name),
    NodeById(NodeId),
    NodeServices(Name),
    NodeInfo(Name),
    NodeDump,
    Health(Name),
    ConnectHealth(Name),
    HealthOfKind(ServiceKind),
    ServiceDump,
    ServiceNodes(Name),
    ConnectServiceNodes(Name),
    Service(Name, Name),
    Services,
    /// Of the instances whose node is in this zone.
    ServicesWhere(Name),
    ServiceNames,
    Checks,
    Check(Name, Name),
    NodeChecks(Name),
    ServiceChecks(Name),
    ChecksInState(CheckStatus),
    Metadata(Name),
    AllMetadata,
}

/// A scope and a selection.
#[derive(Clone, Debug, Default)]
pub struct Lens {
    pub scope: Scope,
    pub tags: Vec<Name>,
    pub in_zone_a: bool,
    pub passing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Row {
    Node(Arc<Node>),
    Service(Arc<Service>),
    Check(Arc<Check>),
    Joined(Arc<Node>, Vec<Arc<Service>>, Vec<Arc<Check>>),
    Name(String, Vec<String>),
    Metadata((String, String, u64, u64)),
}

/// Arguments are spelled unlike most records.
pub fn all() -> Vec<Query> {
    use Query::*;
    let mut all = vec![Nodes, NodeDump, ServiceDump, Services, ServiceNames, Checks];
    all.extend([Metadata("K"), AllMetadata, ServicesWhere("a")]);
    for node in ["Ab", "BIRCH", "cedar"] {
        all.extend([Node(node), NodeServices(node), NodeInfo(node), NodeChecks(node)]);
    }
    all.extend([Service("ab", "I1"), Service("Birch", "i2")]);
    all.extend([Check("CEDAR", "c1"), Check("birch", "serfhealth")]);
    all.extend(IDS.map(NodeById));
    all.extend(["AB1", "cd", "c", "ab200000-0000-0000-0000-000000000000"].map(NodeServices));
    for name in ["WEB", "api", "db"] {
        all.extend([Health(name), ConnectHealth(name), ServiceChecks(name)]);
        all.extend([ServiceNodes(name), ConnectServiceNodes(name)]);
    }
    let kinds = [ServiceKind::Typical, ServiceKind::ConnectProxy, ServiceKind::MeshGateway];
    all.extend(kinds.map(HealthOfKind));
    let states = [CheckStatus::Passing, CheckStatus::Warning, CheckStatus::Critical];
    all.extend(states.map(ChecksInState));
    all
}

impl Lens {
    pub fn of(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    pub fn selection(&self) -> Selection {
        let mut selection = self.tags.iter().fold(Selection::new(), |all, &tag| all.with_tag(tag));
        if self.in_zone_a {
            selection = selection.with_node_meta("zone", "a");
        }
        if self.passing { selection.passing() } else { selection }
    }

    pub fn is_wild(&self) -> bool {
        self.scope.partition() == "*" || self.scope.namespace() == "*"
    }

    pub fn selects(&self) -> bool {
        !self.tags.is_empty() || self.in_zone_a || self.passing
    }
}

impl Query {
    pub fn kind(self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    }

    /// Whether its result shows all that it reads. Lists of names read whole instances, and a
    /// search by ID passes over other partitions' nodes and may find two.
    pub fn shows_all_it_reads(self) -> bool {
        match self {
            Self::Services | Self::ServicesWhere(_) | Self::ServiceNames | Self::NodeById(_) => {
                false
            }
            Self::NodeServices(name) => matches!(name, "BIRCH" | "cedar" | "c"),
            _ => true,
        }
    }

    pub fn ask(self, view: CatalogView<'_, '_>) -> Indexed<Vec<Row>> {
        let health = |it: ServiceHealth| Row::Joined(it.node, vec![it.service], it.checks);
        let on_node = |it: ServiceNode| Row::Joined(it.node, vec![it.service], vec![]);
        let info = |it: NodeInfo| Row::Joined(it.node, it.services, it.checks);
        let entry = |it: Arc<SystemMetadata>| {
            Row::Metadata((it.key.clone(), it.value.clone(), it.create_index, it.modify_index))
        };
        match self {
            Self::Nodes => rows(view.nodes(), Row::Node),
            Self::Node(name) => rows(view.node(name), Row::Node),
            Self::NodeById(id) => rows(view.node_by_id(id), Row::Node),
            Self::NodeServices(name) => {
                rows(view.node_services(name), |it| Row::Joined(it.node, it.services, vec![]))
            }
            Self::NodeInfo(name) => rows(view.node_info(name), info),
            Self::NodeDump => rows(view.node_dump(), info),
            Self::Health(name) => rows(view.health(name), health),
            Self::ConnectHealth(name) => rows(view.connect_health(name), health),
            Self::HealthOfKind(kind) => rows(view.health_of_kind(kind), health),
            Self::ServiceDump => rows(view.service_dump(), health),
            Self::ServiceNodes(name) => rows(view.service_nodes(name), on_node),
            Self::ConnectServiceNodes(name) => rows(view.connect_service_nodes(name), on_node),
            Self::Service(node, id) => rows(view.service(node, id), Row::Service),
            Self::Services => {
                rows(view.services(), |(name, tags)| Row::Name(name, Vec::from_iter(tags)))
            }
            Self::ServicesWhere(zone) => {
                let found = view.services_where(|it| it.node.meta["zone"] == zone);
                rows(found, |(name, tags)| Row::Name(name, Vec::from_iter(tags)))
            }
            Self::ServiceNames => rows(view.service_names(), |name| Row::Name(name, vec![])),
            Self::Checks => rows(view.checks(), Row::Check),
            Self::Check(node, id) => rows(view.check(node, id), Row::Check),
            Self::NodeChecks(node) => rows(view.node_checks(node), Row::Check),
            Self::ServiceChecks(name) => rows(view.service_checks(name), Row::Check),
            Self::ChecksInState(status) => rows(view.checks_in_state(status), Row::Check),
            Self::Metadata(key) => rows(view.system_metadata(key), entry),
            Self::AllMetadata => rows(view.all_system_metadata(), entry),
        }
    }
}

fn rows<I: IntoIterator>(found: Indexed<I>, row: impl Fn(I::Item) -> Row) -> Indexed<Vec<Row>> {
    found.map(|found| found.into_iter().map(row).collect())
}
