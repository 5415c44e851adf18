//! A proxy's life in a config source.

use std::time::Duration;

use serde_json::json;
use watchpost::acl::{Access, Rules, SecretHash, Token};
use watchpost::proxy::*;
use watchpost::*;

use crate::support::*;

#[test]
fn a_watcher_follows_every_part_of_the_registration() {
    let (rig, token) = (Rig::new(), Some(SecretHash::of("secret")));
    rig.apply(Token::new("web", "secret", Rules::everything(Access::Write)));
    rig.add(sidecar("web").with_port(9999));
    let mut watch = rig.source.watch("HOME", "Web-Proxy", token).unwrap();
    let first = next(&mut watch);
    assert_eq!((first.service.port, &first.id), (9999, &ProxyId::new("home", "web-proxy", token)));

    let moved = sidecar("web").with_port(8888);
    rig.add(moved.clone());
    let second = next(&mut watch);
    assert_eq!((second.service.port, &second.leaf), (8888, &first.leaf));
    rig.add(moved.clone().with_meta("zone", "a"));
    assert_eq!(next(&mut watch).service.meta["zone"], "a");
    rig.add(moved.with_tagged_address("wan", ServiceAddress::new("198.51.100.1", 443)));
    assert_eq!(next(&mut watch).service.tagged_addresses["wan"].port, 443);
}

#[test]
fn two_watchers_share_one_registration_which_goes_with_the_last() {
    let rig = Rig::new();
    let (first, snapshot) = rig.start(sidecar("web"));
    let mut second = rig.watch("web-proxy");
    assert!(std::sync::Arc::ptr_eq(&snapshot, &next(&mut second)));
    assert_eq!((rig.manager.stats().proxies, rig.source.watches()), (1, 2));

    drop(first);
    rig.add(sidecar("web").with_port(1));
    assert_eq!((next(&mut second).service.port, rig.source.watches()), (1, 1));

    let mut observer = rig.manager.watch(&snapshot.id);
    drop(second);
    assert_eq!(observer.wait(&Wait::after(0)).unwrap().value, None);
    drop(observer);
    rig.await_idle();
}

#[test]
fn an_ordinary_service_is_refused_and_leaves_nothing_behind() {
    let rig = Rig::new();
    rig.add(Service::new("web"));
    let refusal = rig.source.watch("home", "web", None).unwrap_err();
    assert_eq!(refusal.to_string(), r#"service "web" must be a sidecar proxy or a gateway"#);
    assert_eq!(rig.source.watches(), 0);
    rig.await_idle();
}

#[test]
fn an_absent_proxy_is_waited_for_and_may_leave_and_return() {
    let rig = Rig::new();
    let mut watch = rig.watch("web-proxy");
    eventually("its sync sleeps", || rig.catalog.stats().armed_sets == 1);
    rig.add(sidecar("other"));
    assert!(is_quiet(&mut watch));
    assert_eq!(rig.catalog.stats().wakeups, 0);
    assert_eq!((rig.manager.stats().passes, rig.manager.stats().queries), (0, 0));

    rig.add(sidecar("web").with_port(1));
    assert_eq!(next(&mut watch).service.port, 1);
    rig.apply(Deregistration::service("home", "web-proxy"));
    eventually("its queries stop", || rig.manager.stats().queries == 0);
    assert!(is_quiet(&mut watch));
    rig.add(sidecar("web").with_port(2));
    assert_eq!(next(&mut watch).service.port, 2);
}

#[test]
fn an_imported_proxy_of_the_same_name_is_not_taken_for_the_local_one() {
    let rig = Rig::new();
    let node = Node::new("home", "10.9.0.1").with_peer("east");
    rig.apply(Command::import(Registration::new(node).with_service(sidecar("web"))));
    assert_eq!(rig.watch("web-proxy").wait(&Wait::after(0)).unwrap().value, None);
}

#[test]
fn a_failed_sync_tells_its_watchers_why_and_holds_nobody_up() {
    let rig = Rig::new();
    let (mut ledger, _) = rig.start(sidecar("ledger"));
    let mut also_ledger = rig.watch("ledger-proxy");
    rig.add(Service::new("ledger-proxy"));
    let cause = ProxyError::NotAProxy("ledger-proxy".to_owned());
    assert_eq!((failure(&mut ledger), failure(&mut also_ledger)), (cause.clone(), cause.clone()));
    assert!(cause.is_final());
    eventually("it is deregistered", || rig.manager.stats().queries == 0);
    eventually("its sync waits no more", || rig.catalog.stats().armed_sets == 0);
    drop(ledger);

    let (mut mailer, _) = rig.start(sidecar("mailer"));
    (1..=50).for_each(|port| rig.add(sidecar("mailer").with_port(port)));
    until(&mut mailer, |it| it.service.port == 50);
    drop((mailer, also_ledger));
    rig.await_idle();
}

#[test]
fn a_newcomer_gets_a_fresh_sync_while_a_failed_watcher_lingers() {
    let rig = Rig::new();
    let (mut failed, _) = rig.start(sidecar("web"));
    rig.add(Service::new("web-proxy"));
    let cause = failure(&mut failed);

    let (mut fresh, _) = rig.start(sidecar("web"));
    assert_eq!(failed.recv(), Err(cause));
    drop(failed);
    rig.add(sidecar("web").with_port(1));
    assert_eq!(next(&mut fresh).service.port, 1);
}

#[test]
fn a_last_cancel_never_undoes_the_next_watch() {
    let rig = Rig::new();
    rig.add(sidecar("web"));
    let reconnect = || (0..50).for_each(|_| drop(next(&mut rig.watch("web-proxy"))));
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(reconnect)));
    rig.await_idle();
}

#[test]
fn a_restore_brings_back_the_old_configuration_and_the_watch_goes_on() {
    let rig = Rig::new();
    rig.apply(on("a", sidecar("db")));
    let (mut watch, first) = rig.start(calling("web", "db"));
    let saved = rig.catalog.read();
    rig.apply(Deregistration::node("a"));
    rig.configure(json!({"Kind": "service-defaults", "Name": "db", "Protocol": "http"}));
    rig.add(calling("web", "db").with_port(1));
    until(&mut watch, |it| it.service.port == 1 && nodes(it).is_empty());

    rig.catalog.restore(&saved);
    until(&mut watch, |it| *it == *first);
    rig.apply(on("b", sidecar("db")));
    assert_eq!(nodes(&next(&mut watch)), ["a", "b"]);
}

#[test]
fn a_restore_without_the_proxy_deregisters_it() {
    let rig = Rig::new();
    let empty = rig.catalog.read();
    let (mut watch, _) = rig.start(sidecar("web"));
    rig.catalog.restore(&empty);
    eventually("its queries stop", || rig.manager.stats().queries == 0);
    rig.add(sidecar("web").with_port(1));
    until(&mut watch, |it| it.service.port == 1);
}

#[test]
fn a_shutdown_deregisters_ends_and_refuses_and_may_be_repeated() {
    let rig = Rig::with_source(SourceOptions::new().with_grace_period(Duration::from_secs(60)));
    drop(rig.start(sidecar("in-grace")));
    let (mut present, mut absent) = (rig.start(sidecar("web")).0, rig.watch("absent"));
    rig.source.shutdown();
    rig.source.shutdown();
    assert_eq!(
        (present.recv(), absent.recv()),
        (Err(ProxyError::Shutdown), Err(ProxyError::Shutdown))
    );
    assert_eq!(rig.source.watch("home", "web-proxy", None).unwrap_err(), ProxyError::Shutdown);
    eventually("the queries stop", || rig.manager.stats().queries == 0);
    drop((present, absent));
    rig.await_idle();
}

#[test]
fn dropping_the_source_ends_its_watches() {
    let rig = Rig::new();
    let (mut watch, _) = rig.start(sidecar("web"));
    drop(rig.source);
    assert_eq!(watch.recv(), Err(ProxyError::Shutdown));
}
