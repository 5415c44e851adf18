//! Permissions, forced closes and shutdown.

use std::time::Duration;

use watchpost::acl::Access::Read;
use watchpost::acl::{AclError, Rules, SecretHash, Token};
use watchpost::stream::{Publisher, ServiceSubject, StreamError, Subscribe};
use watchpost::{Catalog, Command, Deregistration};

use crate::support::*;

fn web_on(node: &str) -> Rules {
    Rules::new().with_service("web", Read).with_node(node, Read)
}

/// A token's secret is its name.
fn token(name: &str, rules: Rules) -> Token {
    Token::new(name, name, rules)
}

fn web_as(secret: &str) -> Subscribe<ServiceSubject> {
    to("web").for_caller(Some(SecretHash::of(secret)))
}

#[test]
fn unreadable_events_are_left_out_and_a_batch_of_none_is_skipped() {
    let (catalog, publisher) = start();
    catalog.at(2, token("t", web_on("a")));
    catalog.at(3, on("a", "web"));
    catalog.at(4, on("b", "web"));
    catalog.at(5, on("a", "db"));
    let by_token = Subscribe::to_all().for_caller(Some(SecretHash::of("t")));
    let by_rules = Subscribe::to_all().authorized_by(web_on("a"));
    let subscriptions = [by_token, by_rules].map(|it| open(publisher.health(), it));
    let mut anonymous = open(publisher.health(), to("web").for_caller(None));
    catalog.at(6, Deregistration::node("b"));
    catalog.at(7, Deregistration::node("a"));
    for mut subscription in subscriptions {
        assert_eq!(drain(&mut subscription), ["5 +a/web", "end 5", "7 -a/web"]);
    }
    assert_eq!(drain(&mut anonymous), ["end 4"]);
}

#[test]
fn an_unknown_secret_is_refused() {
    let (catalog, publisher) = start();
    catalog.at(2, token("t", web_on("a")));
    let refused = publisher.health().subscribe(web_as("guess")).unwrap_err();
    assert_eq!(refused, StreamError::Acl(AclError::UnknownToken));
}

#[test]
fn a_changed_or_removed_token_closes_only_its_own_subscriptions_despite_pending_events() {
    for change in [token("t", web_on("b")).into(), Command::delete_token("t")] {
        let (catalog, publisher) = start();
        catalog.at(2, token("t", web_on("a")));
        catalog.at(3, token("u", web_on("a")));
        let [mut t, mut u] = ["t", "u"].map(|secret| live(publisher.health(), web_as(secret)));
        catalog.at(4, on("a", "web"));
        catalog.at(5, change);
        assert_eq!(drain(&mut u), ["4 +a/web"]);
        assert_eq!(t.recv(), Err(StreamError::TokenChanged));
        assert!(t.recv().unwrap_err().can_resubscribe());
    }
}

#[test]
fn a_view_built_under_an_old_token_cannot_be_resumed() {
    let (catalog, publisher) = start();
    catalog.at(2, token("t", web_on("a")));
    catalog.at(3, on("b", "web"));
    let _other = live(publisher.health(), to("web"));
    catalog.at(4, on("a", "web"));
    assert_eq!(drain(&mut open(publisher.health(), web_as("t").after(4))), NOTHING);
    catalog.at(5, token("t", web_on("b")));
    let mut back = open(publisher.health(), web_as("t").after(4));
    assert_eq!(drain(&mut back), ["reset", "3 +b/web", "end 3"]);
}

#[test]
fn whatever_closes_a_subscription_wakes_its_waiting_reader() {
    type Cause = fn(&Catalog, &Publisher);
    let causes: [(Cause, StreamError); 3] = [
        (|catalog, _| _ = catalog.at(2, token("first", web_on("a"))), StreamError::TokenChanged),
        (|catalog, _| catalog.restore(&Catalog::new().read()), StreamError::Restored),
        (|_, publisher| publisher.shutdown(), StreamError::Shutdown),
    ];
    for (cause, error) in causes {
        let (catalog, publisher) = start();
        let mut web = live(publisher.health(), to("web").for_caller(None));
        let close = async { cause(&catalog, &publisher) };
        let both = futures_lite::future::zip(web.recv_async(), close);
        assert_eq!(futures_lite::future::block_on(both).0, Err(error));
    }
}

#[test]
fn a_restore_closes_every_stream_and_the_next_snapshot_shows_the_restored_data() {
    let (catalog, publisher) = start();
    catalog.at(30, on("a", "web"));
    let saved = catalog.read();
    catalog.at(50, on("b", "web"));
    let mut streams = [publisher.health(), publisher.connect()]
        .map(|topic| [to("web"), Subscribe::to_all()].map(|it| live(topic, it)));
    let blocked = catalog.watch(|view| view.health("web"));
    catalog.restore(&saved);
    for stream in streams.iter_mut().flatten() {
        assert_eq!(stream.recv_timeout(Duration::ZERO), Err(StreamError::Restored));
    }
    assert!(woke(&blocked));
    assert_eq!(drain(&mut open(publisher.health(), to("web"))), ["30 +a/web", "end 30"]);
}

#[test]
fn a_cursor_from_before_a_restore_is_refused_even_when_its_index_comes_round_again() {
    let (catalog, publisher) = start();
    let saved = catalog.read();
    catalog.at(50, on("a", "web"));
    let _before = live(publisher.health(), to("web"));
    catalog.restore(&saved);
    let _after = live(publisher.health(), to("web"));
    catalog.at(50, on("b", "web"));
    let mut back = open(publisher.health(), to("web").after(50));
    assert_eq!(drain(&mut back), ["reset", "end 1", "50 +b/web"]);
}

#[test]
fn whoever_has_seen_a_restore_subscribes_to_the_restored_catalog() {
    let saved = catalog_with(30, on("a", "web")).read();
    for _ in 0..20 {
        let (catalog, publisher) = start();
        catalog.at(50, on("b", "web"));
        // Waking these keeps the restore busy after it has become visible.
        let subscribe = |_| live(publisher.health(), to("web").for_caller(None));
        let mut waiting = Vec::from_iter((0..1000).map(subscribe));
        let mut futures = Vec::from_iter(waiting.iter_mut().map(|it| Box::pin(it.recv_async())));
        futures.iter_mut().for_each(|future| park(future, || {}));
        std::thread::scope(|scope| {
            scope.spawn(|| catalog.restore(&saved));
            while catalog.read().last_index() != 30 {
                std::hint::spin_loop();
            }
            assert_eq!(drain(&mut open(publisher.health(), to("web"))), ["30 +a/web", "end 30"]);
        });
    }
}

#[test]
fn dropping_the_publisher_ends_subscriptions_and_refuses_new_ones() {
    let (_catalog, publisher) = start();
    let topic = publisher.health().clone();
    let mut web = open(&topic, to("web"));
    drop(publisher);
    assert_eq!(web.recv(), Err(StreamError::Shutdown));
    assert_eq!(topic.subscribe(to("web")).unwrap_err(), StreamError::Shutdown);
    assert!(!StreamError::Shutdown.can_resubscribe());
}
