//! Panics that no public call can cause.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::catalog::Catalog;
use crate::certificates::BuiltinCa;
use crate::model::{Node, Registration, Service};
use crate::proxy::inputs::queries::{MeshSettings, Value};
use crate::proxy::inputs::{Input, Provider};
use crate::proxy::registration::{self, Owner};
use crate::proxy::{Fault, Manager, ManagerOptions, ProxyError, ProxyId};
use crate::runtime::{ManualClock, Wakes};

const CAUSE: &str = "a background job panicked: the row is broken";

fn manager(time: &ManualClock) -> (Catalog, Manager, ProxyId) {
    let catalog = Catalog::with_clock(time.clock());
    let options = ManagerOptions::new("dc1", Arc::new(BuiltinCa::new(&catalog)));
    let manager = Manager::new(&catalog, options);
    (catalog, manager, ProxyId::new("a", "web-proxy", None))
}

#[test]
fn a_panic_in_reading_a_registration_ends_its_watches_with_the_cause() {
    let (catalog, manager, id) = manager(&ManualClock::new());
    let query = || {
        registration::merged(&catalog, None, |view| {
            assert!(view.node("a").value.is_none(), "the row is broken");
            None
        })
    };
    let failure = Wakes::after(|wakes| manager.proxy(&id).join(Owner::Source(0), &query, wakes));
    let mut watch = manager.watch(&id);
    watch.end_with(failure.unwrap());
    catalog.apply(Registration::new(Node::new("a", "10.0.0.1"))).unwrap();
    assert_eq!(watch.recv(), Err(ProxyError::Panicked(CAUSE.to_owned())));
}

#[test]
fn a_panic_in_an_input_is_a_fault_on_the_last_snapshot_until_a_retry_works() {
    static IS_BROKEN: AtomicBool = AtomicBool::new(true);
    let time = ManualClock::new();
    let (catalog, manager, id) = manager(&time);
    let faulty = Provider::local(|view| {
        let is_broken = view.node("a").value.is_some() && IS_BROKEN.load(Ordering::SeqCst);
        assert!(!is_broken, "the row is broken");
        Value::MeshSettings((None, true))
    });
    let proxy = manager.proxy(&id);
    let running = &proxy.common.inputs.running;
    let _input = running.join(&MeshSettings().into(), || Input::start(&catalog, faulty));
    manager.register(&id, Service::connect_proxy("web-proxy", "web"), None).unwrap();
    let mut watch = manager.watch(&id);
    let first = watch.recv().unwrap();

    catalog.apply(Registration::new(Node::new("a", "10.0.0.1"))).unwrap();
    assert_eq!(watch.recv().unwrap().faults, [Fault::Unavailable(CAUSE.to_owned())]);
    IS_BROKEN.store(false, Ordering::SeqCst);
    time.advance(Duration::from_millis(250));
    assert_eq!(watch.recv().unwrap(), first);
}
