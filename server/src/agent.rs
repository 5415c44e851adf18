//! The running server: its catalog, and who it is in there.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use uuid::Uuid;
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, SourceOptions};
use watchpost::{
    Applied, ApplyError, BuiltinCa, Catalog, CatalogView, Check, CheckStatus, Command, Node,
    NodeId, Permissions, Registration, SecretHash, Service, Signal, Token, VirtualIp,
};

use crate::http::ApiError;
use crate::routes::SharedQueries;

pub struct Agent {
    pub catalog: Catalog,
    pub node: Node,
    /// Where the server listens for HTTP.
    pub bound: SocketAddr,
    /// Ends every blocked query and gRPC stream.
    pub shutdown: Signal,
    pub queries: SharedQueries,
    pub manager: Manager,
    pub proxies: ConfigSource,
    /// The highest index that the catalog had before any restore.
    abandoned_index: AtomicU64,
    /// The server's own `consul` service.
    service: Service,
    /// The tokens of `--tokens`.
    tokens: Option<Vec<Token>>,
    virtual_ips: bool,
    /// The address of `--advertise`.
    advertise: Option<IpAddr>,
}

impl Agent {
    pub fn new(
        catalog: Catalog,
        datacenter: String,
        name: String,
        bound: SocketAddr,
        tokens: Option<Vec<Token>>,
        proxies: SourceOptions,
    ) -> Self {
        // Derived, so that a restarted server is the same node as the one in its snapshots.
        let id = Uuid::new_v5(&Uuid::NAMESPACE_DNS, format!("{name}.node.{datacenter}").as_bytes());
        let ca = Arc::new(BuiltinCa::new(&catalog));
        let manager = Manager::new(&catalog, ManagerOptions::new(&datacenter, ca));
        let node = Node::new(name, advertised(bound).ip().to_string())
            .with_id(NodeId::from_u128(id.as_u128()))
            .with_datacenter(datacenter);
        Self {
            catalog,
            node,
            bound,
            shutdown: Signal::new(),
            queries: SharedQueries::default(),
            proxies: ConfigSource::new(&manager, proxies),
            manager,
            abandoned_index: AtomicU64::new(0),
            service: Service::new("consul").with_port(bound.port()),
            tokens,
            virtual_ips: false,
            advertise: None,
        }
    }

    pub fn with_virtual_ips(self, virtual_ips: bool) -> Self {
        Self { virtual_ips, ..self }
    }

    pub fn with_advertise(mut self, advertise: Option<IpAddr>) -> Self {
        self.advertise = advertise;
        self.node.address = self.address().ip().to_string();
        self
    }

    /// Publishes the gRPC port where Consul's clients look for it.
    pub fn with_grpc_port(mut self, port: u16, tls: bool) -> Self {
        let key = if tls { "grpc_tls_port" } else { "grpc_port" };
        self.service = self.service.with_meta(key, port.to_string());
        self
    }

    /// Loaded data may hold the node's name under another ID, and defend it, so that one counts.
    pub fn node_id(&self, view: CatalogView<'_, '_>) -> Option<NodeId> {
        view.node(&self.node.name).value.and_then(|stored| stored.id).or(self.node.id)
    }

    /// Where clients reach the server.
    pub fn address(&self) -> SocketAddr {
        self.advertised(self.bound)
    }

    /// Where clients reach the listener at `bound`.
    pub fn advertised(&self, bound: SocketAddr) -> SocketAddr {
        self.advertise.map_or(advertised(bound), |ip| SocketAddr::new(ip, bound.port()))
    }

    /// Writes what any catalog must hold before this server serves it: its tokens, its node,
    /// its settings and a root certificate.
    pub async fn add_own_records(&self, catalog: &Catalog) -> Result<(), ApplyError> {
        if let Some(tokens) = &self.tokens {
            catalog.apply(Command::ReplaceTokens(tokens.clone()))?;
        }
        let alive = Check::new("serfHealth", CheckStatus::Passing).with_name("Serf Health Status");
        let mut own = Registration::new(self.node.clone())
            .with_service(self.service.clone())
            .with_check(alive);
        own.node.id = self.node_id(catalog.read().view());
        catalog.apply(own)?;
        if self.virtual_ips {
            let (key, value) = (VirtualIp::SWITCH.to_owned(), "true".to_owned());
            catalog.apply(Command::SetSystemMetadata { key, value })?;
        }
        // `catalog` may be a staged one, which the manager's authority does not write to.
        let roots = BuiltinCa::new(catalog).current_roots().await;
        roots.map(drop).map_err(|cause| ApplyError::Unavailable(cause.to_string()))
    }

    /// Replaces the catalog's contents with those of `staged`, and returns their last index.
    /// It holds the writer's lock, so run it on a thread that may block.
    pub async fn restore(&self, staged: &Catalog) -> Result<u64, ApplyError> {
        // Added before the swap, so that there is no moment without this server's tokens or a root.
        self.add_own_records(staged).await?;
        let snapshot = staged.read();
        self.abandoned_index.fetch_max(self.catalog.read().last_index(), Ordering::SeqCst);
        self.catalog.restore(&snapshot);
        Ok(snapshot.last_index())
    }

    /// A client that was between two requests during a restore would wait for an index that is gone.
    pub fn was_lost_in_a_restore(&self, index: u64) -> bool {
        index <= self.abandoned_index.load(Ordering::SeqCst)
            && index > self.catalog.read().last_index()
    }

    pub fn require_own_datacenter(&self, name: &str) -> Result<(), ApiError> {
        let own = &self.node.datacenter;
        if name.is_empty() || name.eq_ignore_ascii_case(own) {
            return Ok(());
        }
        Err(ApiError::bad_request(format_args!("No path to datacenter {name:?}: this is {own:?}")))
    }

    pub fn permissions(&self, secret: Option<SecretHash>) -> Result<Permissions, ApiError> {
        Ok(Permissions::resolve(self.catalog.read().view(), secret)?.value)
    }

    /// Applies a command for the caller who presented `secret`, if they may.
    pub async fn apply(
        self: Arc<Self>,
        secret: Option<SecretHash>,
        command: Command,
    ) -> Result<Result<Applied, ApplyError>, ApiError> {
        let command = command.with_default_datacenter(&self.node.datacenter);
        // A restore holds the writer's lock for a while, and must not stall the threads that serve reads.
        Ok(tokio::task::spawn_blocking(move || self.catalog.apply_as(secret, command)).await??)
    }
}

/// An address of every interface cannot be dialled, so loopback stands in for it.
fn advertised(bound: SocketAddr) -> SocketAddr {
    let ip = Some(bound.ip()).filter(|ip| !ip.is_unspecified());
    SocketAddr::new(ip.unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST)), bound.port())
}
