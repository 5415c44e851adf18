//! `million`: the whole life of one set with 1,000,000 distinct point reads.

use std::pin::pin;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use futures_lite::future::poll_once;
use watchpost_benches::{Fixture, KeyList, put};
use watchpost_store::{Fired, WatchSet};

use crate::footprint::heap_bytes;
use crate::measure::{Meter, median, nanos};
use crate::waiters::{PATIENCE, RUNTIME, SETTLE, until_armed};

const READS: usize = 1_000_000;

struct Sample {
    record: Duration,
    arm: Duration,
    wake: Duration,
    drop: Duration,
    bytes: f64,
}

pub fn million(meter: Meter, fixture: &mut Fixture) {
    let keys = Arc::new(keys(fixture));
    LazyLock::force(&RUNTIME);
    let samples: Vec<_> = (0..meter.runs).map(|_| sample(fixture, Arc::clone(&keys))).collect();
    let report = |name, unit, figure: fn(&Sample) -> f64| {
        meter.report(name, median(&mut Vec::from_iter(samples.iter().map(figure))), unit);
    };
    report("million_record", "ns/read", |sample| nanos(sample.record) / READS as f64);
    report("million_arm", "ns/read", |sample| nanos(sample.arm) / READS as f64);
    report("million_wake", "ns", |sample| nanos(sample.wake));
    report("million_drop", "ns/read", |sample| nanos(sample.drop) / READS as f64);
    report("million_memory", "bytes/read", |sample| sample.bytes / READS as f64);
}

/// The odd rows in order, and then as many passes of absent keys beside them as it takes.
fn keys(fixture: &Fixture) -> KeyList {
    let odd_rows = fixture.rows.len() / 2;
    let mut keys = KeyList::default();
    for n in 0..READS {
        let row = &fixture.rows[n % odd_rows * 2 + 1];
        match n / odd_rows {
            0 => keys.push(row.key()),
            pass => keys.push((&row.node, &format!("{}-{pass}", row.id))),
        }
    }
    keys
}

fn sample(fixture: &mut Fixture, keys: Arc<KeyList>) -> Sample {
    let (store, heap) = (fixture.store.clone(), heap_bytes());
    let ((send_armed, armed), (send_woke, woke)) = (mpsc::channel(), mpsc::channel());
    let waiter = RUNTIME.spawn(async move {
        let (watch, start) = (WatchSet::new(), Instant::now());
        keys.read(store.read().watching(&watch), 0..READS);
        let record = start.elapsed();
        assert!(watch.len() == READS, "the set lost reads");
        {
            let (mut changed, start) = (pin!(watch.changed()), Instant::now());
            assert!(poll_once(&mut changed).await.is_none(), "the set fired without a write");
            send_armed.send((record, start.elapsed())).expect("the writer listens");
            let fired = changed.await;
            send_woke.send((Instant::now(), fired)).expect("the writer listens");
        }
        let start = Instant::now();
        drop(watch);
        start.elapsed()
    });
    let (record, arm) = armed.recv_timeout(PATIENCE).expect("the set arms");
    until_armed(&fixture.store, 1);
    let bytes = heap_bytes() - heap;

    let position = (fixture.rows.len() / 2).min(READS) - 1;
    let related = position * 2 + 1;
    fixture.change(related - 1);
    assert!(woke.recv_timeout(SETTLE).is_err(), "an unrelated commit fired the set");

    let row = fixture.changed(related);
    let start = Instant::now();
    put(&fixture.store, [row]);
    let (woke, fired) = woke.recv_timeout(PATIENCE).expect("the related commit fires the set");
    assert!(
        matches!(&fired, Fired::Changed(read) if read.position() == position),
        "the set fired for the wrong reason: {fired}"
    );
    let drop = RUNTIME.block_on(waiter).expect("the waiter finishes");
    assert!(fixture.store.stats().registered_spans == 0, "a dropped set is still registered");
    Sample { record, arm, wake: woke - start, drop, bytes }
}
