//! Lists as keys, and the forms in which a query takes the parts of a key.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use watchpost_store::{Folded, List, Rows, Store, Table};

use crate::support::*;

type Host = (String, String, u16);
static HOSTS: Table<Host, (String, Folded, u16)> = Table::new("hosts", |it| (&it.0, &it.1, it.2));
type Path = (u8, Vec<String>);
static PATHS: Table<Path, (u8, List<String>)> = Table::new("paths", |path| (path.0, &path.1));

fn hosts() -> Store {
    let store = Store::builder().table(&HOSTS).build().expect("the schema is valid");
    let rows = [("east", "a", 1), ("east", "b", 2), ("eastern", "a", 3), ("west", "a", 4)];
    put(&store, &HOSTS, rows.map(|(zone, name, port)| (zone.into(), name.into(), port)));
    store
}

fn ports(rows: Rows<'_, '_, Host>) -> Vec<u16> {
    rows.map(|host| host.2).collect()
}

#[test]
fn a_text_part_can_be_given_as_it_is_held() {
    let (snapshot, east, name) = (hosts().read(), String::from("east"), Arc::<str>::from("B"));
    let view = snapshot.view();
    assert_eq!(ports(view.under(&HOSTS, (&east,))), [1, 2]);
    assert_eq!(ports(view.under(&HOSTS, (&east, &name, 2))), [2]);
    assert_eq!(ports(view.prefix(&HOSTS, (&east,))), [1, 2, 3]);

    let snapshot = store_of([("a", 0), ("east", 0), ("west", 0)]).read();
    assert_eq!(names(snapshot.view().range(&ITEMS, &east..)), ["east", "west"]);
}

#[test]
fn leading_parts_as_a_bound_take_in_or_leave_out_all_their_rows() {
    let (snapshot, east) = (hosts().read(), String::from("east"));
    let view = snapshot.view();
    assert_eq!(ports(view.range(&HOSTS, ("east",)..("west",))), [1, 2, 3]);
    assert_eq!(ports(view.range(&HOSTS, ..=(&east,))), [1, 2]);
    assert_eq!(ports(view.range(&HOSTS, ("east", "B")..=("west", "a"))), [2, 3, 4]);
    assert_eq!(ports(view.range(&HOSTS, (Bound::Excluded(("east",)), Bound::Unbounded))), [3, 4]);
}

#[test]
fn any_range_of_whole_keys_is_still_a_range() {
    fn within(store: &Store, bounds: impl RangeBounds<i64>) -> Vec<&'static str> {
        names(store.read().view().range(&BY_VALUE, bounds))
    }
    let store = store_of([("a", 1), ("b", 2)]);
    assert_eq!(within(&store, 2..), ["b"]);
    assert_eq!(names(store.read().view().range(&ITEMS, ..)), ["a", "b"]);
    assert_eq!(ports(hosts().read().view().range(&HOSTS, ..)).len(), 4);
}

fn paths() -> impl Strategy<Value = Path> {
    let item =
        prop::sample::select(&["", "a", "ab", "\0", "\u{1}", "a\0"][..]).prop_map(String::from);
    (0..2_u8, prop::collection::vec(item, 0..4))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn lists_are_ordered_and_matched_by_whole_items(
        rows in prop::collection::btree_set(paths(), 0..24),
        (volume, wanted) in paths(),
        added in paths(),
    ) {
        let store = Store::builder().table(&PATHS).build().unwrap();
        let snapshot = put(&store, &PATHS, rows.clone());
        let view = snapshot.view();
        prop_assert!(view.all(&PATHS).eq(&rows));
        let below = rows.iter().filter(|it| it.0 == volume && it.1.starts_with(&wanted));
        prop_assert!(view.prefix(&PATHS, (volume, &wanted)).eq(below));

        let best = |rows: &BTreeSet<Path>| {
            rows.iter().rfind(|it| it.0 == volume && wanted.starts_with(&it.1)).cloned()
        };
        let watch = watching(&store, |view| {
            assert_eq!(view.longest_prefix(&PATHS, (volume, &wanted)).first().cloned(), best(&rows));
        });
        let more = put(&store, &PATHS, [added]).view().all(&PATHS).cloned().collect();
        prop_assert_eq!(watch.fired().is_some(), best(&more) != best(&rows));
    }
}
