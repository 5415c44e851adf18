//! This server's datacenter among the others.

use tokio::time::timeout;
use watchpost::CatalogView;
use watchpost::config::ConfigKind;
use watchpost::federation::IntentionFormat;

use super::error::ServerError;
use super::server::Server;
use crate::cluster::HOLD;
use crate::net::tasks::until_true;

impl Server {
    pub fn datacenter(&self) -> &str {
        &self.own.node.datacenter
    }

    pub fn primary_datacenter(&self) -> &str {
        self.remotes.primary().map_or(self.datacenter(), |primary| &primary.name)
    }

    /// An empty name stands for this one.
    pub fn require_own_datacenter(&self, name: &str) -> Result<(), ServerError> {
        let own = self.datacenter();
        if name.is_empty() || name.eq_ignore_ascii_case(own) {
            return Ok(());
        }
        Err(ServerError::Invalid(format!("No path to datacenter {name:?}: this is {own:?}")))
    }

    /// A secondary that has yet to copy its primary's intentions would allow the calls that they deny.
    pub async fn until_intentions_are_copied(&self) -> Result<(), ServerError> {
        let Some(primary) = self.remotes.primary() else { return Ok(()) };
        timeout(HOLD, until_true(&self.catalog, can_decide)).await.map_err(|_| {
            ServerError::Unavailable(format!(
                "this datacenter has yet to copy the intentions of its primary, {:?}: see \
                 /v1/replication/status",
                primary.name
            ))
        })
    }
}

/// A secondary records the format once it has the primary's entries, even if there are none.
fn can_decide(view: CatalogView<'_, '_>) -> bool {
    view.system_metadata(IntentionFormat::KEY).value.is_some()
        || !view.allows_by_default().value
        || !view.config_entries(ConfigKind::ServiceIntentions).value.is_empty()
}
