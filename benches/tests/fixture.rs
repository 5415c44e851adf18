//! The benchmarks' inputs are what they claim to be.

use std::collections::HashSet;

use watchpost_benches::{Fixture, IdleRange, Random};
use watchpost_store::WatchSet;

#[test]
fn the_stream_is_splitmix64_with_seed_one() {
    let mut random = Random::new();
    for expected in [0x910a_2dec_8902_5cc1_u64, 0xbeeb_8da1_658e_ec67, 0xf893_a2ee_fb32_555e] {
        assert_eq!(random.below(1_000_000) as u64, expected % 1_000_000);
    }
}

#[test]
fn idle_ranges_are_distinct_and_only_odd_rows_affect_them() {
    // An even and an odd number of services.
    for rows in [1000, 1100] {
        let mut fixture = Fixture::new(rows);
        let ranges = IdleRange::spread(&fixture, rows);
        assert_eq!(ranges.iter().collect::<HashSet<_>>().len(), rows);

        let watch = WatchSet::new();
        for range in &ranges {
            range.count(fixture.store.read().watching(&watch));
        }
        (0..rows).step_by(2).for_each(|i| fixture.change(i));
        assert_eq!(watch.fired(), None);
        fixture.change(1);
        assert!(watch.fired().is_some());
    }
}
