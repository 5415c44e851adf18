//! A peer that returns with a new token changes its imports only if it is the same one.

use futures_lite::future::block_on;
use watchpost::certificates::TrustBundle;
use watchpost::peering::{Code, Content, Message, PeeringState, Request, ResourceType};

use crate::support::{Cluster, FIRST_REDIAL, RawPeer, on, peered, resource, row, upsert};
use crate::waiting::eventually;

fn until_held(cluster: &Cluster, peer: &str) {
    // Its bundle is the one resource that it is asked for.
    cluster.until_status(peer, |it| it.stream.last_receive_error.is_some());
    let status = cluster.status(peer);
    assert!(status.imports_held.is_some_and(|it| it.contains("lost its state")) && !status.healthy);
    assert_eq!(cluster.rows(peer), [format!("{peer}: web")]);
}

#[test]
fn an_acceptor_that_starts_empty_changes_nothing_until_it_is_accepted() {
    let (east, west) = peered();
    drop(east);
    west.until_state("east", PeeringState::Failing);
    let east = Cluster::new("east", &west.network);
    west.establish("east", east.invite("west").reveal()).unwrap();
    until_held(&west, "east");
    east.until_rows("west", &["west: web"]);

    // A second token is no proof either.
    west.establish("east", east.invite("west").reveal()).unwrap();
    assert!(west.status("east").imports_held.is_some());
    block_on(west.peerings.accept_peer("east")).unwrap();
    // A dial can come before the other side has noticed that the last stream ended.
    eventually("the imports follow", || {
        let pause = west.time.until_next_timer().filter(|it| it.as_secs().is_power_of_two());
        west.time.advance(pause.unwrap_or_default());
        west.rows("east").is_empty()
    });
    assert_eq!(west.status("east").imports_held, None);
}

#[test]
fn a_dialler_that_starts_empty_changes_nothing_until_it_is_accepted() {
    let (east, west) = peered();
    drop(west);
    east.until_state("west", PeeringState::Failing);
    let west = Cluster::new("west", &east.network);
    west.establish("east", east.invite("west").reveal()).unwrap();
    until_held(&east, "west");

    west.apply(on("new", "db"));
    west.export("east", &["db"]);
    block_on(east.peerings.accept_peer("west")).unwrap();
    west.until_state("east", PeeringState::Failing);
    west.sit_out(FIRST_REDIAL);
    east.until_rows("west", &["new: db"]);
}

#[test]
fn a_dialler_that_gives_no_id_is_known_by_its_trust_domain() {
    let roots = |domain: &str| {
        let bundle = TrustBundle::new("", domain, vec!["pem".into()]);
        resource(ResourceType::TrustBundle, Content::TrustBundle(bundle))
    };
    let east = Cluster::alone();
    let first = RawPeer::admitted(&east, &RawPeer::greeting(&east, "west"));
    assert_eq!(first.ask(roots("old.consul")).error, None);
    assert_eq!(first.ask(upsert("api", [row("a", "api", "api", &[])])).error, None);
    drop(first);
    east.until_state("west", PeeringState::Failing);

    let open = RawPeer::greeting(&east, "west");
    let second = RawPeer::open(&east, &open);
    assert_eq!(second.recv(), Ok(Message::Request(Request::subscribe(ResourceType::TrustBundle))));
    for unwelcome in [roots("new.consul"), upsert("api", [])] {
        assert_eq!(second.ask(unwelcome).error.unwrap().code, Code::FAILED_PRECONDITION);
    }
    assert_eq!(east.rows("west"), ["a: api"]);

    second.send(Message::Response(roots("old.consul")));
    assert_eq!(second.ending().code, Code::ABORTED);
    assert_eq!(RawPeer::admitted(&east, &open).ask(upsert("api", [])).error, None);
    assert!(east.rows("west").is_empty());
}
