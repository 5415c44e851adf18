//! A snapshot's peerings run only in the cluster that ran them, until an operator says otherwise.

use futures_lite::future::block_on;
use watchpost::peering::{
    Code, Invitation, PeeringError, PeeringRefusal, PeeringState, Peerings, suspend_foreign,
};
use watchpost::{Catalog, CatalogSnapshot, Deregistration};

use crate::support::{Cluster, FIRST_REDIAL, RawPeer, on, options, peered};

fn reopened(snapshot: &CatalogSnapshot) -> Catalog {
    let mut file = Vec::new();
    snapshot.write_to(&mut file).expect("a vector grows");
    Catalog::read_from(&*file).expect("it was just written")
}

fn state(peerings: &Peerings, catalog: &Catalog) -> PeeringState {
    peerings.list(catalog.read().view()).value[0].peering.state
}

#[test]
fn a_scratch_copy_leaves_the_peer_alone_even_when_it_is_restored_again_and_cleaned_up() {
    let (east, west) = peered();
    let backup = west.catalog.read();
    west.apply(on("later", "web"));
    east.until_rows("west", &["later: web", "west: web"]);
    west.peerings.follow(None);
    east.until_state("west", PeeringState::Failing);

    let scratch = Cluster::new("scratch", &east.network);
    for _ in 0..2 {
        scratch.catalog.restore(&backup);
        let status = scratch.status("east");
        assert_eq!((status.peering.state, status.healthy), (PeeringState::Suspended, false));
        assert_eq!(scratch.rows("east"), ["east: web"]);
    }
    scratch.delete("east");
    scratch.until(|view| view.peerings().value.is_empty());
    assert_eq!(east.rows("west"), ["later: web", "west: web"]);

    west.apply(Deregistration::node("west"));
    west.peerings.lead();
    east.until_rows("west", &["later: web"]);
}

#[test]
fn after_a_disaster_a_new_cluster_takes_over_once_it_is_resumed() {
    let (east, west) = peered();
    let heir = Cluster::new("heir", &east.network);
    heir.catalog.restore(&west.catalog.read());
    drop(west);
    east.until_state("west", PeeringState::Failing);
    heir.apply(on("new", "web"));
    block_on(heir.peerings.resume("east")).unwrap();
    east.until_rows("west", &["new: web", "west: web"]);

    // From now on the backups are its own.
    heir.catalog.restore(&heir.catalog.read());
    east.until_state("west", PeeringState::Failing);
    heir.sit_out(FIRST_REDIAL);
    heir.until_state("east", PeeringState::Active);
    assert_eq!(block_on(heir.peerings.resume("north")), Err(PeeringRefusal::Unknown.into()));
}

#[test]
fn a_suspended_acceptor_turns_its_peer_away_without_ending_the_peering() {
    let east = Cluster::alone();
    let open = RawPeer::greeting(&east, "west");
    let scratch = Cluster::alone();
    scratch.catalog.restore(&east.catalog.read());
    assert_eq!(RawPeer::open(&scratch, &open).recv().unwrap_err().code, Code::UNAVAILABLE);
    let invited = scratch.peerings.generate_token(Invitation::new("west").with_address("a:1"));
    assert_eq!(
        block_on(invited),
        Err(PeeringError::from(PeeringRefusal::Suspended("west".into())))
    );

    block_on(scratch.peerings.resume("west")).unwrap();
    RawPeer::admitted(&scratch, &open);
}

#[test]
fn a_file_that_is_opened_is_suspended_unless_it_is_said_to_be_the_cluster_s_own() {
    let (_east, west) = peered();
    let (catalog, nowhere) = (reopened(&west.catalog.read()), Default::default());
    let start = |catalog| Peerings::start(catalog, options("west", &nowhere).with_own_snapshots());
    let wary = Peerings::start(&catalog, options("west", &nowhere));
    assert_eq!(state(&wary, &catalog), PeeringState::Suspended);
    assert_ne!(state(&start(&catalog), &catalog), PeeringState::Suspended);

    // Such a host marks a foreign snapshot, and the mark is saved.
    let (own, foreign) = (reopened(&west.catalog.read()), reopened(&west.catalog.read()));
    suspend_foreign(&own, west.catalog.read().view()).unwrap();
    assert_eq!(own.read().last_index(), west.catalog.read().last_index());
    suspend_foreign(&foreign, Catalog::new().read().view()).unwrap();
    let restarted = reopened(&foreign.read());
    let peerings = start(&restarted);
    assert_eq!(state(&peerings, &restarted), PeeringState::Suspended);
    block_on(peerings.resume("east")).unwrap();
    assert_ne!(state(&peerings, &restarted), PeeringState::Suspended);
}

#[test]
fn a_peering_that_was_deleted_since_the_backup_does_not_come_back_to_life() {
    let (mut east, west) = peered();
    let backup = east.catalog.read();
    east.listening = None;
    west.until_state("east", PeeringState::Failing);
    east.delete("west");
    east.until(|view| view.peerings().value.is_empty());
    east.catalog.restore(&backup);
    assert_eq!(east.status("west").peering.state, PeeringState::Suspended);
}
