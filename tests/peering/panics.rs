//! A host's code that panics in a background job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use watchpost::Secret;
use watchpost::peering::{
    Connection, Destination, LocalTransport, PeeringOptions, PeeringState, Status, Transport,
};
use watchpost::runtime::BoxFuture;

use crate::fixed_roots::fixed_roots;
use crate::support::Cluster;

struct Faulty(LocalTransport, AtomicBool);

impl Transport for Faulty {
    fn exchange_secret(
        &self,
        to: Destination,
        id: String,
        secret: Secret,
    ) -> BoxFuture<'_, Result<Secret, Status>> {
        self.0.exchange_secret(to, id, secret)
    }

    fn connect(&self, to: Destination) -> BoxFuture<'_, Result<Connection, Status>> {
        assert!(self.1.load(Ordering::SeqCst), "the transport is broken");
        self.0.connect(to)
    }
}

#[test]
fn a_dialler_that_panics_says_so_and_tries_again_after_a_pause() {
    let network = LocalTransport::new();
    let transport = Arc::new(Faulty(network.clone(), AtomicBool::new(false)));
    let east = Cluster::new("east", &network);
    let west = Cluster::with("west", &network, |_, _| {
        PeeringOptions::new("dc", transport.clone(), fixed_roots("west"))
    });
    west.establish("east", east.invite("west").reveal()).unwrap();
    west.until_paused_for(Duration::from_millis(250));
    let failure = west.status("east").stream.disconnected.unwrap();
    assert_eq!(failure.message, "a background job panicked: the transport is broken");
    transport.1.store(true, Ordering::SeqCst);
    west.sit_out(Duration::from_millis(250));
    west.until_state("east", PeeringState::Active);
}
