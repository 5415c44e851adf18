//! A saved snapshot with a suspended peering, held imports and a farewell that is still due.

use watchpost::peering::{Message, Open, PeeringState};
use watchpost::{Catalog, Edition, Secret};

use crate::support::{Cluster, RawPeer};

const SAVED: &[u8] = include_bytes!("../data/snapshot-peerings.snap");

#[test]
fn it_opens_whole_and_cannot_be_written_for_the_first_edition() {
    let saved = Catalog::read_from(SAVED).unwrap().read();
    let east = Cluster::with("east", &Default::default(), |catalog, options| {
        catalog.restore(&saved);
        options.with_own_snapshots()
    });
    assert_eq!(east.status("paused").peering.state, PeeringState::Suspended);
    assert!(east.status("west").imports_held.unwrap().contains("lost its state"));
    assert_eq!(east.rows("west"), ["west: web"]);
    let away = Open::new(
        "cbae1549-6680-4d59-98a4-e16b1c65ca64",
        Secret::new("b88ab430-a193-41da-a4c1-228668dc3544"),
        "",
    );
    assert_eq!(RawPeer::open(&east, &away).recv(), Ok(Message::Terminated));
    assert!(saved.write_for(Edition::V1, Vec::new()).is_err());
}
