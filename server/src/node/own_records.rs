//! What a server keeps in the catalog about itself: its node, its service and its flags.

use uuid::Uuid;
use watchpost::certificates::BuiltinCa;
use watchpost::mesh::VirtualIp;
use watchpost::{
    ApplyError, Catalog, CatalogView, Check, CheckStatus, Command, Node, NodeId, Registration,
    Service,
};

use super::settings::Settings;

pub const SERVER_SERVICE: &str = "consul";

pub struct OwnRecords {
    pub node: Node,
    service: Service,
    virtual_ips: bool,
}

impl OwnRecords {
    pub(super) fn new(settings: &Settings) -> Self {
        let Settings { datacenter, node: name, http, advertised, .. } = settings;
        // Derived, so that a restarted server is the same node as the one in its snapshots.
        let id = Uuid::new_v5(&Uuid::NAMESPACE_DNS, format!("{name}.node.{datacenter}").as_bytes());
        let node = Node::new(name, advertised.address(*http).ip().to_string())
            .with_id(NodeId::from_u128(id.as_u128()))
            .with_datacenter(datacenter);
        let mut service = Service::new(SERVER_SERVICE).with_port(http.port());
        if let Some(grpc) = settings.grpc {
            // This is where Consul's clients look for it.
            let key = if advertised.has_tls() { "grpc_tls_port" } else { "grpc_port" };
            service = service.with_meta(key, grpc.port().to_string());
        }
        Self { node, service, virtual_ips: settings.virtual_ips }
    }

    /// Loaded data may hold the node's name under another ID, and defend it, so that one counts.
    pub fn node_id(&self, view: CatalogView<'_, '_>) -> Option<NodeId> {
        view.node(&self.node.name).value.and_then(|stored| stored.id).or(self.node.id)
    }

    /// What the flags ask to have in the system metadata.
    pub(super) fn switches(&self) -> Vec<Command> {
        let switch = Command::set_system_metadata(VirtualIp::SWITCH, "true");
        Vec::from_iter(self.virtual_ips.then_some(switch))
    }

    pub(super) fn registration(&self, view: CatalogView<'_, '_>) -> Registration {
        let mut own = Registration::new(self.node.clone())
            .with_service(self.service.clone())
            .with_check(Check::liveness(CheckStatus::Passing));
        own.node.id = self.node_id(view);
        own
    }

    /// Writes what any catalog must hold before this server serves it: these, and a root certificate.
    pub(super) async fn add_to(&self, catalog: &Catalog) -> Result<(), ApplyError> {
        for switch in self.switches() {
            catalog.apply(switch)?;
        }
        catalog.apply(self.registration(catalog.read().view()))?;
        // `catalog` may be a staged one, which the server's own authority does not write to.
        let roots = BuiltinCa::new(catalog).current_roots().await;
        roots.map(drop).map_err(|cause| ApplyError::Unavailable(cause.to_string()))
    }
}
