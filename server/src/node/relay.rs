//! Has the leader answer what only it can, such as the state of a peering's stream.
//!
//! A write to the catalog needs none of this: any member puts it in the log.

use tokio::time::{Instant, sleep};

use super::error::ServerError;
use super::server::Server;
use crate::cluster::{ASK_AGAIN_AFTER, CallError, Cluster, HOLD, Peer, no_leader};
use crate::net::tasks::jittered;

impl Server {
    /// Calls `ask` with the leader, and again while there is none or it changes. `None` if this
    /// server leads, and so must answer by itself.
    ///
    /// A call that broke off may have been carried out, so it is made again only if it `is_read`.
    pub async fn relay_to_leader<'s, T, F: Future<Output = Result<T, CallError>>>(
        &'s self,
        is_read: bool,
        ask: impl Fn(&'s Cluster, Peer) -> F,
    ) -> Result<Option<T>, ServerError> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        let deadline = Instant::now() + HOLD;
        loop {
            let contact = cluster.contact();
            let outcome = match contact.leader {
                Some(_) if contact.is_leader => return Ok(None),
                Some(leader) => ask(cluster, leader).await,
                None => Err(no_leader()),
            };
            let cause = match outcome {
                Ok(answer) => return Ok(Some(answer)),
                Err(cause) => cause,
            };
            let may_repeat = is_read || matches!(cause, CallError::NotTaken(_));
            if !may_repeat || Instant::now() >= deadline {
                return Err(ServerError::Unavailable(cause.to_string()));
            }
            sleep(jittered(ASK_AGAIN_AFTER)).await;
        }
    }
}
