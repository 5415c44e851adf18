//! Replaces the catalog with a snapshot, keeping what belongs to the present: servers, peerings and tokens.

use tokio::task::block_in_place;
use watchpost::Catalog;
use watchpost::acl::keep_tokens;
use watchpost::peering::suspend_foreign;

use super::error::ServerError;
use super::index::unused_index;
use super::member_records;
use super::server::Server;

impl Server {
    /// Replaces the catalog's contents with those of `staged`, and returns their last index.
    pub async fn restore(&self, staged: &Catalog) -> Result<u64, ServerError> {
        let current = self.catalog.read();
        // The time is also above the writes that come before the swap.
        staged.skip_to(unused_index().max(current.last_index()));
        for correction in member_records::on_restore(current.view(), staged.read().view()) {
            staged.apply(correction)?;
        }
        suspend_foreign(staged, current.view())?;
        drop(current);
        // Added before the swap, so that there is no moment without this server's tokens or a root.
        self.own.add_to(staged).await?;
        if let Some(command) = keep_tokens(self.catalog.read().view()) {
            staged.apply(command)?;
        }

        let snapshot = staged.read();
        if let Some(cause) = &self.exposure
            && snapshot.view().has_tokens().value
        {
            return Err(ServerError::Invalid(format!("the snapshot has tokens, but {cause}")));
        }
        let index = snapshot.last_index();
        match &self.cluster {
            Some(cluster) => cluster.restore(snapshot, false).await?,
            None => block_in_place(|| self.catalog.restore(&snapshot)),
        }
        Ok(index)
    }
}
