//! One round: all is read from Consul before anything is written.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::report::Report;
use super::state::Import;
use super::{mesh, nodes, rights};

/// What a round looks at.
#[derive(Clone, Copy, Default)]
pub(super) struct Due {
    pub mesh: bool,
    /// Those that have changed in Consul.
    pub nodes: bool,
    /// Every node, since Watchpost may have changed.
    pub afresh: bool,
}

impl Due {
    pub const ALL: Self = Self { mesh: true, nodes: true, afresh: true };
}

impl Import {
    pub async fn once(&mut self) -> Result<Report> {
        self.round(Due::ALL).await
    }

    pub(super) async fn round(&mut self, due: Due) -> Result<Report> {
        let Self { consul, watchpost, .. } = self;
        rights::of_watchpost(watchpost).await?;
        let (proof, trust_domain) =
            (rights::of_consul(consul).await?, consul.trust_domain().await?);
        self.ledger.bind(&consul.origin, &trust_domain, &watchpost.origin)?;
        let datacenter = common_datacenter(consul, watchpost).await?;
        let mesh = if due.mesh { Some(mesh::read(consul).await?) } else { None };
        let dump = if due.nodes { Some(consul.get(nodes::DUMP).await?.ok()?.body) } else { None };
        let rows = dump.as_deref().map(nodes::rows).transpose()?;
        let is_steady = proof == rights::of_consul(consul).await?
            && trust_domain == consul.trust_domain().await?;
        ensure!(is_steady, "Consul's token or cluster changed while it was read: try again");

        let report = self.copy(due, mesh, rows, &datacenter, !trust_domain.is_empty()).await;
        // After a failure too, as some writes may have been made.
        self.ledger.save()?;
        report
    }

    async fn copy(
        &mut self,
        due: Due,
        mesh: Option<mesh::Mesh>,
        rows: Option<Vec<nodes::Row<'_>>>,
        datacenter: &str,
        is_mesh_on: bool,
    ) -> Result<Report> {
        let mut report = Report::default();
        // First, so that no instance is there before the intentions that guard it.
        if let Some(mut mesh) = mesh {
            self.mesh_paths = std::mem::take(&mut mesh.paths);
            report.add(self.copy_mesh(mesh, is_mesh_on).await?);
        }
        if due.afresh {
            self.copied.clear();
        }
        if let Some(rows) = rows {
            report.add(self.copy_nodes(rows, datacenter).await?);
        }
        Ok(report)
    }
}

/// Nodes and chains name their datacenter, so under another name no answer would be the same.
async fn common_datacenter(consul: &Endpoint, watchpost: &Endpoint) -> Result<String> {
    let servers: Value = consul.read("catalog/service/consul").await?;
    let theirs =
        servers[0]["Datacenter"].as_str().context("Consul lists no server of its own yet")?;
    let own: Value = watchpost.read("agent/self").await?;
    let ours = own["Config"]["Datacenter"].as_str().unwrap_or_default();
    ensure!(
        ours.eq_ignore_ascii_case(theirs),
        "Consul's datacenter is {theirs:?}, and Watchpost's is {ours:?}: start Watchpost with the \
         same --datacenter"
    );
    Ok(ours.to_owned())
}
