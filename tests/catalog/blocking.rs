//! Blocking queries: when they return, and with what.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use watchpost::{Catalog, CatalogView, Deregistration, Indexed, Signal, Wait};

use crate::blocked::{Rig, both_ways};
use crate::support::*;

fn count_web(view: CatalogView<'_, '_>) -> Indexed<usize> {
    view.health("web").map(|rows| rows.len())
}

fn parts<T>(found: Indexed<T>) -> (u64, T) {
    (found.index, found.value)
}

/// A query that has been polled once and must wait. The return type proves that it is `Send`.
fn pending<'a>(
    catalog: &'a Catalog,
    wait: &'a Wait,
) -> Pin<Box<dyn Future<Output = Indexed<usize>> + Send + 'a>> {
    let mut future = Box::pin(catalog.blocking_query_async(wait, count_web));
    assert_eq!(block_on(poll_once(&mut future)), None);
    future
}

#[test]
fn index_zero_or_an_old_one_returns_at_once() {
    both_ways(|rig| {
        for index in [0, 9] {
            assert_eq!(parts(rig.start(Wait::after(index), count_web).result_after(1)), (10, 1));
        }
    });
}

#[test]
fn only_a_change_to_the_result_ends_the_wait() {
    both_ways(|rig| {
        let query = rig.start(Wait::after(10), count_web).asleep_after(1);
        rig.catalog.at(11, on("a", "db"));
        let query = query.asleep_after(1);
        rig.catalog.at(12, on("b", "web"));
        assert_eq!(parts(query.result_after(2)), (12, 2));
        assert_eq!((rig.time.until_next_timer(), rig.catalog.stats().armed_sets), (None, 0));
    });
}

#[test]
fn removing_the_newest_row_ends_the_wait_with_a_higher_index() {
    both_ways(|rig| {
        rig.catalog.at(12, on("b", "web"));
        let query = rig.start(Wait::after(12), count_web).asleep_after(1);
        rig.catalog.at(15, Deregistration::node("b"));
        assert_eq!(parts(query.result_after(2)), (15, 1));
    });
}

#[test]
fn a_service_that_vanished_between_two_calls_is_reported_at_once() {
    both_ways(|rig| {
        rig.catalog.at(11, Deregistration::service("a", "web"));
        assert_eq!(parts(rig.start(Wait::after(10), count_web).result_after(1)), (11, 0));
    });
}

#[test]
fn a_query_that_wakes_and_still_finds_nothing_keeps_waiting() {
    both_ways(|rig| {
        let has_ghost =
            |view: CatalogView<'_, '_>| view.services().map(|it| it.contains_key("ghost"));
        let query = rig.start(Wait::after(10), has_ghost).asleep_after(1);
        rig.catalog.at(11, on("a", "db"));
        let query = query.asleep_after(2);
        rig.catalog.at(12, on("a", "ghost"));
        assert_eq!(parts(query.result_after(3)), (12, true));
    });
}

#[test]
fn a_caller_ahead_of_the_catalog_sleeps_through_no_change() {
    both_ways(|rig| {
        let query = rig.start(Wait::after(34), count_web).asleep_after(1);
        rig.catalog.at(11, on("b", "web"));
        assert_eq!(parts(query.result_after(2)), (11, 2));

        let query = rig.start(Wait::after(13), count_web).asleep_after(1);
        rig.catalog.at(12, host("b").with_check(passing("disk")));
        let query = query.asleep_after(2);
        // The value is as in the last round, but the caller may have seen another at 13.
        rig.catalog.at(14, host("b").with_check(passing("fan")));
        assert_eq!(parts(query.result_after(3)), (14, 2));
    });
}

#[test]
fn an_index_from_before_a_start_returns_at_once() {
    let (started, mut saved) = (Catalog::starting_at(1000), Vec::new());
    started.read().write_to(&mut saved).unwrap();
    for catalog in [started, Catalog::read_from(&saved[..]).unwrap()] {
        let wait = Wait::after(34);
        let found = block_on(poll_once(catalog.blocking_query_async(&wait, count_web)));
        assert_eq!(found.map(parts), Some((1, 0)));
        assert_eq!(catalog.apply(on("a", "web")).unwrap().index, 1001);
    }
}

#[test]
fn a_query_whose_every_run_overlaps_a_commit_gives_way() {
    let (catalog, wait) = (catalog_with(10, on("a", "web")), Wait::after(10));
    let writer = catalog.clone();
    let overtaken = move |view: CatalogView<'_, '_>| {
        let found = view.nodes().map(drop);
        assert!(found.index < 20, "it ran again and again in one poll");
        writer.apply(host(&format!("n{}", found.index))).unwrap();
        Indexed::new(10, ())
    };
    assert_eq!(block_on(poll_once(catalog.blocking_query_async(&wait, &overtaken))), None);
    assert_eq!(block_on(poll_once(catalog.shared_query(overtaken).wait(&wait))), None);
}

#[test]
fn a_limit_of_zero_does_not_wait() {
    both_ways(|rig| {
        let query = rig.start(Wait::after(10).at_most(Duration::ZERO), count_web);
        assert_eq!(parts(query.result_after(1)), (10, 1));
    });
}

#[test]
fn a_timeout_returns_the_last_result_after_the_default_chosen_or_longest_wait() {
    let (after, seconds) = (|| Wait::after(10), Duration::from_secs);
    both_ways(|rig| {
        for (wait, least) in [
            (after(), seconds(300)),
            (after().at_most(seconds(16)), seconds(16)),
            (after().at_most(seconds(3600)), seconds(600)),
            (after().at_most(Duration::MAX), seconds(600)),
        ] {
            let query = rig.start(wait, count_web).asleep_after(1);
            let waited = rig.time_out();
            assert!((least..=least + least / 16).contains(&waited), "{waited:?} for {least:?}");
            assert_eq!(parts(query.result_after(1)), (10, 1));
        }
    });
}

#[test]
fn deadlines_are_spread_over_a_sixteenth_of_the_wait() {
    let (rig, wait) = (Rig::new(), Wait::after(10).at_most(Duration::from_secs(160)));
    let whole_seconds = (0..500).map(|_| {
        let _query = pending(&rig.catalog, &wait);
        rig.time.until_next_timer().unwrap().as_secs()
    });
    assert_eq!(BTreeSet::from_iter(whole_seconds), BTreeSet::from_iter(160..170));
}

#[test]
fn waking_does_not_move_the_deadline() {
    both_ways(|rig| {
        let query = rig.start(Wait::after(10), count_web).asleep_after(1);
        let (whole, spent) = (rig.time.until_next_timer().unwrap(), Duration::from_secs(200));
        rig.time.advance(spent);
        rig.catalog.at(11, host("a").with_check(passing("disk")));
        let query = query.asleep_after(2);
        assert_eq!(rig.time_out(), whole - spent);
        assert_eq!(parts(query.result_after(2)), (11, 1));
    });
}

#[test]
fn constant_writes_cannot_keep_a_query_past_its_deadline() {
    both_ways(|rig| {
        let (catalog, time) = (rig.catalog.clone(), rig.time.clone());
        // Each run has been overtaken by the time that it ends, and takes 200 seconds.
        let overtaken = move |view: CatalogView<'_, '_>| {
            let output = catalog.read().last_index().to_string();
            catalog.apply(host("a").with_check(passing("disk").with_output(output))).unwrap();
            time.advance(Duration::from_secs(200));
            count_web(view)
        };
        assert_eq!(rig.start(Wait::after(10), overtaken).result_after(3).value, 1);
    });
}

#[test]
fn any_stop_signal_returns_the_last_result_even_if_it_fired_beforehand() {
    both_ways(|rig| {
        let shutdown = Signal::new();
        let wait = Wait::after(10).until(&shutdown).until(&Signal::new());
        let query = rig.start(wait.clone(), count_web).asleep_after(1);
        shutdown.fire();
        assert_eq!(parts(query.result_after(1)), (10, 1));
        assert_eq!(parts(rig.start(wait, count_web).result_after(1)), (10, 1));
    });
}

#[test]
fn an_error_ends_the_wait_in_any_round() {
    both_ways(|rig| {
        let only_one = |view: CatalogView<'_, '_>| {
            Some(count_web(view)).filter(|count| count.value == 1).ok_or("too many")
        };
        let query = rig.start(Wait::after(99), only_one).asleep_after(1);
        rig.catalog.at(11, on("b", "web"));
        assert_eq!(query.result_after(2), Err("too many"));
        assert_eq!(rig.start(Wait::after(99), only_one).result_after(1), Err("too many"));
    });
}

#[test]
fn a_restore_returns_the_restored_data() {
    both_ways(|rig| {
        let query = rig.start(Wait::after(10), count_web).asleep_after(1);
        rig.catalog.restore(&Catalog::new().read());
        assert_eq!(parts(query.result_after(2)), (1, 0));
        assert_eq!(parts(rig.start(Wait::after(10), count_web).result_after(1)), (1, 0));
    });
}

#[test]
fn an_index_that_a_restore_took_away_returns_at_once_even_after_other_writes_pass_it() {
    both_ways(|rig| {
        let saved = rig.catalog.read();
        rig.catalog.at(20, on("b", "web"));
        rig.catalog.restore(&saved);
        for other in [11, 30] {
            rig.catalog.at(other, on("a", &format!("db-{other}")));
            assert_eq!(parts(rig.start(Wait::after(20), count_web).result_after(1)), (10, 1));
        }
        // One index still holds, and the other never did.
        for index in [10, 21] {
            let query = rig.start(Wait::after(index), count_web).asleep_after(1);
            assert!(rig.time_out() >= Duration::from_secs(300));
            assert_eq!(parts(query.result_after(1)), (10, 1));
        }
    });
}

#[test]
fn an_index_that_another_catalog_gave_to_other_rows_waits_no_longer_than_the_restore_is_old() {
    both_ways(|rig| {
        rig.catalog.restore(&catalog_with(10, on("b", "web")).read());
        let nodes =
            |view: CatalogView<'_, '_>| view.health("web").map(|it| it[0].node.name.clone());
        for (pause, seconds) in [(0, 1..2), (99, 100..107), (1000, 300..319)] {
            rig.time.advance(Duration::from_secs(pause));
            let query = rig.start(Wait::after(10), nodes).asleep_after(1);
            assert!(seconds.contains(&rig.time_out().as_secs()));
            assert_eq!(parts(query.result_after(1)), (10, "b".to_owned()));
        }
    });
}

#[test]
fn a_write_after_a_restore_takes_no_index_that_a_client_may_hold() {
    both_ways(|rig| {
        let saved = rig.catalog.read();
        let held = rig.catalog.apply(on("b", "web")).unwrap().index;
        rig.catalog.restore(&saved);
        rig.catalog.apply(on("c", "web")).unwrap();
        assert_eq!(parts(rig.start(Wait::after(held), count_web).result_after(1)), (held + 1, 2));
    });
}

#[test]
fn a_restore_between_a_wake_up_and_the_next_round_ends_the_wait_too() {
    let (rig, wait) = (Rig::new(), Wait::after(10));
    let query = pending(&rig.catalog, &wait);
    rig.catalog.at(11, on("b", "web"));
    rig.catalog.restore(&Catalog::new().read());
    assert_eq!(block_on(poll_once(query)).map(parts), Some((1, 0)));
}

#[test]
fn a_wait_that_is_stopped_just_after_a_restore_returns_the_restored_data() {
    let (rig, stop) = (Rig::new(), Signal::new());
    let wait = Wait::after(10).until(&stop);
    let query = pending(&rig.catalog, &wait);
    rig.catalog.restore(&Catalog::new().read());
    stop.fire();
    assert_eq!(block_on(poll_once(query)).map(parts), Some((1, 0)));
}

#[test]
fn a_dropped_future_leaves_no_watch_and_no_timer() {
    let (rig, wait) = (Rig::new(), Wait::after(10));
    let held = || {
        let stats = rig.catalog.stats();
        (stats.armed_sets, stats.armed_spans, rig.time.until_next_timer().is_some())
    };
    let query = pending(&rig.catalog, &wait);
    // One span for the query, and one that only a restore fires.
    assert_eq!(held(), (1, 2, true));
    drop(query);
    assert_eq!(held(), (0, 0, false));
}

#[test]
fn the_system_clock_ends_a_short_wait_while_a_long_one_is_pending() {
    let mut rig = Rig::new();
    rig.catalog = catalog_with(10, on("a", "web"));
    let long = Wait::after(10);
    let _long = pending(&rig.catalog, &long);
    let short = Wait::after(10).at_most(Duration::from_millis(1));
    for _ in 0..2 {
        assert_eq!(parts(rig.start(short.clone(), count_web).result_after(1)), (10, 1));
    }
}

#[test]
fn a_change_that_comes_together_with_the_end_is_returned() {
    let (catalog, stop) = (Catalog::new(), Signal::new());
    let wait = Wait::after(1).until(&stop);
    let blocked = pending(&catalog, &wait);
    let host = watchpost::Registration::new(watchpost::Node::new("ash", "10.0.0.1"));
    catalog.apply(host.with_service(watchpost::Service::new("web"))).unwrap();
    stop.fire();
    assert_eq!(parts(block_on(blocked)), (2, 1));
}
