//! Telling the peer that a peering is deleted, at once or when it is next in reach.

use std::time::{Duration, SystemTime};

use futures_lite::future::{or, pending, yield_now};
use watchpost_store::WatchSet;

use super::redial::Redial;
use super::shared::{Shared, wait_while};
use super::{Code, Connection, Message, Peering, Status};
use crate::catalog::PeeringOp;
use crate::model::{PeeringSecrets, Secret};

/// How long a peer that is away is dialled for.
const PATIENCE: Duration = Duration::from_secs(30 * 24 * 3600);

impl Shared {
    /// Tells the peer, and waits for it to hang up. Only the side that dials learns for sure that
    /// it was heard, so the other stays ready to say it again.
    pub(super) async fn say_farewell(&self, connection: &Connection, peering: &Peering) -> Status {
        let tell = async {
            _ = connection.send(Message::Terminated).await;
            pending().await
        };
        let drain = async {
            while connection.recv().await? != Message::Terminated {
                yield_now().await;
            }
            Ok(())
        };
        let ending = self.in_time(or(tell, drain)).await;
        let was_heard = ending.err().is_none_or(|status| status.code == Code::OK);
        if was_heard && peering.dials() {
            self.forget(&peering.id).await;
        }
        Status::new(Code::ABORTED, "the peering is deleted")
    }

    /// Dials a deleted peering's peer until it knows, or this server stops leading.
    pub(super) async fn dial_to_say_farewell(&self, id: &str) {
        let mut redial = Redial::new();
        let is_due = |watch: &WatchSet| self.untold(id, watch).is_some();
        while let Some((peering, secret)) = self.untold(id, &WatchSet::new()) {
            let opened = self.open(redial.destination(&peering), &peering, secret);
            let status = match self.in_time(opened).await {
                // It may have been peered with again meanwhile.
                Ok(_) if !is_due(&WatchSet::new()) => return,
                Ok((_, Message::Terminated)) => {
                    Status::new(Code::ABORTED, "it is deleted there too")
                }
                Ok((connection, _)) => {
                    connection.close(self.say_farewell(&connection, &peering).await);
                    Status::new(Code::UNAVAILABLE, "the peer did not hang up")
                }
                Err(status) => status,
            };
            // The peering has ended there, or has passed to the holder of a new token.
            let is_over = [Code::ABORTED, Code::PERMISSION_DENIED].contains(&status.code);
            if is_over || self.is_long_deleted(&peering) {
                self.forget(id).await;
            }
            let pause = self.clock().pause(redial.pause_after(&status));
            or(wait_while(is_due), pause.elapsed()).await;
        }
    }

    /// The record and the secret, if it falls to this server to dial.
    pub(super) fn untold(&self, id: &str, watch: &WatchSet) -> Option<(Box<Peering>, Secret)> {
        self.require_leader(watch).ok()?;
        let snapshot = self.catalog.read();
        let PeeringSecrets { untold, dialling, .. } = snapshot.watching(watch).peering_secrets(id);
        untold.filter(|it| !self.is_suspended(it, watch)).zip(dialling)
    }

    fn is_long_deleted(&self, peering: &Peering) -> bool {
        let deleted = SystemTime::from(peering.deleted_at.unwrap_or_default());
        self.clock().now().duration_since(deleted).is_ok_and(|age| age > PATIENCE)
    }

    /// After a failure the peer is only told again.
    async fn forget(&self, id: &str) {
        if self.catalog.read().view().peering_secrets(id).untold.is_some() {
            _ = self.write(PeeringOp::Forget { id: id.to_owned() }).await;
        }
    }
}
