//! Blocking, async and indexed ways to get a snapshot.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use watchpost::proxy::*;
use watchpost::runtime::BoxFuture;
use watchpost::*;

use crate::support::*;

#[test]
fn a_blocked_thread_gets_each_change_and_then_the_end() {
    let rig = Rig::new();
    let (mut watch, (ports, received)) = (rig.watch("web-proxy"), crossbeam_channel::unbounded());
    let reader = std::thread::spawn(move || {
        loop {
            match watch.recv() {
                Ok(snapshot) => ports.send(snapshot.service.port).unwrap(),
                Err(cause) => return cause,
            }
        }
    });
    for port in 1..=3 {
        rig.add(sidecar("web").with_port(port));
        assert_eq!(received.recv_timeout(GUARD), Ok(port));
    }
    rig.source.shutdown();
    assert_eq!(reader.join().unwrap(), ProxyError::Shutdown);
}

#[test]
fn a_future_is_woken_and_loses_nothing_if_it_is_dropped() {
    let rig = Rig::new();
    let (mut watch, _) = rig.start(sidecar("web"));
    let mut witness = rig.watch("web-proxy");
    for (port, is_dropped) in [(1, false), (2, true)] {
        let mut future: BoxFuture<'_, _> = Box::pin(watch.recv_async());
        assert!(block_on(poll_once(&mut future)).is_none());
        rig.add(sidecar("web").with_port(port));
        let snapshot = if is_dropped {
            until(&mut witness, |it| it.service.port == port);
            drop(future);
            next(&mut watch)
        } else {
            block_on(future).unwrap()
        };
        assert_eq!(snapshot.service.port, port);
    }
}

fn port_after(watch: &mut ProxyWatch, index: u64) -> (u64, Option<u16>) {
    let found = watch.wait(&Wait::after(index)).expect("the watch goes on");
    (found.index, found.value.map(|snapshot| snapshot.service.port))
}

#[test]
fn the_index_rises_as_a_proxy_comes_changes_and_goes() {
    let rig = Rig::new();
    let mut watch = rig.watch("web-proxy");
    let (mut last, absent) = port_after(&mut watch, 0);
    assert!(last >= 1 && absent.is_none());
    for port in [Some(1), Some(2), None] {
        match port {
            Some(port) => rig.add(sidecar("web").with_port(port)),
            None => rig.apply(Deregistration::node("home")),
        }
        let (index, found) = port_after(&mut watch, last);
        assert!(index > last);
        assert_eq!((found, port_after(&mut watch, last)), (port, (index, port)));
        last = index;
    }
}

#[test]
fn a_restore_ends_a_wait_with_the_restored_snapshot() {
    let rig = Rig::new();
    let (mut watch, first) = rig.start(sidecar("web"));
    let saved = rig.catalog.read();
    rig.add(sidecar("web").with_port(1));
    next(&mut watch);
    let wait = Wait::after(port_after(&mut watch, 0).0);
    let mut waiting = pin!(watch.wait_async(&wait));
    assert!(block_on(poll_once(&mut waiting)).is_none());
    rig.catalog.restore(&saved);
    let found = block_on(waiting).unwrap();
    assert!(found.index > wait.index());
    assert_eq!(found.value, Some(first));
}

#[test]
fn a_wait_ends_with_the_same_snapshot_at_its_limit_or_its_signal() {
    let rig = Rig::new();
    let (mut watch, snapshot) = rig.start(sidecar("web"));
    let (index, _) = port_after(&mut watch, 0);
    let (limit, signal) = (Duration::from_secs(60), Signal::new());
    let wait = Wait::after(index).at_most(limit).until(&signal);
    let ends: [&dyn Fn(); 2] = [&|| rig.time.advance(limit * 2), &|| signal.fire()];
    for end in ends {
        let mut waiting = pin!(watch.wait_async(&wait));
        assert!(block_on(poll_once(&mut waiting)).is_none());
        end();
        let found = block_on(waiting).unwrap();
        assert_eq!((found.index, found.value), (index, Some(snapshot.clone())));
    }
}
