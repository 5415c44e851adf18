//! Blocking queries that many callers share.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use watchpost::runtime::ManualClock;
use watchpost::{Catalog, Indexed, Node, Registration, Service, SharedQuery, Signal, Wait};

type Ports = Indexed<Vec<u16>>;
type Caller = Pin<Box<dyn Future<Output = Arc<Ports>> + Send>>;

fn register(catalog: &Catalog, service: &str, port: u16) -> u64 {
    let request = Registration::new(Node::new("a", "10.0.0.1"));
    catalog
        .apply(request.with_service(Service::new(service).with_port(port)))
        .expect("it is valid")
        .index
}

/// The ports of `web`, and how often they have been worked out.
fn ports(catalog: &Catalog) -> (SharedQuery<Ports>, impl Fn() -> usize + use<>) {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&runs);
    let query = catalog.shared_query(move |view| {
        counted.fetch_add(1, Ordering::Relaxed);
        view.health("web").map(|rows| rows.iter().map(|row| row.service.port).collect())
    });
    (query, move || runs.load(Ordering::Relaxed))
}

fn blocked(query: &SharedQuery<Ports>, wait: Wait) -> Caller {
    let query = query.clone();
    let mut caller: Caller = Box::pin(async move { query.wait(&wait).await });
    assert!(block_on(poll_once(&mut caller)).is_none(), "it did not block");
    caller
}

fn answer(caller: &mut Caller) -> Arc<Ports> {
    block_on(poll_once(caller)).expect("it has an answer")
}

#[test]
fn blocked_callers_share_one_run_for_each_change_and_leave_nothing_behind() {
    let catalog = Catalog::new();
    let (seen, (query, runs)) = (register(&catalog, "web", 1), ports(&catalog));
    let mut callers = Vec::from_iter((0..50).map(|_| blocked(&query, Wait::after(seen))));
    register(&catalog, "db", 1);
    assert!(block_on(poll_once(&mut callers[0])).is_none());
    assert_eq!(runs(), 1);

    let changed = register(&catalog, "web", 2);
    let answers = Vec::from_iter(callers.iter_mut().map(answer));
    assert_eq!((runs(), answers[0].index, &answers[0].value[..]), (2, changed, &[2][..]));
    assert!(answers.iter().all(|it| Arc::ptr_eq(it, &answers[0])));

    drop(blocked(&query, Wait::after(changed)));
    assert_eq!((runs(), catalog.stats().armed_sets, catalog.stats().armed_spans), (2, 0, 0));
}

#[test]
fn a_timeout_never_answers_with_a_lower_index_than_the_caller_has_seen() {
    let time = ManualClock::new();
    let catalog = Catalog::with_clock(time.clock());
    let (query, _) = ports(&catalog);
    let _early = blocked(&query, Wait::after(1));

    // The index of an absent service rises without waking anybody.
    register(&catalog, "db", 1);
    let seen = catalog.read().view().health("web").index;
    let mut late = blocked(&query, Wait::after(seen).at_most(Duration::from_secs(16)));
    time.advance(Duration::from_secs(17));
    assert!(seen > 1);
    assert_eq!(answer(&mut late).index, seen);
}

#[test]
fn a_restore_answers_with_the_restored_data_although_its_index_is_lower() {
    let catalog = Catalog::new();
    register(&catalog, "web", 1);
    let (saved, (query, _)) = (catalog.read(), ports(&catalog));
    let mut caller = blocked(&query, Wait::after(register(&catalog, "web", 2)));
    catalog.restore(&saved);
    let restored = answer(&mut caller);
    assert_eq!((restored.index, &restored.value[..]), (saved.last_index(), &[1][..]));
}

#[test]
fn a_restore_of_equal_data_ends_every_wait_with_one_run() {
    let catalog = Catalog::new();
    let (seen, (query, runs)) = (register(&catalog, "web", 1), ports(&catalog));
    let callers = [(); 3].map(|()| blocked(&query, Wait::after(seen)));
    catalog.restore(&catalog.read());
    assert_eq!((callers.map(|mut it| answer(&mut it).index), runs()), ([seen; 3], 2));
}

#[test]
fn a_signal_ends_only_the_waits_that_hold_it() {
    let (catalog, stop) = (Catalog::new(), Signal::new());
    let (seen, (query, _)) = (register(&catalog, "web", 1), ports(&catalog));
    let mut other = blocked(&query, Wait::after(seen));
    let mut stopped = blocked(&query, Wait::after(seen).until(&stop));
    stop.fire();
    assert_eq!(answer(&mut stopped).index, seen);
    assert!(block_on(poll_once(&mut other)).is_none());
}

#[test]
fn a_caller_whose_index_a_restore_took_away_is_answered_at_once() {
    let catalog = Catalog::new();
    let (kept, (query, _)) = (register(&catalog, "web", 1), ports(&catalog));
    let saved = catalog.read();
    let lost = register(&catalog, "web", 2);
    catalog.restore(&saved);
    assert_eq!(register(&catalog, "db", 1), lost + 1);
    let found = block_on(poll_once(query.wait(&Wait::after(lost)))).expect("it does not block");
    assert_eq!((found.index, &found.value[..]), (kept, &[1][..]));
    drop(blocked(&query, Wait::after(kept)));
}
