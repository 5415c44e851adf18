//! Writes that callers ask for.

use tokio::task::spawn_blocking;
use watchpost::acl::SecretHash;
use watchpost::{Applied, ApplyError, Command};

use super::error::ServerError;
use super::server::Server;
use crate::cluster::Caller;

impl Server {
    /// Applies a command for the caller who presented `secret`, and returns once this server's
    /// catalog has it. The outer error is for a caller who may not, and the inner one for a command
    /// that cannot be.
    pub async fn apply(
        &self,
        secret: Option<SecretHash>,
        command: Command,
    ) -> Result<Result<Applied, ApplyError>, ServerError> {
        let command = command.with_default_datacenter(self.datacenter());
        if let Some(cluster) = &self.cluster {
            return Ok(cluster.write(Caller::Client(secret), &command).await?);
        }
        // A restore holds the writer's lock for a while, and must not stall the threads that serve reads.
        let catalog = self.catalog.clone();
        let judged = spawn_blocking(move || catalog.apply_as(secret, command)).await?;
        Ok(judged?)
    }

    /// Applies a command of the server's own, which is tried again if it is still due later.
    pub(super) async fn apply_own(&self, command: Command) {
        match &self.cluster {
            Some(cluster) => _ = cluster.write(Caller::Server, &command).await,
            None => {
                let catalog = self.catalog.clone();
                _ = spawn_blocking(move || catalog.apply(command)).await;
            }
        }
    }
}
