//! Filling a new store: `memory` and `load`.

use watchpost_benches::{make_rows, new_store, put};

use crate::footprint::{heap_bytes, resident_bytes};
use crate::measure::{Meter, Timings};

pub fn memory(meter: Meter) {
    let report = |name, bytes: f64| meter.report(name, bytes / meter.rows as f64, "bytes/row");
    let (heap, resident) = (heap_bytes(), resident_bytes());
    let mut rows = make_rows(meter.rows);
    // Go leaves out its slice of pointers. Here the `Vec` is the rows themselves.
    let with_rows = heap_bytes();
    let store = new_store();
    put(&store, rows.drain(..));
    let resident_with_input = resident_bytes();
    drop(rows);
    report("memory_heap", heap_bytes() - heap);
    report("memory_heap_rows_only", with_rows - heap);
    report("memory_rss", resident_with_input - resident);
    // Safe code cannot call `malloc_trim`, so this is only measured again, without the input.
    report("memory_rss_trimmed", resident_bytes() - resident);
    drop(store);
}

pub fn load(meter: Meter) {
    let mut timings = Timings::default();
    for _ in 0..meter.runs {
        // Both outlive the clock, as in Go, which collects them between runs.
        let (mut rows, mut store) = (make_rows(meter.rows), None);
        timings.add(|| {
            put(store.insert(new_store()), rows.drain(..));
            meter.rows
        });
    }
    timings.report(meter, "load", "ns/row");
}
