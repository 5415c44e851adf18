//! What a member's files give its cluster: the first catalog, and the first tokens.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};
use watchpost::acl::{Token, TokenChanges};
use watchpost::{Catalog, Command};

use super::server::Server;
use super::tokens::log_changes;
use crate::cluster::{Caller, Cluster, Freshness, is_blank, until_seeded};
use crate::net::tasks::jittered;

const RETRY_AFTER: Duration = Duration::from_millis(100);

pub struct Seed {
    /// With what `--load`, `--legacy-intentions` and `--tokens` gave, if anything.
    pub catalog: Catalog,
    /// From `--reset-tokens`.
    pub tokens_to_reset: Option<u64>,
}

impl Seed {
    pub(super) async fn offer(self, server: &Server, cluster: &Cluster) -> Result<()> {
        self.offer_catalog(server, cluster).await?;
        if let Some(tokens) = &server.tokens {
            while !self.offer_tokens(tokens, &server.catalog, cluster).await {
                sleep(jittered(RETRY_AFTER)).await;
            }
        }
        Ok(())
    }

    /// The first write is a whole catalog, so that there is never one without its tokens.
    async fn offer_catalog(&self, server: &Server, cluster: &Cluster) -> Result<()> {
        let (catalog, mut was_offered) = (&server.catalog, false);
        while is_blank(catalog) {
            let is_new = cluster.catch_up(Freshness::Leased).await.is_ok() && is_blank(catalog);
            if is_new && cluster.should_seed().await {
                cluster.until_upgraded().await;
                server.own.add_to(&self.catalog).await?;
                was_offered = true;
                _ = cluster.restore(self.catalog.read(), true).await;
            }
            _ = timeout(jittered(RETRY_AFTER), until_seeded(catalog)).await;
        }
        if cluster.has_seed && !was_offered {
            tracing::warn!(
                "--load and --legacy-intentions are ignored, since the cluster is not new"
            );
        }
        Ok(())
    }

    /// The file may be out of date, so it replaces no token unasked. Says whether that is settled.
    async fn offer_tokens(&self, tokens: &[Token], catalog: &Catalog, cluster: &Cluster) -> bool {
        if cluster.catch_up(Freshness::Leased).await.is_err() {
            return false;
        }
        let stored = catalog.read().view().tokens();
        let changes = TokenChanges::between(&stored.value, tokens);
        let (caller, author) = if changes == TokenChanges::default() {
            return true;
        } else if stored.value.is_empty() {
            // Having no secret, it is refused if another member's tokens come first.
            (Caller::Client(None), "--tokens")
        } else if self.tokens_to_reset == Some(stored.index) {
            (Caller::Server, "--reset-tokens")
        } else {
            tracing::warn!(
                "--tokens is ignored, since the catalog has other tokens: change them with \
                 `watchpost token`, or if every operator's secret is lost, add --reset-tokens {}",
                stored.index
            );
            return true;
        };
        let written = cluster.write(caller, &Command::ReplaceTokens(tokens.to_vec())).await;
        let is_written = matches!(written, Ok(Ok(_)));
        if is_written {
            log_changes(author, &changes);
        }
        is_written
    }
}
