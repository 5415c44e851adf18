//! The limit on open watches.

use std::time::Duration;

use watchpost::Service;
use watchpost::proxy::*;

use crate::support::*;

#[test]
fn a_full_source_refuses_before_it_looks_and_admits_again_after_a_drop() {
    let rig = Rig::with_source(SourceOptions::new().with_watch_limit(2));
    rig.add(Service::new("plain"));
    let refusal = |id| rig.source.watch("home", id, None).unwrap_err();
    let first = rig.watch("a");
    assert_eq!(refusal("plain"), ProxyError::NotAProxy("plain".to_owned()));
    let _second = rig.watch("a");
    assert_eq!([refusal("a"), refusal("plain")], [const { ProxyError::AtCapacity(2) }; 2]);

    drop(first);
    let _third = rig.watch("b");
    rig.source.set_watch_limit(0);
    let _fourth = rig.watch("c");
    assert_eq!(rig.source.watches(), 3);
}

#[test]
fn lowering_the_limit_evicts_one_watch_at_a_time_until_it_is_met() {
    let interval = Duration::from_secs(1);
    let rig = Rig::with_source(SourceOptions::new().with_eviction_interval(interval));
    let mut watches = Vec::from_iter((0..5).map(|_| rig.watch("absent")));
    rig.source.set_watch_limit(2);
    for evicted in 1..=3 {
        eventually("one more has gone", || {
            let outcomes = watches.iter_mut().map(|it| it.recv_timeout(Duration::ZERO));
            outcomes.filter(|it| *it == Err(ProxyError::Evicted)).count() == evicted
        });
        assert_eq!(rig.source.watches(), 5 - evicted);
        rig.time.advance(interval);
    }
    watches.retain_mut(is_quiet);
    assert_eq!((watches.len(), rig.source.watches()), (2, 2));

    rig.add(sidecar("web").with_id("absent"));
    watches.iter_mut().for_each(|watch| assert_eq!(next(watch).service.name, "web-proxy"));
}
