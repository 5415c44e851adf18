//! Other crates' types as keys.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use watchpost_store::{Key, Store, Table, WatchSet};

static ROUTES: Table<IpNet, IpNet> = Table::new("routes", |route| *route);

fn store_of<R: PartialEq + Send + Sync, K: Key>(
    table: &'static Table<R, K>,
    rows: impl IntoIterator<Item = R>,
) -> Store {
    let store = Store::builder().table(table).build().expect("one table is a valid schema");
    let mut txn = store.write();
    rows.into_iter().for_each(|row| _ = txn.put(table, row).expect("the table is registered"));
    txn.commit();
    store
}

#[track_caller]
fn assert_ordered<T>(table: &'static Table<T, T>, ascending: &[T])
where
    T: Key + Clone + PartialEq + Send + Sync + std::fmt::Debug,
{
    let snapshot = store_of(table, ascending.iter().rev().cloned()).read();
    assert_eq!(Vec::from_iter(snapshot.view().all(table).cloned()), ascending);
}

#[test]
fn uuids_and_timestamps_keep_their_order() {
    const NANOS: [i64; 7] = [i64::MIN, -1_000_000_001, -1, 0, 1, 999_999_999, i64::MAX];
    static IDS: Table<uuid::Uuid, uuid::Uuid> = Table::new("ids", |id| *id);
    static JIFF: Table<jiff::Timestamp, jiff::Timestamp> = Table::new("jiff", |at| *at);
    static TIME: Table<time::OffsetDateTime, time::OffsetDateTime> = Table::new("time", |at| *at);
    static UTC: Table<time::UtcDateTime, time::UtcDateTime> = Table::new("utc", |at| *at);
    type Chrono = chrono::DateTime<chrono::Utc>;
    static CHRONO: Table<Chrono, Chrono> = Table::new("chrono", |at| *at);

    assert_ordered(&IDS, &[0, 1, 256, 1 << 64, u128::MAX].map(uuid::Uuid::from_u128));
    assert_ordered(&JIFF, &NANOS.map(|n| jiff::Timestamp::from_nanosecond(n.into()).unwrap()));
    let times = NANOS.map(|n| time::OffsetDateTime::from_unix_timestamp_nanos(n.into()).unwrap());
    assert_ordered(&TIME, &times);
    assert_ordered(&UTC, &times.map(time::OffsetDateTime::to_utc));
    assert_ordered(&CHRONO, &NANOS.map(Chrono::from_timestamp_nanos));
    let around_a_leap = [(59, 999_999_999), (59, 1_500_000_000), (60, 0)];
    assert_ordered(&CHRONO, &around_a_leap.map(|(s, n)| Chrono::from_timestamp(s, n).unwrap()));

    let elsewhere = times[3].to_offset(time::UtcOffset::from_hms(5, 30, 0).unwrap());
    assert!(store_of(&TIME, times).read().view().get(&TIME, elsewhere).is_some());
}

#[test]
fn a_network_can_end_a_tuple_and_ignores_its_host_bits() {
    static BY_VRF: Table<(u8, Ipv4Net), (u8, Ipv4Net)> = Table::new("by vrf", |route| *route);
    let net = |text: &str| text.parse::<Ipv4Net>().unwrap();
    let snapshot = store_of(&BY_VRF, [(1, net("10.0.0.0/9")), (2, net("10.0.0.0/12"))]).read();
    let route = |vrf, to| snapshot.view().longest_prefix(&BY_VRF, (vrf, net(to))).first();
    assert_eq!(route(1, "10.1.2.3/32"), Some(&(1, net("10.0.0.0/9"))));
    assert_eq!(route(2, "10.16.0.1/32"), None);
    assert!(snapshot.view().get(&BY_VRF, (1, net("10.0.0.7/9"))).is_some());
}

/// Few bits vary, so that networks often hold each other.
fn networks() -> impl Strategy<Value = IpNet> {
    let lengths = prop::sample::select(&[0_u8, 1, 2, 7, 8, 9, 10, 31, 32, 33, 127, 128][..]);
    (any::<bool>(), any::<u128>(), lengths).prop_map(|(is_v4, bits, length)| {
        let bits = bits & (0xc1c0_0003 << 96 | 3);
        let v4 = Ipv4Net::new_assert(Ipv4Addr::from_bits((bits >> 96) as u32), length.min(32));
        let v6 = Ipv6Net::new_assert(Ipv6Addr::from_bits(bits), length);
        if is_v4 { IpNet::from(v4) } else { IpNet::from(v6) }.trunc()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_route_lookup_is_right_and_wakes_only_when_its_answer_changes(
        routes in prop::collection::btree_set(networks(), 0..16),
        wanted in networks(),
        toggled in prop::collection::vec(networks(), 12),
    ) {
        let (store, mut routes) = (store_of(&ROUTES, routes.clone()), routes);
        for toggled in toggled {
            let (snapshot, watch) = (store.read(), WatchSet::new());
            prop_assert!(snapshot.view().all(&ROUTES).eq(&routes));
            prop_assert!(snapshot.view().prefix(&ROUTES, wanted).eq(routes.iter().filter(|it| wanted.contains(*it))));
            let best = |routes: &std::collections::BTreeSet<IpNet>| {
                routes.iter().filter(|it| it.contains(&wanted)).max_by_key(|it| it.prefix_len()).copied()
            };
            let before = best(&routes);
            prop_assert_eq!(snapshot.watching(&watch).longest_prefix(&ROUTES, wanted).first().copied(), before);

            let _armed = (toggled.prefix_len() % 2 == 0).then(|| watch.selectable());
            if !routes.remove(&toggled) {
                routes.insert(toggled);
            }
            let mut txn = store.write();
            txn.sync(&ROUTES, routes.clone()).unwrap();
            txn.commit();
            prop_assert_eq!(watch.fired().is_some(), best(&routes) != before);
        }
    }
}
