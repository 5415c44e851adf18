//! An agent's way to the catalog.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::{or, pending};
use serde::{Deserialize, Serialize};
use watchpost_store::WatchSet;

use super::error::LinkError;
use crate::acl::{Authorizer, Permissions};
use crate::catalog::{AgentChanges, AgentNode, Apply, Catalog, CatalogView, Command, Edition};
use crate::model::{Secret, SecretHash};
use crate::runtime::{BoxFuture, SourceError, Updates};

/// Nothing signals that a log's edition has risen.
const LOOK_AT_EDITION_EVERY: Duration = Duration::from_secs(1);

/// Under whose rights an agent reads or writes. An instance is written under those of whoever
/// registered it, so an agent needs no right to the services on its node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Credential {
    /// The agent's own.
    #[default]
    Own,
    /// Those of a caller without a secret.
    Anonymous,
    /// Those of this secret, where the catalog is in the same process.
    Hash(SecretHash),
    /// Those of this secret, where it must be presented again. It is kept in the agent's storage.
    Secret(Secret),
}

impl Credential {
    /// What the caller presented, or `None` for the agent itself.
    pub fn presented(&self) -> Option<Option<SecretHash>> {
        match self {
            Self::Own => None,
            Self::Anonymous => Some(None),
            Self::Hash(hash) => Some(Some(*hash)),
            Self::Secret(secret) => Some(Some(SecretHash::of(secret.reveal()))),
        }
    }
}

/// Reads and writes a catalog for an agent. Implement it to reach one over a network.
pub trait Link: Send + Sync {
    /// [`CatalogView::agent_node`], now and after each change or restore, less what is not
    /// [readable](Authorizer::readable).
    fn follow(&self, node: &str, credential: &Credential) -> Box<dyn Updates<AgentNode>>;

    /// Applies the changes, as a [`Command`].
    fn write(
        &self,
        changes: AgentChanges,
        credential: Credential,
    ) -> BoxFuture<'_, Result<(), LinkError>>;
}

/// A link to a catalog in the same process. The agent's own credential may do everything.
#[derive(Clone)]
pub struct CatalogLink {
    catalog: Catalog,
    apply: Arc<dyn Apply>,
}

impl CatalogLink {
    /// A link that writes straight to `catalog`.
    pub fn new(catalog: &Catalog) -> Self {
        Self { catalog: catalog.clone(), apply: Arc::new(catalog.clone()) }
    }

    /// Sends writes through `apply`, which must lead to the same catalog.
    #[must_use]
    pub fn with_apply(self, apply: Arc<dyn Apply>) -> Self {
        Self { apply, ..self }
    }

    fn carries_changes(&self) -> bool {
        self.apply.edition() >= Edition::V2
    }

    /// The command for `changes`, in a form that the log can carry now.
    pub fn command(&self, changes: AgentChanges) -> Command {
        if self.carries_changes() {
            return changes.into();
        }
        changes.into_operations(self.catalog.read().view()).into()
    }
}

impl Link for CatalogLink {
    fn follow(&self, node: &str, credential: &Credential) -> Box<dyn Updates<AgentNode>> {
        let (link, node, credential) = (self.clone(), node.to_owned(), credential.clone());
        Box::new(NodeUpdates { link, node, credential, read: None, awaits_upgrade: false })
    }

    fn write(
        &self,
        changes: AgentChanges,
        credential: Credential,
    ) -> BoxFuture<'_, Result<(), LinkError>> {
        Box::pin(async move {
            let command = self.command(changes);
            if let Some(secret) = credential.presented() {
                let snapshot = self.catalog.read();
                let caller = Permissions::resolve(snapshot.view(), secret)?.value;
                caller.authorize(snapshot.view(), &command)?;
            }
            self.apply.apply_async(command).await?;
            Ok(())
        })
    }
}

impl fmt::Debug for CatalogLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CatalogLink").finish_non_exhaustive()
    }
}

struct NodeUpdates {
    link: CatalogLink,
    node: String,
    credential: Credential,
    read: Option<WatchSet>,
    awaits_upgrade: bool,
}

impl NodeUpdates {
    /// The agent must then claim what it wrote as nobody's, or it could never remove that.
    async fn until_upgraded(&self) {
        if !self.awaits_upgrade {
            return pending().await;
        }
        while !self.link.carries_changes() {
            self.link.catalog.clock().pause(LOOK_AT_EDITION_EVERY).elapsed().await;
        }
    }

    fn read(&self, view: CatalogView<'_, '_>) -> Result<AgentNode, SourceError> {
        let node = view.agent_node(&self.node);
        let Some(secret) = self.credential.presented() else { return Ok(node) };
        let caller = Permissions::resolve(view, secret).map_err(SourceError::new)?.value;
        Ok(caller.readable([node]).pop().unwrap_or_default())
    }
}

impl Updates<AgentNode> for NodeUpdates {
    fn next(&mut self) -> BoxFuture<'_, Result<AgentNode, SourceError>> {
        Box::pin(async move {
            if let Some(read) = &self.read {
                or(async { _ = read.changed().await }, self.until_upgraded()).await;
            }
            self.awaits_upgrade = !self.link.carries_changes();
            let watch = WatchSet::named("agent");
            let node = self.read(self.link.catalog.read().watching(&watch));
            self.read = Some(watch);
            node
        })
    }
}
