//! Topics of the embedder's own.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use watchpost::acl::Authorizer;
use watchpost::runtime::{ManualClock, SourceError};
use watchpost::stream::{
    Payload, Publisher, StreamError, Subscribe, Topic, TopicError, TopicOptions,
};
use watchpost::{Catalog, Indexed};

use crate::support::*;

/// Its subject is its first letter.
#[derive(Debug, PartialEq)]
struct Word(&'static str);

impl Payload for Word {
    type Subject = u8;

    fn subject(&self) -> u8 {
        self.0.as_bytes()[0]
    }

    fn is_readable_by(&self, _: &dyn Authorizer) -> bool {
        true
    }
}

impl Brief for Word {
    fn brief(&self) -> String {
        self.0.to_owned()
    }
}

fn empty(publisher: &Publisher, name: &str) -> Result<Topic<Word>, TopicError> {
    publisher.topic(name, TopicOptions::new(), |_| Ok(Indexed::new(0, Vec::new())))
}

/// Also gives the number of snapshots taken.
fn counted(publisher: &Publisher, options: TopicOptions) -> (Topic<Word>, impl Fn() -> u64) {
    let runs = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&runs);
    let topic = publisher.topic("words", options, move |_| {
        count.fetch_add(1, Relaxed);
        Ok(Indexed::new(0, Vec::new()))
    });
    (topic.expect("the name is free"), move || runs.load(Relaxed))
}

#[test]
fn a_name_must_be_given_and_not_in_use() {
    let (_catalog, publisher) = start();
    assert_eq!(empty(&publisher, "").unwrap_err(), TopicError::Unnamed);
    let words = empty(&publisher, "words").unwrap();
    for name in ["words", "service-health"] {
        assert_eq!(empty(&publisher, name).unwrap_err(), TopicError::Duplicate(name.into()));
    }
    drop(words);
    assert!(empty(&publisher, "words").is_ok());
}

#[test]
fn publishing_needs_a_rising_index_and_a_topic_of_your_own() {
    let (_catalog, publisher) = start();
    let words = empty(&publisher, "words").unwrap();
    words.publish(5, vec![Word("a")]).unwrap();
    let repeat = words.publish(5, vec![Word("a")]);
    assert!(matches!(repeat, Err(TopicError::IndexNotAhead { index: 5, last: 5, .. })));
    assert_eq!(words.publish(5, Vec::new()), Ok(()));
    assert!(matches!(publisher.health().publish(9, Vec::new()), Err(TopicError::BuiltIn(_))));
}

#[test]
fn a_batch_at_the_index_of_an_empty_snapshot_is_refused_and_not_silently_lost() {
    let (_catalog, publisher) = start();
    let words = empty(&publisher, "words").unwrap();
    assert_eq!(drain(&mut open(&words, Subscribe::to(b'a'))), ["end 1"]);
    assert!(matches!(words.publish(1, vec![Word("a")]), Err(TopicError::IndexNotAhead { .. })));
}

#[test]
fn a_batch_is_split_by_subject_and_reaches_the_wildcard_whole_even_past_its_capacity() {
    let (_catalog, publisher) = start();
    let (words, _) = counted(&publisher, TopicOptions::new().allow_wildcard().with_capacity(1));
    let [mut a, mut z, mut all] =
        [Subscribe::to(b'a'), Subscribe::to(b'z'), Subscribe::to_all()].map(|it| live(&words, it));
    words.publish(2, vec![Word("axe"), Word("bee"), Word("ant")]).unwrap();
    assert_eq!(drain(&mut a), ["2 axe ant"]);
    assert_eq!(drain(&mut z), NOTHING);
    assert_eq!(drain(&mut all), ["2 axe bee ant"]);
}

#[test]
fn a_wildcard_is_refused_unless_allowed() {
    let (_catalog, publisher) = start();
    let refused = empty(&publisher, "words").unwrap().subscribe(Subscribe::to_all());
    assert_eq!(refused.unwrap_err(), StreamError::WildcardNotAllowed("words".into()));
}

#[test]
fn a_failed_snapshot_reaches_the_subscriber_and_is_not_kept() {
    let (_catalog, publisher) = start();
    let runs = AtomicU64::new(0);
    let flaky = move |_: Option<&u8>| match runs.fetch_add(1, Relaxed) {
        0 => Err(SourceError::new("no disk")),
        _ => Ok(Indexed::new(4, vec![Word("ant")])),
    };
    let words = publisher.topic("words", TopicOptions::new(), flaky).unwrap();
    let refused = words.subscribe(Subscribe::to(b'a'));
    assert_eq!(refused.unwrap_err(), StreamError::Snapshot(SourceError::new("no disk")));
    assert_eq!(drain(&mut open(&words, Subscribe::to(b'a'))), ["4 ant", "end 4"]);
}

#[test]
fn batches_published_during_a_snapshot_appear_once() {
    let (_catalog, publisher) = start();
    let slot = Arc::new(OnceLock::<Topic<Word>>::new());
    let own = Arc::downgrade(&slot);
    let racing = move |_: Option<&u8>| {
        let slot = own.upgrade().unwrap();
        slot.get().unwrap().publish(2, vec![Word("ant")]).unwrap();
        slot.get().unwrap().publish(3, vec![Word("axe")]).unwrap();
        Ok(Indexed::new(2, vec![Word("ant")]))
    };
    let words = slot.get_or_init(|| publisher.topic("words", TopicOptions::new(), racing).unwrap());
    for mut subscription in [(); 2].map(|()| open(words, Subscribe::to(b'a'))) {
        assert_eq!(drain(&mut subscription), ["2 ant", "end 2", "3 axe"]);
    }
}

#[test]
fn a_snapshot_is_shared_until_it_expires_or_its_last_subscriber_leaves() {
    let clock = ManualClock::new();
    let publisher = Publisher::new(&Catalog::with_clock(clock.clock()));
    let (words, runs) = counted(&publisher, TopicOptions::new());
    let subscribe = || open(&words, Subscribe::to(b'a'));
    let first = subscribe();
    words.publish(2, vec![Word("ant")]).unwrap();
    clock.advance(Duration::from_millis(9_999));
    let mut both = [first, subscribe()];
    words.publish(3, vec![Word("axe")]).unwrap();
    assert_eq!(runs(), 1);
    assert_eq!(both.each_mut().map(drain), [["end 1", "2 ant", "3 axe"]; 2]);

    clock.advance(Duration::from_millis(1));
    drop((subscribe(), both));
    assert_eq!(runs(), 2);
    drop(subscribe());
    assert_eq!(runs(), 3);
}

#[test]
fn a_ttl_of_zero_shares_no_snapshot() {
    let (_catalog, publisher) = start();
    let (words, runs) = counted(&publisher, TopicOptions::new().with_snapshot_ttl(Duration::ZERO));
    let _both = [(); 2].map(|()| open(&words, Subscribe::to(b'a')));
    assert_eq!(runs(), 2);
}

#[test]
fn a_topic_made_after_shutdown_takes_no_subscribers() {
    let (_catalog, publisher) = start();
    publisher.shutdown();
    let refused = empty(&publisher, "words").unwrap().subscribe(Subscribe::to(b'a'));
    assert_eq!(refused.unwrap_err(), StreamError::Shutdown);
}

#[test]
fn subscribers_that_arrive_while_the_handler_runs_share_its_snapshot() {
    let publisher = Publisher::new(&Catalog::with_clock(ManualClock::new().clock()));
    let (runs, go) = (Arc::new(AtomicU64::new(0)), watchpost::Signal::new());
    let (counted, held) = (Arc::clone(&runs), go.clone());
    let slow = move |_: Option<&_>| {
        counted.fetch_add(1, Relaxed);
        let watch = watchpost::WatchSet::new();
        watch.add_signal(&held);
        watch.wait();
        Ok(Indexed::new(1, Vec::<Word>::new()))
    };
    let topic = publisher.topic("slow", TopicOptions::new().allow_wildcard(), slow).unwrap();
    std::thread::scope(|scope| {
        let subscribers = [(); 8].map(|()| scope.spawn(|| topic.subscribe(Subscribe::to_all())));
        while topic.subscribers() < subscribers.len() {
            std::thread::yield_now();
        }
        go.fire();
        assert!(subscribers.map(|it| it.join().unwrap()).iter().all(Result::is_ok));
    });
    assert_eq!(runs.load(Relaxed), 1);
}
