//! The side that took the token: opens the stream, and opens it again whenever it ends.

use std::time::Duration;

use futures_lite::future::or;
use watchpost_store::{Pace, WatchSet};

use super::peerings::Shared;
use super::status::Happened;
use super::stream::{self, Grounds};
use super::{Code, Connection, Destination, Message, Open, Peering, Status};
use crate::model::{PeeringSecrets, Secret, SecretHash, same_name};
use crate::runtime::Backoff;

/// Also how long a caller who has not opened its stream may hold it.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

/// Of a `host:port`.
pub(super) fn host(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

fn port(address: &str) -> Option<&str> {
    address.rsplit_once(':').map(|(_, port)| port)
}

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

    /// Consul names its leader by a Raft address, which can only choose among the known hosts. An
    /// address on a port that peers are known to dial is taken as it is, as a new server may lead.
    pub(super) fn destination(&mut self, peering: &Peering) -> Destination {
        let (known, leader) = (peering.addresses(), self.leader.take().unwrap_or_default());
        let may_roam = peering.manual_server_addresses.is_empty();
        if known.iter().any(|it| *it == leader || may_roam && port(it) == port(&leader)) {
            return Destination::of(peering, &leader);
        }
        let is_leader_s = |address: &&String| same_name(host(address), host(&leader));
        let mut in_turn =
            known.iter().cycle().skip(self.turn % known.len().max(1)).take(known.len());
        self.turn += 1;
        let address = in_turn.clone().find(is_leader_s).or(in_turn.next());
        Destination::of(peering, address.map_or("", String::as_str))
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
                    redial = Redial { turn: redial.turn, ..Redial::new() };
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
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::new();
            match self.reason_to_dial(&old.peering.id, &watch) {
                Some((now, _)) if now.secret.is(Some(old.secret)) && now.hold == old.hold => {
                    pace.wait(watch.changed()).await
                }
                _ => return,
            };
        }
    }

    /// A stream counts as open only once the peer has said something on it.
    pub(super) async fn open(
        &self,
        to: Destination,
        peering: &Peering,
        secret: Secret,
    ) -> Result<(Connection, Message), Status> {
        let connection = self.options.transport.connect(to).await?;
        let open = Open::new(&peering.peer_id, secret, &self.options.datacenter)
            .with_sender_id(&peering.id);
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
    fn servers_take_turns_and_a_raft_address_only_chooses_among_them() {
        let peer_server_addresses = ["a:1", "b:1", "[::1]:1", "b:2"].map(String::from).into();
        let peering = Peering { peer_server_addresses, ..Peering::default() };
        let dialled = |leader: &str| {
            let mut redial = Redial::new();
            let elsewhere = Status::new(Code::FAILED_PRECONDITION, "").with_leader_address(leader);
            [(); 3].map(|()| {
                redial.pause_after(&elsewhere);
                redial.destination(&peering).address
            })
        };
        assert_eq!(dialled("b:2"), ["b:2"; 3]);
        assert_eq!(dialled("[::1]:8300"), ["[::1]:1"; 3]);
        assert_eq!(dialled("B:8300"), ["b:1", "b:1", "b:2"]);
        assert_eq!(dialled("stranger:8300"), ["a:1", "b:1", "[::1]:1"]);
        assert_eq!(dialled("newcomer:1"), ["newcomer:1"; 3]);

        let balanced =
            Peering { manual_server_addresses: vec!["balancer:1".into()], ..peering.clone() };
        let mut redial = Redial { leader: Some("a:1".into()), ..Redial::new() };
        assert_eq!(redial.destination(&balanced).address, "balancer:1");
    }
}
