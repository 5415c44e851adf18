//! Reading with no writer: `get`, `scan` and `watchget`.

use std::hint::black_box;
use std::ops::Range;
use std::time::Duration;

use watchpost_benches::{Fixture, KeyList, Random, SERVICES, count_and_ports, service_name};
use watchpost_store::{Store, WatchSet};

use crate::measure::Meter;

/// Reads each of the keys numbered `which` from a snapshot of its own.
pub fn get_all(store: &Store, keys: &KeyList, which: Range<usize>) {
    let port = |i| store.read().view().get(&SERVICES, keys.get(i)).expect("the row exists").port;
    black_box(which.map(|i| u64::from(port(i))).sum::<u64>());
}

/// Refills `watch` with point reads of one snapshot.
pub fn refill(watch: &mut WatchSet, store: &Store, keys: &KeyList, which: Range<usize>) {
    watch.clear();
    keys.read(store.read().watching(watch), which);
}

pub fn get(meter: Meter, fixture: &mut Fixture) {
    const READS: usize = 1_000_000;
    let keys = fixture.random_keys(READS);
    meter.measure("get", "ns/op", || {
        get_all(&fixture.store, &keys, 0..READS);
        READS
    });
}

pub fn scan(meter: Meter, fixture: &mut Fixture) {
    const QUERIES: usize = 30_000;
    let mut random = Random::new();
    let text: String =
        (0..QUERIES).map(|_| service_name(random.below(meter.rows / 100)) + " ").collect();
    let services: Vec<_> = text.split_whitespace().collect();
    meter.measure("scan", "ns/query", || {
        for service in &services {
            let (count, ports) = count_and_ports(fixture.store.read().view(), service);
            assert!(count == 100, "a service does not have 100 rows");
            black_box(ports);
        }
        QUERIES
    });
}

pub fn watchget(meter: Meter, fixture: &mut Fixture) {
    const SETS: usize = 1000;
    const READS: usize = 1000;
    let (keys, mut watch) = (fixture.random_keys(SETS * READS), WatchSet::new());
    meter.measure("watchget", "ns/set", || {
        for i in 0..SETS {
            refill(&mut watch, &fixture.store, &keys, i * READS..(i + 1) * READS);
            // A timeout of zero would only check the set. This arms and disarms it, as Go's wait does.
            assert!(
                watch.wait_timeout(Duration::from_nanos(1)).is_none(),
                "a watch fired without a write"
            );
        }
        SETS
    });
}
