//! Snapshots, markers, subjects and resuming.

use watchpost::stream::{ServiceSubject, StreamError, Subscribe};
use watchpost::{Deregistration, Scope};

use crate::support::*;

#[test]
fn a_snapshot_is_followed_by_its_marker_and_then_live_events() {
    let (catalog, publisher) = start();
    catalog.at(2, on("a", "web"));
    catalog.at(3, on("b", "web"));
    catalog.at(4, on("other", "db"));
    let mut web = open(publisher.health(), to("web"));
    catalog.at(5, on("c", "web"));
    assert_eq!(drain(&mut web), ["3 +a/web", "3 +b/web", "end 3", "5 +c/web"]);
}

#[test]
fn an_empty_catalog_gives_only_the_marker_at_index_one() {
    let (_catalog, publisher) = start();
    assert_eq!(drain(&mut open(publisher.health(), to("web"))), ["end 1"]);
    assert_eq!(drain(&mut open(publisher.connect(), Subscribe::to_all())), ["end 1"]);
}

#[test]
fn only_the_newest_index_resumes_and_it_repeats_nothing() {
    let (catalog, publisher) = start();
    let _other = live(publisher.health(), to("web"));
    catalog.at(40, on("a", "web"));
    let [mut older, mut newest, mut newer] =
        [39, 40, 41].map(|index| open(publisher.health(), to("web").after(index)));
    catalog.at(43, on("b", "web"));
    assert_eq!(drain(&mut newest), ["43 +b/web"]);
    for refused in [&mut older, &mut newer] {
        assert_eq!(drain(refused), ["reset", "end 1", "40 +a/web", "43 +b/web"]);
    }
}

#[test]
fn nobody_resumes_once_the_last_subscriber_has_left() {
    let (catalog, publisher) = start();
    let mut sole = live(publisher.health(), to("web"));
    catalog.at(7, on("a", "web"));
    assert_eq!(drain(&mut sole), ["7 +a/web"]);
    drop(sole);
    assert_eq!(publisher.health().subscribers(), 0);
    let mut back = open(publisher.health(), to("web").after(7));
    assert_eq!(drain(&mut back), ["reset", "7 +a/web", "end 7"]);
}

#[test]
fn a_shared_snapshot_resets_only_the_client_that_resumed() {
    let (catalog, publisher) = start();
    catalog.at(7, on("a", "web"));
    let mut resuming = open(publisher.health(), to("web").after(3));
    let mut new = open(publisher.health(), to("web"));
    assert_eq!(drain(&mut new), ["7 +a/web", "end 7"]);
    assert_eq!(drain(&mut resuming), ["reset", "7 +a/web", "end 7"]);
}

#[test]
fn commits_that_race_with_subscribing_each_appear_once() {
    let (catalog, publisher) = start();
    std::thread::scope(|scope| {
        scope.spawn(|| (2..102).for_each(|n| _ = catalog.at(n, on(&format!("n{n}"), "web"))));
        for _ in 0..20 {
            let (mut web, mut nodes) = (open(publisher.health(), to("web")), Vec::new());
            while nodes.len() < 100 {
                if let watchpost::stream::Event::Batch { payloads, .. } = web.recv().unwrap() {
                    nodes.extend(payloads.iter().map(|it| it.row.node.name.clone()));
                }
            }
            nodes.sort();
            nodes.dedup();
            assert_eq!(nodes.len(), 100);
        }
    });
}

#[test]
fn a_removal_is_never_hidden_by_the_registration_after_it() {
    let (catalog, publisher) = start();
    catalog.at(11, on("a", "lease"));
    let mut present = live(publisher.health(), to("lease"));
    catalog.at(12, Deregistration::service("a", "lease"));
    catalog.at(13, on("a", "lease"));
    assert_eq!(drain(&mut present), ["12 -a/lease", "13 +a/lease"]);
    assert_eq!(drain(&mut open(publisher.health(), to("lease").after(11)))[0], "reset");
}

#[test]
fn subjects_ignore_case_as_queries_do() {
    let (catalog, publisher) = start();
    catalog.at(2, on("a", "Ledger"));
    let mut ledger = open(publisher.health(), to("LEDGER"));
    catalog.at(3, on("b", "ledger"));
    assert_eq!(drain(&mut ledger), ["2 +a/Ledger", "end 2", "3 +b/ledger"]);
    assert_eq!(catalog.health("LEDGER"), (3, 2));
}

#[test]
fn an_imported_service_is_a_subject_of_its_own_and_the_wildcard_has_both() {
    let (catalog, publisher) = start();
    let east = Subscribe::to(ServiceSubject::new(&Scope::peer("East"), "web"));
    let [mut local, mut east, mut all] =
        [to("web"), east, Subscribe::to_all()].map(|it| live(publisher.health(), it));
    catalog.at(2, on("a", "web"));
    catalog.at(3, import("east", on("b", "web")));
    assert_eq!(drain(&mut local), ["2 +a/web"]);
    assert_eq!(drain(&mut east), ["3 +b/web"]);
    assert_eq!(drain(&mut all), ["2 +a/web", "3 +b/web"]);
}

#[test]
fn a_subject_in_a_wildcard_scope_is_refused() {
    let (_catalog, publisher) = start();
    let subject = ServiceSubject::new(&Scope::local().with_namespace("*"), "web");
    let refused = publisher.health().subscribe(Subscribe::to(subject));
    assert!(matches!(refused, Err(StreamError::Snapshot(_))));
    assert_eq!(publisher.health().subscribers(), 0);
}
