//! While a server leads, it listens for the agents of all nodes.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use watchpost::NodeId;
use watchpost::agent::Heartbeats;
use watchpost::runtime::Clock;

use super::server::Server;

/// Silence is no event, so it is looked for on a tick.
const TICK: Duration = Duration::from_secs(2);

impl Server {
    /// Returns false if the catalog has no node of this name and ID. Only the leader's hearing counts.
    pub fn hear(&self, node: &str, id: Option<NodeId>) -> bool {
        self.heartbeats.lock().hear(self.catalog.read().view(), node, id, Clock::system().uptime())
    }

    /// Marks the nodes whose agents have gone silent, whenever this server leads.
    pub async fn watch_agents(&self) -> Infallible {
        let mut led_in = None;
        loop {
            sleep(TICK).await;
            let term = match &self.cluster {
                Some(cluster) => cluster.term().filter(|_| cluster.contact().is_leader),
                None => Some(0),
            };
            if std::mem::replace(&mut led_in, term) != term {
                *self.heartbeats.lock() = Heartbeats::new();
            }
            if term.is_none() {
                continue;
            }
            // Its own agent runs, even if someone has removed the record that shows it to be a server.
            if let Some(own) = self.catalog.read().view().node(&self.own.node.name).value {
                self.hear(&own.name, own.id);
            }
            let now = Clock::system().uptime();
            let due = self.heartbeats.lock().corrections(self.catalog.read().view(), now);
            // Together, so that they share the log's syncs. The next tick tries again.
            let writes = due.into_iter().map(|command| self.apply_own(command));
            _ = timeout(TICK, join_all(writes)).await;
        }
    }
}
