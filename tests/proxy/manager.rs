//! A manager on its own.

use futures_lite::future::{block_on, poll_once};
use watchpost::proxy::*;
use watchpost::*;

use crate::support::*;

fn id() -> ProxyId {
    ProxyId::new("home", "web-proxy", None)
}

fn register(rig: &Rig, port: u16) {
    let web = sidecar("web").with_port(port);
    rig.manager.register(&id(), web, None).expect("the proxy is valid");
}

#[test]
fn a_local_registration_hides_the_catalogs_until_it_goes() {
    let rig = Rig::new();
    let mut watch = rig.manager.watch(&id());
    register(&rig, 1);
    assert_eq!(next(&mut watch).service.port, 1);

    // The catalog's registration comes with a watch, and goes with it.
    rig.add(sidecar("web").with_port(2));
    drop(rig.watch("web-proxy"));
    rig.add(sidecar("web").with_port(3));
    let _from_catalog = rig.watch("web-proxy");
    assert!(is_quiet(&mut watch));

    rig.manager.deregister(&id());
    assert_eq!(next(&mut watch).service.port, 3);
}

#[test]
fn an_equal_local_registration_takes_over() {
    let rig = Rig::new();
    let (from_catalog, first) = rig.start(sidecar("web").with_port(1));
    rig.manager.register(&id(), first.service.clone(), None).unwrap();
    drop(from_catalog);
    assert_eq!(next(&mut rig.manager.watch(&id())).service.port, 1);
    rig.manager.deregister(&id());
    rig.await_idle();
}

#[test]
fn a_watcher_that_does_not_read_gets_only_the_latest() {
    let rig = Rig::new();
    let (mut eager, mut idle) = (rig.manager.watch(&id()), rig.manager.watch(&id()));
    for port in 1..=3 {
        register(&rig, port);
        assert_eq!(next(&mut eager).service.port, port);
    }
    assert_eq!(next(&mut idle).service.port, 3);
    assert!(is_quiet(&mut idle));
}

#[test]
fn a_refused_registration_leaves_the_last_one() {
    let rig = Rig::new();
    register(&rig, 1);
    let refusal = rig.manager.register(&id(), Service::new("web").with_id("w"), None);
    assert_eq!(refusal, Err(ProxyError::NotAProxy("w".to_owned())));
    assert_eq!(next(&mut rig.manager.watch(&id())).service.port, 1);
}

#[test]
fn a_shutdown_ends_every_watch_and_refuses_all_that_follows() {
    let rig = Rig::new();
    let (mut watch, _) = rig.start(sidecar("web"));
    rig.manager.shutdown();
    assert_eq!(watch.recv(), Err(ProxyError::Shutdown));
    assert_eq!(rig.manager.watch(&id()).recv(), Err(ProxyError::Shutdown));
    let refusal = rig.manager.register(&id(), sidecar("web"), None);
    assert_eq!(refusal, Err(ProxyError::Shutdown));
    for service_id in ["web-proxy", "absent"] {
        assert_eq!(rig.source.watch("home", service_id, None).unwrap_err(), ProxyError::Shutdown);
    }
    drop(watch);
    rig.await_idle();
}

#[test]
fn a_shutdown_that_comes_together_with_the_end_of_a_wait_is_reported() {
    let (rig, stop) = (Rig::new(), Signal::new());
    register(&rig, 1);
    let mut watch = rig.manager.watch(&id());
    let wait = Wait::after(watch.wait(&Wait::after(0)).unwrap().index).until(&stop);
    let mut blocked = Box::pin(watch.wait_async(&wait));
    assert!(block_on(poll_once(&mut blocked)).is_none());
    rig.manager.shutdown();
    stop.fire();
    assert_eq!(block_on(blocked).err(), Some(ProxyError::Shutdown));
}
