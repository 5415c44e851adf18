//! The side that took the token: opens the stream, and opens it again whenever it ends.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;
use watchpost_store::WatchSet;

use super::peerings::Shared;
use super::status::Happened;
use super::stream::{self, Grounds};
use super::{Code, Connection, Destination, Message, Open, Peering, Status};
use crate::model::{Secret, SecretHash};
use crate::runtime::Backoff;

/// Also how long a caller who has not opened its stream may hold it.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

/// Where and when to dial next.
pub(super) struct Redial {
    failures: Backoff,
    /// A server that does not lead is a sign that another does, or soon will.
    followers: Backoff,
    quick_tries: u8,
    turn: usize,
    leader: Option<String>,
}

impl Redial {
    const QUICK: Duration = Duration::from_millis(8);

    pub(super) fn new() -> Self {
        Self {
            failures: Backoff::new(Duration::from_secs(2), Duration::from_secs(64)),
            followers: Backoff::new(Self::QUICK * 2, Self::QUICK * 1024),
            quick_tries: 5,
            turn: 0,
            leader: None,
        }
    }

    /// A server's word on the leader is taken unless the addresses were given by hand.
    pub(super) fn destination(&mut self, peering: &Peering) -> Destination {
        let leader = self.leader.take().filter(|_| peering.manual_server_addresses.is_empty());
        let address = leader.unwrap_or_else(|| {
            let (addresses, turn) = (peering.addresses(), self.turn);
            self.turn += 1;
            addresses.get(turn % addresses.len().max(1)).cloned().unwrap_or_default()
        });
        Destination::of(peering, &address)
    }

    pub(super) fn pause_after(&mut self, status: &Status) -> Duration {
        if status.code != Code::FAILED_PRECONDITION {
            return self.failures.fail();
        }
        self.leader.clone_from(&status.leader_address);
        match self.quick_tries.checked_sub(1) {
            Some(left) => {
                self.quick_tries = left;
                Self::QUICK
            }
            None => self.followers.fail(),
        }
    }
}

impl Shared {
    /// Ends when the peering does, or this server stops leading.
    pub(super) async fn dial(self: Arc<Self>, id: String) {
        let mut redial = Redial::new();
        loop {
            let Some((grounds, secret)) = self.reason_to_dial(&id, &WatchSet::new()) else {
                return;
            };
            let opened = self.open(redial.destination(&grounds.peering), &grounds, secret);
            let (status, was_open) = match self.in_time(opened).await {
                Ok((connection, first)) => {
                    redial = Redial { turn: redial.turn, ..Redial::new() };
                    (stream::run(&self, &grounds, &connection, Some(first)).await, true)
                }
                Err(status) => (status, false),
            };
            // Set first, so that whoever sees the failure finds the timer running.
            let pause = self.clock().timer(redial.pause_after(&status));
            if !was_open {
                let peer = &grounds.peering.name;
                tracing::warn!(?peer, cause = ?status.message, "a peer cannot be reached");
                self.note(&id, Happened::DialFailed(status));
            }
            or(pause.elapsed(), self.until_grounds_change(&grounds)).await;
        }
    }

    fn reason_to_dial(&self, id: &str, watch: &WatchSet) -> Option<(Grounds, Secret)> {
        self.require_leader(watch).ok()?;
        let snapshot = self.catalog.read();
        let view = snapshot.watching(watch);
        let peering = view.peering_by_id(id).filter(|peering| peering.is_live())?;
        let secret = view.peering_secrets(id).dialling?;
        let (hash, generation) = (SecretHash::of(secret.reveal()), snapshot.generation());
        Some((Grounds { peering, secret: hash, generation }, secret))
    }

    /// A new token, for one, is tried at once.
    async fn until_grounds_change(&self, old: &Grounds) {
        loop {
            let watch = WatchSet::new();
            match self.reason_to_dial(&old.peering.id, &watch) {
                Some((now, _)) if now.secret.is(Some(old.secret)) => watch.changed().await,
                _ => return,
            };
        }
    }

    /// A stream counts as open only once the peer has said something on it.
    async fn open(
        &self,
        to: Destination,
        grounds: &Grounds,
        secret: Secret,
    ) -> Result<(Connection, Message), Status> {
        let connection = self.options.transport.connect(to).await?;
        let open = Open::new(&grounds.peering.peer_id, secret, &self.options.datacenter);
        connection.send(Message::Open(open)).await?;
        let first = connection.recv().await?;
        Ok((connection, first))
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

    pub(super) async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let deadline = self.clock().timer(TIME_TO_ANSWER);
        or(call, async {
            deadline.elapsed().await;
            Err(Status::new(Code::DEADLINE_EXCEEDED, "the other side did not answer in time"))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(code: Code, count: usize) -> Vec<u128> {
        let mut redial = Redial::new();
        (0..count).map(|_| redial.pause_after(&Status::new(code, "")).as_millis()).collect()
    }

    #[test]
    fn pauses_double_and_start_short_when_a_leader_is_near() {
        assert_eq!(pauses(Code::UNAVAILABLE, 7), [2, 4, 8, 16, 32, 64, 64].map(|it| it * 1000));
        assert_eq!(
            pauses(Code::FAILED_PRECONDITION, 16),
            [8, 8, 8, 8, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 8192]
        );
    }

    #[test]
    fn servers_take_turns_and_a_named_leader_is_tried_once() {
        let peer_server_addresses = vec!["a:1".into(), "b:1".into()];
        let mut peering = Peering { peer_server_addresses, ..Peering::default() };
        let elsewhere = Status::new(Code::FAILED_PRECONDITION, "").with_leader_address("c:1");
        let mut redial = Redial::new();
        redial.pause_after(&elsewhere);
        let dialled = [(); 4].map(|()| redial.destination(&peering).address);
        assert_eq!(dialled, ["c:1", "a:1", "b:1", "a:1"]);

        peering.manual_server_addresses = vec!["balancer:1".into()];
        redial.pause_after(&elsewhere);
        assert_eq!(redial.destination(&peering).address, "balancer:1");
    }
}
