//! The catalog's records as sources.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use watchpost::config::ServiceDefaults;
use watchpost::store::{Store, Table};
use watchpost::tables::{CHECKS, CONFIG_ENTRIES, INSTANCES, Instance, NODES, OnNodeKey, Place};
use watchpost::{CatalogView, Check, CheckStatus, Deregistration, Service};

use crate::support::*;

#[test]
fn a_derivation_runs_again_only_for_the_records_that_its_queries_read() {
    static PEERS: Table<(Instance, usize), OnNodeKey> =
        Table::new("peers", |it| INSTANCES.key(&it.0));
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&runs);
    let catalog =
        with(Store::builder().table(&PEERS).derive(&PEERS, &INSTANCES, move |view, it| {
            counter.fetch_add(1, Ordering::Relaxed);
            let view = CatalogView::new(view);
            assert_eq!(view.node(&it.node).index, 1);
            view.node_checks(&it.node);
            Some((it.clone(), view.health(&it.service.name).value.len()))
        }));
    for number in 0..50 {
        catalog.apply(on(&format!("node-{number}"), &format!("service-{number}"))).unwrap();
    }
    assert_eq!(runs.swap(0, Ordering::Relaxed), 50);

    catalog.apply(on("ash", "service-7")).unwrap();
    assert_eq!(runs.load(Ordering::Relaxed), 2);
    let key = (Place::default(), "node-7", "service-7");
    assert_eq!(catalog.read().view().tables().get(&PEERS, key).unwrap().1, 2);
}

#[test]
fn followers_hear_of_each_kind_of_record() {
    let catalog = new_catalog();
    let (mut instances, mut checks) = (catalog.follow(&INSTANCES), catalog.follow(&CHECKS));
    let (mut entries, mut summaries) =
        (catalog.follow(&CONFIG_ENTRIES), catalog.follow(&SUMMARIES));
    let ledger = Service::new("ledger").with_namespace("billing");
    let alive = Check::new("alive", CheckStatus::Passing);
    catalog.apply(on("ash", "").with_service(ledger).with_check(alive)).unwrap();
    catalog.apply(ServiceDefaults::new("web").with_protocol("http")).unwrap();

    let (changes, snapshot) = instances.recv_with_snapshot().unwrap();
    assert_eq!((&*changes[0].row().node, &*changes[0].row().service.name), ("ash", "ledger"));
    assert!(
        snapshot.view().get(&INSTANCES, (Place::new("", "", "billing"), "ASH", "ledger")).is_some()
    );
    assert_eq!(CatalogView::new(snapshot.view()).nodes().value.len(), 1);
    assert_eq!(checks.recv().unwrap()[0].row().id, "alive");
    assert_eq!(entries.recv().unwrap()[0].row().name(), "web");
    assert_eq!(summaries.recv().unwrap().len(), 1);

    catalog.apply(Deregistration::node("ash")).unwrap();
    assert!(summaries.recv().unwrap()[0].is_deleted());
}

#[test]
fn a_job_comes_again_when_a_catalog_query_or_an_own_row_that_it_read_changes() {
    let catalog = new_catalog();
    catalog.apply(on("ash", "web")).unwrap();
    let queue = catalog.work_queue(&NODES);
    let reconcile = || {
        let job = queue.recv_timeout(Duration::ZERO).unwrap()?;
        let healthy = CatalogView::new(job.view()).health("db").value.len();
        let slot = job.view().get(&RACKS, &job.row().name).map(|rack| rack.slot);
        job.done();
        Some((healthy, slot))
    };
    assert_eq!([reconcile(), reconcile()], [Some((0, None)), None]);
    catalog.apply(on("ash", "db")).unwrap();
    assert_eq!(reconcile(), Some((1, None)));
    put_rack(&catalog, "ash", 3);
    assert_eq!(reconcile(), Some((1, Some(3))));
    put_rack(&catalog, "birch", 4);
    catalog.apply(on("ash", "api")).unwrap();
    assert_eq!(reconcile(), None);
}
