//! A panic in a background job leaves no proxy frozen, and nobody unaware.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use watchpost::config::{ConfigEntry, Intention};
use watchpost::federation::{Datacenters, LinkedCatalogs, Replica};
use watchpost::mesh::{Proxy, Upstream};
use watchpost::proxy::*;
use watchpost::runtime::{BoxFuture, SourceError, Updates};
use watchpost::stream::{Event, Publisher, Subscribe};
use watchpost::*;

use crate::support::*;

type Rows = Vec<ServiceHealth>;

/// Another datacenter that panics when it is told to, and withholds something from every answer.
#[derive(Clone)]
struct Faulty(LinkedCatalogs, Arc<AtomicBool>);

struct Answers(Box<dyn Updates<Rows>>, Arc<AtomicBool>);

impl Updates<Rows> for Answers {
    fn next(&mut self) -> BoxFuture<'_, Result<Rows, SourceError>> {
        Box::pin(async {
            let rows = self.0.next().await;
            assert!(!self.1.swap(false, Ordering::SeqCst), "the client is broken");
            rows
        })
    }

    fn withheld(&self) -> Option<String> {
        Some("some are hidden".to_owned())
    }
}

impl Datacenters for Faulty {
    fn connect_health(&self, datacenter: &str, service: &str) -> Box<dyn Updates<Rows>> {
        Box::new(Answers(self.0.connect_health(datacenter, service), Arc::clone(&self.1)))
    }

    fn mesh_gateways(&self, datacenter: &str) -> Box<dyn Updates<Rows>> {
        self.0.mesh_gateways(datacenter)
    }

    fn config_entries(&self, datacenter: &str) -> Box<dyn Updates<Replica<ConfigEntry>>> {
        self.0.config_entries(datacenter)
    }

    fn legacy_intentions(&self, datacenter: &str) -> Box<dyn Updates<Replica<Intention>>> {
        self.0.legacy_intentions(datacenter)
    }
}

#[test]
fn a_source_that_panics_is_a_fault_until_it_answers_again() {
    let dc2 = Catalog::new();
    dc2.apply(on("a", sidecar("db"))).unwrap();
    let faulty = Faulty(LinkedCatalogs::new().with_catalog("dc2", &dc2), Arc::default());
    let rig = Rig::with(|it| it.with_datacenters(Arc::new(faulty.clone())), SourceOptions::new());
    let db = Upstream::new("db").with_datacenter("dc2").with_local_bind_port(9000);
    rig.add(sidecar("web").with_proxy(Proxy::new("web").with_upstream(db)));
    let mut watch = rig.watch("web-proxy");
    let hidden = [Fault::Denied("some are hidden".into())];
    assert_eq!(until(&mut watch, |it| nodes(it) == ["a"]).upstreams[0].faults, hidden);

    faulty.1.store(true, Ordering::SeqCst);
    dc2.apply(on("b", sidecar("db"))).unwrap();
    let broken = next(&mut watch);
    let fault = Fault::Unavailable("a background job panicked: the client is broken".into());
    assert_eq!((nodes(&broken), &broken.upstreams[0].faults), (vec!["a"], &vec![fault]));
    rig.time.advance(Duration::from_millis(250));
    assert_eq!(until(&mut watch, |it| nodes(it) == ["a", "b"]).upstreams[0].faults, hidden);
}

#[derive(Default)]
struct Bomb(AtomicBool);

impl Wake for Bomb {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
        panic!("the waker is broken");
    }
}

/// Waits for `future` with a waker that panics, until `change` has set it off.
fn set_off(future: impl Future, change: impl FnOnce()) {
    let (bomb, future) = (Arc::<Bomb>::default(), pin!(future));
    assert!(future.poll(&mut Context::from_waker(&Waker::from(Arc::clone(&bomb)))).is_pending());
    change();
    eventually("the waker is called", || bomb.0.load(Ordering::SeqCst));
}

#[test]
fn one_watcher_s_waker_freezes_no_proxy() {
    let rig = Rig::new();
    let (mut careless, _) = rig.start(calling("web", "db"));
    let mut other = rig.watch("web-proxy");
    set_off(careless.recv_async(), || rig.apply(on("a", sidecar("db"))));
    rig.apply(on("b", sidecar("db")));
    assert!(until(&mut other, |it| nodes(it) == ["a", "b"]).faults.is_empty());

    until(&mut careless, |it| nodes(it) == ["a", "b"]);
    set_off(careless.recv_async(), || rig.apply(Deregistration::node("home")));
    rig.add(calling("web", "db").with_port(7));
    until(&mut other, |it| it.service.port == 7);
}

#[test]
fn one_subscriber_s_waker_stops_no_stream() {
    let catalog = Catalog::new();
    let publisher = Publisher::new(&catalog);
    let [mut careless, mut other] = ["web", "db"].map(|name| {
        let mut subscription = publisher.health().subscribe(Subscribe::to(name.into())).unwrap();
        assert!(matches!(subscription.recv(), Ok(Event::EndOfSnapshot { .. })));
        subscription
    });
    set_off(careless.recv_async(), || _ = catalog.apply(on("a", Service::new("web"))));
    for node in ["b", "c"] {
        catalog.apply(on(node, Service::new("db"))).unwrap();
        let has_node = |event| matches!(event, Event::<stream::HealthEvent>::Batch { payloads, .. } if payloads.iter().any(|it| it.row.node.name == node));
        while !has_node(other.recv_timeout(GUARD).unwrap().expect("an event comes")) {}
    }
}
