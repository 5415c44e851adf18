//! The running server: its catalog, who it is in there, and the systems on it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::http::StatusCode;
use tokio::task::{block_in_place, spawn_blocking};
use uuid::Uuid;
use watchpost::acl::{Permissions, SecretHash, Token};
use watchpost::certificates::BuiltinCa;
use watchpost::federation::{Federation, FederationOptions};
use watchpost::mesh::VirtualIp;
use watchpost::peering::suspend_foreign;
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, SourceOptions};
use watchpost::{
    Applied, Apply, ApplyError, Catalog, CatalogView, Check, CheckStatus, Command, Node, NodeId,
    Registration, Service, Signal,
};

use crate::address::advertised;
use crate::blank::is_blank;
use crate::blocked::SharedQueries;
use crate::cluster::{Caller, Cluster, HOLD, ThroughLog};
use crate::http::ApiError;
use crate::remote::Remotes;
use crate::roster;
use crate::tasks::until_fired;

pub const SERVER_SERVICE: &str = "consul";
pub const LIVENESS_CHECK: &str = "serfHealth";

pub struct Agent {
    pub catalog: Catalog,
    /// Present with `--data-dir`.
    pub cluster: Option<Arc<Cluster>>,
    /// Where the systems write.
    pub writer: Arc<dyn Apply>,
    pub ca: Arc<BuiltinCa>,
    pub node: Node,
    /// Where the server listens for HTTP.
    pub bound: SocketAddr,
    /// Fires once a member's flags and record have reached the catalog.
    pub settled: Signal,
    /// Ends every blocked query and gRPC stream.
    pub shutdown: Signal,
    pub queries: SharedQueries,
    pub remotes: Arc<Remotes>,
    pub federation: Federation,
    pub manager: Manager,
    pub proxies: ConfigSource,
    /// Those of `--tokens`, for a catalog that has none.
    pub tokens: Option<Vec<Token>>,
    /// Why tokens would not be safe with this server, if they would not.
    pub exposure: Option<String>,
    /// The bytes of imports that one peer may have.
    pub import_quota: usize,
    /// The server's own `consul` service.
    service: Service,
    virtual_ips: bool,
    advertise: Option<IpAddr>,
}

/// What the flags say of a server.
pub struct Settings {
    pub datacenter: String,
    pub node: String,
    pub http: SocketAddr,
    /// The port, and whether it speaks TLS.
    pub grpc: Option<(u16, bool)>,
    pub advertise: Option<IpAddr>,
    pub tokens: Option<Vec<Token>>,
    pub virtual_ips: bool,
    pub proxies: SourceOptions,
    pub remotes: Arc<Remotes>,
}

impl Agent {
    pub fn new(catalog: Catalog, cluster: Option<Arc<Cluster>>, settings: Settings) -> Self {
        let Settings { datacenter, node: name, http, advertise, remotes, .. } = settings;
        let writer: Arc<dyn Apply> = match &cluster {
            Some(cluster) => Arc::new(ThroughLog(Arc::clone(cluster))),
            None => Arc::new(catalog.clone()),
        };
        let ca = Arc::new(BuiltinCa::new(&catalog).with_apply(Arc::clone(&writer)));
        let options =
            ManagerOptions::new(&datacenter, ca.clone()).with_datacenters(remotes.clone());
        let manager = Manager::new(&catalog, options);
        let role = remotes.primary().map_or_else(FederationOptions::primary, |primary| {
            FederationOptions::secondary(&primary.name, remotes.clone())
        });
        // Derived, so that a restarted server is the same node as the one in its snapshots.
        let id = Uuid::new_v5(&Uuid::NAMESPACE_DNS, format!("{name}.node.{datacenter}").as_bytes());
        let node = Node::new(name, advertised(http, advertise).ip().to_string())
            .with_id(NodeId::from_u128(id.as_u128()))
            .with_datacenter(datacenter);
        let mut service = Service::new(SERVER_SERVICE).with_port(http.port());
        // This is where Consul's clients look for it.
        if let Some((port, tls)) = settings.grpc {
            service = service
                .with_meta(if tls { "grpc_tls_port" } else { "grpc_port" }, port.to_string());
        }
        Self {
            federation: Federation::new(&catalog, role.with_apply(Arc::clone(&writer))),
            proxies: ConfigSource::new(&manager, settings.proxies),
            catalog,
            cluster,
            writer,
            ca,
            node,
            bound: http,
            settled: Signal::new(),
            shutdown: Signal::new(),
            queries: SharedQueries::default(),
            remotes,
            manager,
            service,
            tokens: settings.tokens,
            exposure: None,
            import_quota: usize::MAX,
            virtual_ips: settings.virtual_ips,
            advertise,
        }
    }

    pub fn with_exposure(self, exposure: Option<String>) -> Self {
        Self { exposure, ..self }
    }

    pub fn with_import_quota(self, import_quota: usize) -> Self {
        Self { import_quota, ..self }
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
        advertised(bound, self.advertise)
    }

    /// What the flags ask to have in the catalog.
    pub fn settings(&self) -> Vec<Command> {
        let (key, value) = (VirtualIp::SWITCH.to_owned(), "true".to_owned());
        Vec::from_iter(self.virtual_ips.then_some(Command::set_system_metadata(key, value)))
    }

    pub fn own_registration(&self, view: CatalogView<'_, '_>) -> Registration {
        let mut own = Registration::new(self.node.clone())
            .with_service(self.service.clone())
            .with_check(liveness_check(CheckStatus::Passing));
        own.node.id = self.node_id(view);
        own
    }

    /// Writes what any catalog must hold before this server serves it: its settings, its node and
    /// a root certificate.
    pub async fn add_own_records(&self, catalog: &Catalog) -> Result<(), ApplyError> {
        self.settings().into_iter().try_for_each(|setting| catalog.apply(setting).map(drop))?;
        catalog.apply(self.own_registration(catalog.read().view()))?;
        // `catalog` may be a staged one, which the server's own authority does not write to.
        let roots = BuiltinCa::new(catalog).current_roots().await;
        roots.map(drop).map_err(|cause| ApplyError::Unavailable(cause.to_string()))
    }

    /// Replaces the catalog's contents with those of `staged`, and returns their last index.
    pub async fn restore(&self, staged: &Catalog) -> Result<u64, ApiError> {
        let current = self.catalog.read();
        // The time is also above the writes that come before the swap.
        staged.skip_to(unused_index().max(current.last_index()));
        for correction in roster::on_restore(current.view(), staged.read().view()) {
            staged.apply(correction)?;
        }
        suspend_foreign(staged, current.view())?;
        drop(current);
        // Added before the swap, so that there is no moment without this server's tokens or a root.
        self.add_own_records(staged).await?;
        // A backup must not revive a token that has been revoked since.
        let tokens = self.catalog.read().view().tokens().value;
        if !tokens.is_empty() {
            staged.apply(Command::ReplaceTokens(
                tokens.iter().map(|it| Token::clone(it)).collect(),
            ))?;
        } else if let Some(cause) = &self.exposure
            && staged.read().view().has_tokens().value
        {
            return Err(ApiError::bad_request(format_args!(
                "the snapshot has tokens, but {cause}"
            )));
        }
        let snapshot = staged.read();
        let index = snapshot.last_index();
        match &self.cluster {
            Some(cluster) => cluster.restore(snapshot, false).await?,
            None => block_in_place(|| self.catalog.restore(&snapshot)),
        }
        Ok(index)
    }

    /// A member starts with an empty catalog, which has no tokens and so would allow everything.
    pub fn is_servable(&self) -> bool {
        let lacks_tokens =
            || self.tokens.is_some() && !self.catalog.read().view().has_tokens().value;
        self.cluster.as_ref().is_none_or(|cluster| cluster.has_replayed_log())
            && !is_blank(&self.catalog)
            && !lacks_tokens()
    }

    pub async fn until_servable(&self) -> Result<(), ApiError> {
        if !self.is_servable() {
            _ = tokio::time::timeout(HOLD, until_fired(&self.settled)).await;
        }
        let cause = "No cluster leader: this server has not joined a cluster yet";
        self.is_servable()
            .then_some(())
            .ok_or_else(|| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause))
    }

    pub fn primary_datacenter(&self) -> &str {
        self.remotes.primary().map_or(&self.node.datacenter, |primary| &primary.name)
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
        if let Some(cluster) = &self.cluster {
            return Ok(cluster.write(Caller::Client(secret), &command).await?);
        }
        // A restore holds the writer's lock for a while, and must not stall the threads that serve reads.
        Ok(spawn_blocking(move || self.catalog.apply_as(secret, command)).await??)
    }
}

/// The time in microseconds, which is above every index that has been given out, in any run. So no
/// client takes a later one for the one that it has.
pub fn unused_index() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

pub fn liveness_check(status: CheckStatus) -> Check {
    Check::new(LIVENESS_CHECK, status).with_name("Serf Health Status")
}
