//! A manager on its own.

use watchpost::proxy::*;
use watchpost::*;

use crate::support::*;

fn id() -> ProxyId {
    ProxyId::new("home", "web-proxy", None)
}

fn register(rig: &Rig, owner: Owner, port: u16) {
    let web = sidecar("web").with_port(port);
    rig.manager.register(&id(), owner, web, None).expect("the proxy is valid");
}

#[test]
fn a_local_registration_hides_the_catalogs_until_it_goes() {
    let rig = Rig::new();
    let mut watch = rig.manager.watch(&id());
    register(&rig, Owner::Local, 1);
    assert_eq!(next(&mut watch).service.port, 1);

    register(&rig, Owner::Catalog, 2);
    rig.manager.deregister(&id(), Owner::Catalog);
    register(&rig, Owner::Catalog, 3);
    assert!(is_quiet(&mut watch));

    rig.manager.deregister(&id(), Owner::Local);
    assert_eq!(next(&mut watch).service.port, 3);
}

#[test]
fn an_equal_local_registration_takes_over() {
    let rig = Rig::new();
    register(&rig, Owner::Catalog, 1);
    register(&rig, Owner::Local, 1);
    rig.manager.deregister(&id(), Owner::Catalog);
    assert_eq!(next(&mut rig.manager.watch(&id())).service.port, 1);
    rig.manager.deregister(&id(), Owner::Local);
    rig.await_idle();
}

#[test]
fn a_watcher_that_does_not_read_gets_only_the_latest() {
    let rig = Rig::new();
    let (mut eager, mut idle) = (rig.manager.watch(&id()), rig.manager.watch(&id()));
    for port in 1..=3 {
        register(&rig, Owner::Local, port);
        assert_eq!(next(&mut eager).service.port, port);
    }
    assert_eq!(next(&mut idle).service.port, 3);
    assert!(is_quiet(&mut idle));
}

#[test]
fn a_refused_registration_leaves_the_last_one() {
    let rig = Rig::new();
    register(&rig, Owner::Local, 1);
    let refusal = rig.manager.register(&id(), Owner::Local, Service::new("web").with_id("w"), None);
    assert_eq!(refusal, Err(ProxyError::NotAProxy("w".to_owned())));
    assert_eq!(next(&mut rig.manager.watch(&id())).service.port, 1);
}

#[test]
fn closing_ends_every_watch_and_refuses_all_that_follows() {
    let rig = Rig::new();
    let (mut watch, _) = rig.start(sidecar("web"));
    rig.manager.close();
    assert_eq!(watch.recv(), Err(ProxyError::Closed));
    assert_eq!(rig.manager.watch(&id()).recv(), Err(ProxyError::Closed));
    let refusal = rig.manager.register(&id(), Owner::Local, sidecar("web"), None);
    assert_eq!(refusal, Err(ProxyError::Closed));
    for service_id in ["web-proxy", "absent"] {
        assert_eq!(rig.source.watch("home", service_id, None).unwrap_err(), ProxyError::Closed);
    }
    drop(watch);
    rig.await_idle();
}
