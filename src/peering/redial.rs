//! Which of a peer's servers to dial next, and after what pause.

use std::time::Duration;

use super::{Code, Destination, Peering, Status};
use crate::model::same_name;
use crate::runtime::Backoff;

/// Of a `host:port`.
pub(super) fn host(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

fn port(address: &str) -> Option<&str> {
    address.rsplit_once(':').map(|(_, port)| port)
}

pub(super) struct Redial {
    failures: Backoff,
    /// A server that does not lead is a sign that another does, or soon will.
    followers: Backoff,
    quick_tries: u8,
    turn: usize,
    /// Where the last server said that the leader is.
    pub(super) leader: Option<String>,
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

    pub(super) fn reset_pauses(&mut self) {
        *self = Self { turn: self.turn, ..Self::new() };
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
