//! Who wakes, and what happens to those who fall behind.

use crossbeam_channel::{bounded, unbounded};
use futures_lite::future::{block_on, poll_once};
use watchpost::Catalog;
use watchpost::stream::{Event, Publisher, TopicOptions};

use crate::support::*;

#[test]
fn a_blocked_reader_gets_a_later_commit() {
    let (catalog, publisher) = start();
    let mut web = live(publisher.health(), to("web"));
    let reader = std::thread::spawn(move || web.recv());
    catalog.at(2, on("a", "web"));
    assert_eq!(line(&reader.join().unwrap().unwrap()), "2 +a/web");
}

#[test]
fn only_the_subscribers_of_the_changed_subject_wake() {
    let (catalog, publisher) = start();
    let subscribe = |n| live(publisher.health(), to(&format!("s{}", n % 20)));
    let mut subscriptions: Vec<_> = (0..200).map(subscribe).collect();
    let mut futures: Vec<_> =
        subscriptions.iter_mut().map(|it| Box::pin(it.recv_async())).collect();
    let (wake, woken) = unbounded();
    for (n, future) in futures.iter_mut().enumerate() {
        let wake = wake.clone();
        park(future, move || _ = wake.send(n % 20));
    }
    // The second commit's wake-ups show that the first one's are over.
    for service in [7, 8] {
        catalog.apply(on("a", &format!("s{service}"))).unwrap();
        assert_eq!(Vec::from_iter(woken.iter().take(10)), [service; 10]);
    }
    drop(futures);
    assert_eq!(drain(&mut subscriptions[7]), ["2 +a/s7"], "a dropped future loses nothing");
}

#[test]
fn a_subscriber_past_its_capacity_is_reset_and_others_carry_on() {
    let catalog = Catalog::new();
    let publisher = Publisher::with_options(&catalog, TopicOptions::new().with_capacity(2));
    let [mut prompt, mut just_in_time, mut late] =
        [(); 3].map(|()| live(publisher.health(), to("web")));
    for index in 2..5 {
        catalog.at(index, host("a").with_service(instance("web", "w").with_port(index as u16)));
        assert_eq!(drain(&mut prompt), [format!("{index} +a/w")]);
        if index == 3 {
            assert_eq!(drain(&mut just_in_time), ["2 +a/w", "3 +a/w"]);
        }
    }
    assert_eq!(drain(&mut late), ["reset", "4 +a/w", "end 4"]);
    catalog.at(5, on("b", "web"));
    assert_eq!(drain(&mut late), ["5 +b/web"]);
}

#[test]
fn as_many_events_as_a_snapshot_has_may_wait_until_its_reader_has_caught_up() {
    let catalog = Catalog::new();
    let publisher = Publisher::with_options(&catalog, TopicOptions::new().with_capacity(1));
    let change = |index| {
        catalog.at(index, host("a").with_service(instance("web", "web").with_port(index as u16)));
        // Subscribing routes every command so far.
        drop(open(publisher.health(), to("other")));
    };
    change(2);
    catalog.at(3, on("b", "web"));
    catalog.at(4, on("c", "web"));
    let [mut reading, mut sharing, mut stalled] =
        [(); 3].map(|()| open(publisher.health(), to("web")));
    (5..8).for_each(change);
    let whole = ["4 +a/web", "4 +b/web", "4 +c/web", "end 4", "5 +a/web", "6 +a/web", "7 +a/web"];
    assert_eq!([drain(&mut reading), drain(&mut sharing)], [whole, whole]);

    (8..10).for_each(change);
    assert_eq!([&drain(&mut reading)[0], &drain(&mut stalled)[0]], ["reset", "reset"]);
}

#[test]
fn everybody_is_reset_when_the_publisher_falls_behind_the_catalog() {
    let (catalog, publisher) = start();
    let [mut stalling, mut web] = ["db", "web"].map(|name| live(publisher.health(), to(name)));
    let ((stall, stalled), (release, released)) = (bounded(1), bounded::<()>(0));
    let mut future = Box::pin(stalling.recv_async());
    // Wakers run on the publisher's thread, so one that blocks holds it up.
    park(&mut future, move || _ = (stall.send(()), released.recv()));
    catalog.at(2, on("a", "db"));
    stalled.recv().unwrap();

    for node in 0..170 {
        let checks = (0..100).map(|n| passing(&format!("c{n}")));
        catalog.apply(checks.fold(host(&format!("n{node}")), |it, c| it.with_check(c))).unwrap();
    }
    catalog.at(500, on("b", "web"));
    drop(release);
    assert_eq!(drain(&mut web), ["reset", "500 +b/web", "end 500"]);
    catalog.at(501, on("c", "web"));
    assert_eq!(drain(&mut web), ["501 +c/web"]);
}

#[test]
fn a_reader_that_always_has_an_event_gives_way_and_loses_none() {
    let (catalog, publisher) = start();
    for n in 0..1000 {
        catalog.apply(on(&format!("n{n}"), "web")).unwrap();
    }
    let mut web = publisher.health().subscribe(to("web")).unwrap();
    let (mut rows, mut pauses) = (0, 0);
    loop {
        match block_on(poll_once(web.recv_async())).map(Result::unwrap) {
            None => pauses += 1,
            Some(Event::Batch { payloads, .. }) => rows += payloads.len(),
            Some(_) => break,
        }
    }
    assert_eq!((rows, pauses), (1000, 7));
}
