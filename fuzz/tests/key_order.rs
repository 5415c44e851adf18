//! A table scans in the order of its keys' values, and keeps distinct values apart, for every key type.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Bound;
use std::time::{Duration, Instant, SystemTime};

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use watchpost_fuzz::seeded;
use watchpost_store::{Encoder, Folded, Key, Store, Table, WatchSet};

fn filled<R, K: Key>(table: &'static Table<R, K>, rows: &[R]) -> Store
where
    R: Clone + PartialEq + Send + Sync,
{
    let store = Store::builder().table(table).build().expect("one table is a valid schema");
    let mut txn = store.write();
    for row in rows {
        txn.put(table, row.clone()).expect("the table has no unique index");
    }
    txn.commit();
    store
}

/// Checks that rows keyed by `key` are kept, found and scanned as a `BTreeMap` keyed by `order` would.
fn assert_ordered<R, K: Key, O: Ord>(
    key: for<'a> fn(&'a R) -> K::Ref<'a>,
    order: impl Fn(&R) -> O,
    values: impl Strategy<Value = R>,
) where
    R: Clone + Debug + PartialEq + Send + Sync + 'static,
{
    let table: &'static Table<R, K> = Box::leak(Box::new(Table::new("keys", key)));
    let outcome = TestRunner::new(seeded(48)).run(&vec(values, 1..40), |rows| {
        let model = BTreeMap::from_iter(rows.iter().map(|row| (order(row), row)));
        let snapshot = filled(table, &rows[1..]).read();
        // The first row is a bound that the table may lack.
        let (probe, view) = (&rows[0], snapshot.view());
        let rest = BTreeMap::from_iter(rows[1..].iter().map(|row| (order(row), row)));
        let above = view.range(table, (Bound::Excluded(key(probe)), Bound::Unbounded));
        let expected = rest.range((Bound::Excluded(order(probe)), Bound::Unbounded));
        prop_assert!(above.eq(expected.map(|(_, row)| *row)));
        let through = view.range(table, ..=key(probe));
        prop_assert!(through.eq(rest.range(..=order(probe)).map(|(_, row)| *row)));

        let snapshot = filled(table, &rows).read();
        let (view, expected) = (snapshot.view(), Vec::from_iter(model.values().copied()));
        prop_assert_eq!(&Vec::from_iter(view.all(table)), &expected);
        prop_assert!(view.all(table).rev().eq(expected.into_iter().rev()));
        for row in &rows {
            prop_assert_eq!(Vec::from_iter(view.list(table, key(row))), [model[&order(row)]]);
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{}: {failure}", std::any::type_name::<K>());
    }
}

fn assert_ordered_by_value<K>(values: impl Strategy<Value = K>)
where
    K: for<'a> Key<Ref<'a> = K> + Copy + Debug + Ord + Send + Sync,
{
    assert_ordered::<K, K, K>(|value| *value, |value| *value, values);
}

/// The bytes that the encoding treats specially, and their neighbours.
fn byte() -> impl Strategy<Value = u8> + Clone {
    select(&[0, 1, 2, 127, 128, 254, 255][..])
}

/// Short tails, some on a stem that reaches the length at which keys move to the heap.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    (select(&[0, 0, 22, 36][..]), vec(byte(), 0..4))
        .prop_map(|(stem, tail)| [vec![2; stem], tail].concat())
}

fn text() -> impl Strategy<Value = String> {
    let alphabet =
        &['\0', '\x01', '\x02', 'a', 'A', '_', 'é', 'É', 'İ', 'Σ', 'σ', 'K', 'k', char::MAX];
    (select(&[0, 0, 22, 36][..]), vec(select(&alphabet[..]), 0..4))
        .prop_map(|(stem, tail)| "a".repeat(stem) + &String::from_iter(tail))
}

fn duration() -> impl Strategy<Value = Duration> {
    let seconds = prop_oneof![0..3_u64, 254..258_u64, 0..1_u64 << 33];
    (seconds, prop_oneof![0..2_u32, 999_999_998..1_000_000_000_u32])
        .prop_map(|(seconds, nanos)| Duration::new(seconds, nanos))
}

fn fold(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).collect()
}

#[test]
fn a_reversed_part_sorts_backwards_and_leaves_the_next_part_alone() {
    assert_ordered_by_value(any::<i16>().prop_map(Reverse));
    assert_ordered::<(String, u8), (Reverse<String>, u8), _>(
        |(text, number)| (Reverse(text), *number),
        |(text, number)| (Reverse(text.clone()), *number),
        (text(), byte()),
    );
}

#[test]
fn integers_of_every_width_sort_numerically() {
    macro_rules! check {
        ($($integer:ty)*) => {$(
            let near = |centre: $integer| (-300..300).prop_map(move |step| centre.wrapping_add(step as $integer));
            assert_ordered_by_value(prop_oneof![any::<$integer>(), near(0), near(<$integer>::MAX)]);
        )*};
    }
    check!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
}

#[test]
fn other_fixed_width_keys_sort_by_value() {
    assert_ordered_by_value(Just(()));
    assert_ordered_by_value(any::<bool>());
    assert_ordered_by_value(any::<char>());
    assert_ordered_by_value([byte(), byte(), byte()]);
    assert_ordered_by_value(
        byte().prop_map(|last| std::array::from_fn::<u8, 40, _>(|at| last * (at / 39) as u8)),
    );
}

#[test]
fn addresses_sort_by_family_and_then_by_value() {
    let v4 = || prop::array::uniform4(byte()).prop_map(Ipv4Addr::from);
    let v6 = || {
        prop_oneof![
            prop::array::uniform16(byte()).prop_map(Ipv6Addr::from),
            v4().prop_map(|address| address.to_ipv6_mapped()),
        ]
    };
    assert_ordered_by_value(v4());
    assert_ordered_by_value(v6());
    assert_ordered_by_value(prop_oneof![v4().prop_map(IpAddr::V4), v6().prop_map(IpAddr::V6)]);
}

#[test]
fn times_sort_on_both_sides_of_their_epochs() {
    assert_ordered_by_value(prop_oneof![9 => duration(), 1 => Just(Duration::MAX)]);
    let epoch = SystemTime::UNIX_EPOCH;
    assert_ordered_by_value(
        (duration(), any::<bool>())
            .prop_map(|(by, later)| if later { epoch + by } else { epoch - by }),
    );
    let now = Instant::now();
    assert_ordered_by_value(
        (duration(), any::<bool>()).prop_map(|(by, later)| {
            if later { now + by } else { now.checked_sub(by).unwrap_or(now) }
        }),
    );
}

#[test]
fn texts_and_bytes_sort_as_slices_do() {
    assert_ordered::<String, String, _>(|text| text, String::clone, text());
    assert_ordered::<Vec<u8>, Vec<u8>, _>(|bytes| bytes, Vec::clone, bytes());
}

#[test]
fn folded_texts_sort_and_collide_as_their_lower_case_does() {
    assert_ordered::<String, Folded, _>(|text| text, |text| fold(text), text());
}

#[test]
fn options_put_none_first() {
    assert_ordered_by_value(option::of(option::of(byte())));
    assert_ordered::<Option<String>, Option<String>, _>(
        Option::as_deref,
        Clone::clone,
        option::of(text()),
    );
}

#[test]
fn tuples_sort_part_by_part() {
    assert_ordered_by_value((byte(), any::<bool>(), -1..1_i64, byte(), option::of(byte()), byte()));
    assert_ordered_by_value(((byte(),), (any::<bool>(), byte())));
    assert_ordered::<(String, String), (String, String), _>(
        |(left, right)| (left, right),
        Clone::clone,
        (text(), text()),
    );
    assert_ordered::<(Vec<u8>, u8, Vec<u8>), (Vec<u8>, u8, Vec<u8>), _>(
        |(left, middle, right)| (left, *middle, right),
        Clone::clone,
        (bytes(), byte(), bytes()),
    );
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Address {
    Nowhere,
    Port(u8),
    Path(Vec<String>),
}

impl Key for Address {
    type Ref<'a> = &'a Self;

    fn encode(address: &&Self, out: &mut Encoder) {
        match address {
            Self::Nowhere => out.push::<u8>(0),
            Self::Port(port) => out.push::<(u8, u8)>((1, *port)),
            Self::Path(parts) => {
                out.push::<u8>(2);
                parts.iter().for_each(|part| out.push::<(bool, String)>((true, part)));
                out.push::<bool>(false);
            }
        }
    }
}

#[test]
fn a_users_own_type_sorts_as_its_parts_do() {
    let address = prop_oneof![
        1 => Just(Address::Nowhere),
        1 => byte().prop_map(Address::Port),
        4 => vec(text(), 0..3).prop_map(Address::Path),
    ];
    assert_ordered::<(Address, u8), (Address, u8), _>(
        |(address, after)| (address, *after),
        Clone::clone,
        (address, byte()),
    );
}

static NAMES: Table<String, Folded> = Table::new("names", |name| name);
static BLOBS: Table<Vec<u8>, Vec<u8>> = Table::new("blobs", |blob| blob);

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn folding_keeps_prefixes(head in text(), tail in text()) {
        let whole = format!("{head}{tail}");
        let snapshot = filled(&NAMES, std::slice::from_ref(&whole)).read();
        prop_assert_eq!(snapshot.view().prefix(&NAMES, &head).first(), Some(&whole));
        let snapshot = filled(&NAMES, std::slice::from_ref(&head)).read();
        prop_assert_eq!(snapshot.view().longest_prefix(&NAMES, &whole).first(), Some(&head));
    }

    #[test]
    fn prefixes_of_bytes_are_not_confused_by_escapes(mut rows in vec(bytes(), 0..40), probe in bytes()) {
        let snapshot = filled(&BLOBS, &rows).read();
        rows.sort();
        rows.dedup();
        let longer = rows.iter().filter(|row| row.starts_with(&probe));
        prop_assert!(snapshot.view().prefix(&BLOBS, &probe).eq(longer));
        let longest = rows.iter().rfind(|row| probe.starts_with(row));
        prop_assert_eq!(snapshot.view().longest_prefix(&BLOBS, &probe).first(), longest);
    }
}

#[test]
fn megabyte_keys_are_ordered_found_and_watched() {
    let key = |length: usize, tail: &[u8]| [&vec![7; length], tail].concat();
    let (half, full) = (1 << 19, 1 << 20);
    let rows = [key(9, b""), key(half, b""), key(full, b"\0"), key(full, b"\x01"), key(full, b"z")];
    let store = filled(&BLOBS, &Vec::from_iter(rows.iter().rev().cloned()));
    let snapshot = store.read();
    assert!(snapshot.view().all(&BLOBS).eq(&rows));
    assert!(snapshot.view().get(&BLOBS, &rows[3]) == Some(&rows[3]));
    assert_eq!(snapshot.view().prefix(&BLOBS, &key(full, b"")).count(), 3);

    let watch = WatchSet::new();
    let matched = snapshot.watching(&watch).longest_prefix(&BLOBS, &key(full, b"m")).first();
    assert!(matched == Some(&rows[1]));
    assert!(watch.len() < 10, "a read for each prefix would take quadratic space");
    let woken = watch.selectable();
    for (row, fires) in
        [(key(half - 1, b""), false), (key(full - 1, b"\x02"), false), (key(full - 1, b""), true)]
    {
        let mut txn = store.write();
        txn.put(&BLOBS, row).unwrap();
        txn.commit();
        assert_eq!(woken.try_recv().is_ok(), fires);
    }
}
