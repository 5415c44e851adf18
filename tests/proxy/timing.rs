//! Bursts, the grace period and the renewal of certificates.

use std::time::Duration;

use futures_lite::future::block_on;
use watchpost::proxy::*;

use crate::support::*;

const WINDOW: Duration = Duration::from_millis(100);
const GRACE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(1);

#[test]
fn the_first_change_is_published_at_once_and_a_burst_together() {
    let rig = Rig::with(|options| options.with_burst_window(WINDOW), SourceOptions::new());
    let (mut watch, _) = rig.start(calling("web", "db"));
    rig.apply(on("a", sidecar("db")));
    assert_eq!(nodes(&next(&mut watch)), ["a"]);

    rig.apply(on("b", sidecar("db")));
    rig.await_timer(WINDOW);
    rig.time.advance(WINDOW - TICK);
    rig.apply(on("c", sidecar("db")));
    assert!(is_quiet(&mut watch));
    rig.time.advance(TICK);
    assert_eq!(nodes(&next(&mut watch)), ["a", "b", "c"], "later changes do not put it off");
    assert_eq!(rig.manager.stats().published, 3);
}

#[test]
fn a_change_after_a_quiet_spell_is_published_at_once_again() {
    let rig = Rig::with(|options| options.with_burst_window(WINDOW), SourceOptions::new());
    let (mut watch, _) = rig.start(sidecar("web"));
    for port in 1..=20 {
        rig.add(sidecar("web").with_port(port));
        assert_eq!(next(&mut watch).service.port, port);
        rig.time.advance(WINDOW);
    }
}

#[test]
fn a_new_watcher_sees_every_earlier_write_even_within_a_burst() {
    let rig = Rig::with(|options| options.with_burst_window(WINDOW), SourceOptions::new());
    let (_running, _) = rig.start(calling("web", "db"));
    for (count, node) in (1..).zip(["a", "b", "c"]) {
        rig.apply(on(node, sidecar("db")));
        assert_eq!(nodes(&next(&mut rig.watch("web-proxy"))).len(), count);
    }
}

#[test]
fn a_burst_holds_back_neither_a_proxys_going_nor_its_return() {
    let rig = Rig::with(|options| options.with_burst_window(WINDOW), SourceOptions::new());
    let (mut watch, _) = rig.start(sidecar("web"));
    rig.add(sidecar("web").with_port(1));
    next(&mut watch);
    rig.add(sidecar("web").with_port(2));
    rig.await_timer(WINDOW);
    rig.apply(watchpost::Deregistration::node("home"));
    eventually("its queries stop", || rig.manager.stats().queries == 0);
    rig.add(sidecar("web").with_port(3));
    assert_eq!(next(&mut watch).service.port, 3);
}

#[test]
fn changes_still_come_after_a_new_watcher_has_cut_a_burst_short() {
    let rig = Rig::with(|options| options.with_burst_window(WINDOW), SourceOptions::new());
    let (mut watch, _) = rig.start(calling("web", "db"));
    rig.apply(on("a", sidecar("db")));
    next(&mut watch);
    rig.apply(on("b", sidecar("db")));
    rig.await_timer(WINDOW);
    drop(rig.watch("web-proxy"));
    rig.time.advance(WINDOW);
    rig.apply(on("c", sidecar("db")));
    until(&mut watch, |it| nodes(it) == ["a", "b", "c"]);
}

#[test]
fn a_proxy_that_reconnects_within_the_grace_period_keeps_its_leaf() {
    let rig = Rig::with_source(SourceOptions::new().with_grace_period(GRACE));
    let (_, first) = rig.start(sidecar("web"));
    assert_eq!(rig.source.watches(), 0);
    for _ in 0..2 {
        rig.time.advance(GRACE - TICK);
        let again = rig.watch("web-proxy").recv_timeout(Duration::ZERO);
        assert_eq!(again, Ok(Some(first.clone())));
    }
    rig.time.advance(GRACE);
    rig.await_idle();
    assert_ne!(next(&mut rig.watch("web-proxy")).leaf, first.leaf);
}

#[test]
fn an_old_grace_period_does_not_end_a_new_watch() {
    let rig = Rig::with_source(SourceOptions::new().with_grace_period(GRACE));
    drop(rig.start(sidecar("web")));
    let mut watch = rig.watch("web-proxy");
    rig.time.advance(GRACE * 2);
    rig.add(sidecar("web").with_port(1));
    until(&mut watch, |it| it.service.port == 1);
}

#[test]
fn a_leaf_is_replaced_before_it_expires() {
    let rig = Rig::new();
    let (mut watch, first) = rig.start(sidecar("web"));
    let old = first.leaf.as_ref().unwrap();
    let uri = format!("spiffe://{}/ns/default/dc/dc1/svc/web", first.roots.trust_domain);
    assert_eq!(old.service_uri, uri);

    rig.time.advance(Duration::from_secs(65 * 3600));
    let new = next(&mut watch).leaf.clone().unwrap();
    assert!(old.valid_before > rig.time.clock().now().into());
    assert!(new.valid_before > old.valid_before && new.private_key_pem != old.private_key_pem);
}

#[test]
fn a_rotation_brings_a_second_root_and_a_new_leaf() {
    let rig = Rig::new();
    let (mut watch, first) = rig.start(sidecar("web"));
    let roots = block_on(rig.ca.rotate_after(Duration::ZERO)).unwrap();
    assert_eq!(roots.roots.len(), 2);
    until(&mut watch, |it| *it.roots == roots && it.leaf != first.leaf);
}
