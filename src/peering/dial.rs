//! The side that took the token: opens the stream, and opens it again whenever it ends.

use futures_lite::future::or;
use watchpost_store::WatchSet;

use super::redial::Redial;
use super::shared::{Shared, wait_while};
use super::status::Happened;
use super::stream::{self, Grounds};
use super::{Code, Peering, Status};
use crate::model::{PeeringSecrets, Secret, SecretHash};

impl Shared {
    /// Ends when the peering has and the peer knows it, or this server stops leading.
    pub(super) async fn dial(&self, id: &str) {
        let mut redial = Redial::new();
        loop {
            let Some((grounds, secret)) = self.reason_to_dial(id, &WatchSet::new()) else {
                return self.dial_to_say_farewell(id).await;
            };
            let opened = self.open(redial.destination(&grounds.peering), &grounds.peering, secret);
            let (status, was_open) = match self.in_time(opened).await {
                Ok((connection, first)) => {
                    redial.reset_pauses();
                    (stream::run(self, &grounds, &connection, Some(first)).await, true)
                }
                Err(status) => (status, false),
            };
            // Set first, so that whoever sees the failure finds the timer running.
            let pause = self.clock().pause(redial.pause_after(&status));
            if !was_open {
                let peer = &grounds.peering.name;
                tracing::warn!(?peer, cause = ?status.message, "a peer cannot be reached");
                self.note(id, Happened::DialFailed(status));
            }
            or(pause.elapsed(), self.until_grounds_change(&grounds)).await;
        }
    }

    fn reason_to_dial(&self, id: &str, watch: &WatchSet) -> Option<(Grounds, Secret)> {
        self.require_leader(watch).ok()?;
        let snapshot = self.catalog.read();
        let view = snapshot.watching(watch);
        let peering = view.peering_by_id(id).filter(|peering| peering.is_live())?;
        let PeeringSecrets { dialling, hold, .. } = view.peering_secrets(id);
        let secret = dialling.filter(|_| !self.is_suspended(&peering, watch))?;
        let (hash, generation) = (SecretHash::of(secret.reveal()), snapshot.generation());
        Some((Grounds { peering, secret: hash, hold, generation }, secret))
    }

    /// A new token, for one, is tried at once.
    async fn until_grounds_change(&self, old: &Grounds) {
        let is_same = |now: &Grounds| now.secret.is(Some(old.secret)) && now.hold == old.hold;
        let id = &old.peering.id;
        wait_while(|watch| self.reason_to_dial(id, watch).is_some_and(|(now, _)| is_same(&now)))
            .await;
    }

    /// Trades the token's secret at the first of the peer's servers that gives a verdict.
    pub(super) async fn redeem(
        &self,
        peering: &Peering,
        secret: &Secret,
    ) -> Result<Secret, Status> {
        let mut redial = Redial::new();
        let mut tries = peering.addresses().len();
        let mut detours = 3;
        loop {
            let (to, id) = (redial.destination(peering), peering.peer_id.clone());
            let exchange = self.options.transport.exchange_secret(to, id, secret.clone());
            let status = match self.in_time(exchange).await {
                Ok(secret) => return Ok(secret),
                Err(status) => status,
            };
            redial.pause_after(&status);
            match redial.leader {
                Some(_) if detours > 0 => detours -= 1,
                _ if tries > 1 && status.code != Code::PERMISSION_DENIED => tries -= 1,
                _ => return Err(status),
            }
        }
    }
}
