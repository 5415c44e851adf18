//! When a server is healthy, and when it is ready.

use std::time::Duration;

use watchpost::NodeId;
use watchpost::ready_servers::MemberStatus::{Alive, Failed, Left, Unknown};
use watchpost::ready_servers::RaftRole::{Leader, NonVoter, Staging, Voter};
use watchpost::ready_servers::{HealthRule, RaftProgress, RaftRole, ServerState};

fn progress(term: u64, index: u64, micros: u64) -> RaftProgress {
    RaftProgress::new(term, index, Some(Duration::from_micros(micros)))
}

#[test]
fn a_server_is_healthy_up_to_and_including_each_limit() {
    let (rule, leader) = (HealthRule::default(), progress(3, 1000, 0));
    let cases = [
        (progress(3, 750, 200_000), true),
        (progress(3, u64::MAX, 0), true),
        (progress(3, 749, 0), false),
        (progress(3, 1000, 200_001), false),
        (progress(2, 1000, 0), false),
        (progress(4, 1000, 0), false),
        (RaftProgress::new(3, 1000, None), false),
    ];
    for (server, healthy) in cases {
        assert_eq!(rule.is_healthy(Alive, server, leader), healthy, "{server:?}");
    }
    for status in [Failed, Left, Unknown] {
        assert!(!rule.is_healthy(status, leader, leader));
    }
    for unknown in [progress(0, 5, 0), progress(3, 0, 0)] {
        assert!(!rule.is_healthy(Alive, unknown, unknown));
    }
}

#[test]
fn a_server_is_ready_if_healthy_or_a_live_voter() {
    let cases = [
        (Leader, Alive, true, true),
        (NonVoter, Alive, true, true),
        (Leader, Alive, false, true),
        (Voter, Alive, false, true),
        (NonVoter, Alive, false, false),
        (Staging, Alive, false, false),
        (RaftRole::None, Alive, false, false),
        (Voter, Failed, false, false),
    ];
    for (role, status, healthy, ready) in cases {
        let server = ServerState::new(NodeId::from_u128(1), "h").with_role(role);
        let server = server.with_status(status).with_healthy(healthy);
        assert_eq!(server.is_ready(), ready, "{server:?}");
    }
}
