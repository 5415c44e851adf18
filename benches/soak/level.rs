//! The rules by which memory is level in the second half of a run.

use std::time::Duration;

use crate::{Verdict, footprint};

/// By how many percent the last quarter's median may exceed the third quarter's.
const HEAP_RISE: f64 = 2.0;
const RESIDENT_RISE: f64 = 5.0;
/// In less than this, caches with a lifetime have not filled.
pub const SHORTEST_RUN: Duration = Duration::from_secs(60);
/// A catalog gains a row for the first node to disappear, and one for the first service.
const SPARE_ROWS: usize = 2;

#[derive(Clone, Copy)]
pub struct Sample {
    pub heap: f64,
    pub resident: f64,
}

type Gauge = fn(&Sample) -> f64;

impl Sample {
    pub fn take() -> Self {
        Self { heap: footprint::heap_bytes(), resident: footprint::resident_bytes() }
    }
}

/// Prints how memory moved in the second half of a run of `length`, and judges that.
pub fn check_memory(second_half: &[Sample], length: Duration) -> Verdict {
    let gauges: [(_, Gauge, _); 2] =
        [("heap", |it| it.heap, HEAP_RISE), ("resident", |it| it.resident, RESIDENT_RISE)];
    let quarters = <[_; 2]>::from(second_half.split_at(second_half.len() / 2));
    let verdicts = gauges.map(|(name, gauge, limit)| {
        let [third, last] = quarters.map(|samples| {
            let mut megabytes = Vec::from_iter(samples.iter().map(|it| gauge(it) / 1e6));
            megabytes.sort_by(f64::total_cmp);
            megabytes[megabytes.len() / 2]
        });
        let rise = (last / third - 1.0) * 100.0;
        let found = format!(
            "{name}: {third:.1} MB in the third quarter and {last:.1} MB in the last, {rise:+.2}%"
        );
        if rise.is_nan() {
            println!("{name}: not judged, since it cannot be measured on this system");
        } else if length < SHORTEST_RUN {
            println!("{found} (not judged in a run of under {SHORTEST_RUN:?})");
        } else if rise <= limit {
            println!("{found} (level: the limit is +{limit}%)");
        } else {
            return Err(format!("memory is not level: {found}, and the limit is +{limit}%"));
        }
        Ok(())
    });
    verdicts.into_iter().collect()
}

/// The data keeps its size, so this finds a leak of rows that is too small to show in the heap.
pub fn check_rows(midway: &[(String, usize)], end: &[(String, usize)]) -> Verdict {
    match midway.iter().zip(end).find(|(midway, end)| end.1 > midway.1 + SPARE_ROWS) {
        Some(((table, midway), (_, end))) => {
            Err(format!("memory is not level: {table} grew from {midway} rows to {end}"))
        }
        None => Ok(()),
    }
}
