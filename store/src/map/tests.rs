//! The map, and the holding back of inserts, against a `BTreeMap`.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::batching::LONG_RUN;
use super::*;

const NUMBERS: u16 = 9000;

/// A key for each number, which is also its slot. Each counts as its own row's primary key.
struct Keys(Vec<KeyBytes>);

impl Tails for Keys {
    fn key_in(&self, slot: Slot) -> &[u8] {
        &self.0[slot.0 as usize]
    }
}

impl Keys {
    /// Short, heap-sized and huge keys, with prefixes that grow and shrink, and the empty key. With
    /// `gap`, neighbours may differ only far into what the map leaves out.
    fn new(gap: usize, padding: usize) -> Self {
        let key = |number: u16| {
            let mut bytes = number.to_string().into_bytes();
            let at = bytes.len().min(3);
            bytes.splice(at..at, vec![b'-'; gap]);
            bytes.splice(1..1, vec![b'-'; padding % 50]);
            let is_padded = number % 7 < 2 && (number < 1500 || padding < 1000) || padding == 30;
            bytes.resize(bytes.len() + if is_padded { padding } else { 0 }, 0);
            KeyBytes::new(if number == 0 { &[] } else { &bytes })
        };
        Self((0..NUMBERS).map(key).collect())
    }

    fn of(&self, number: u16) -> (&KeyBytes, Slot) {
        let number = usize::from(number % NUMBERS);
        (&self.0[number], Slot::numbered(number))
    }

    fn listed<'m>(&self, entries: impl Iterator<Item = Entry<'m>>) -> Vec<(KeyBytes, Slot)> {
        entries.map(|entry| (entry.key(self), entry.slot())).collect()
    }
}

fn keys() -> impl Strategy<Value = (usize, usize)> {
    (
        prop::sample::select(&[0, 0, 12, 300][..]),
        prop::sample::select(&[0, 30, 30, 149, 40_000][..]),
    )
}

fn blocks(map: &Map) -> usize {
    map.pages.values().chain([&map.last.1]).map(|page| page.blocks.len()).sum()
}

fn filled(order: impl IntoIterator<Item = u16>) -> Map {
    let mut map = Map::default();
    for number in order {
        map.insert(&KeyBytes::new(&number.to_be_bytes()), Slot::default(), 0, &Whole);
    }
    map
}

#[test]
fn blocks_stay_well_filled_whatever_the_order_of_inserts() {
    let zigzag = (0..2000).flat_map(|n| [n, 60_000 - n]).collect();
    let descending_after = |run| (0..run).chain((10_000..14_000).rev()).collect();
    let orders: [Vec<u16>; 2] = [(0..4000).collect(), zigzag];
    for (number, order) in
        orders.into_iter().chain([0, 39, 40, 960].map(descending_after)).enumerate()
    {
        let map = filled(order);
        assert!(map.len() / blocks(&map) >= 15, "order {number}: {}", blocks(&map));
        assert!(blocks(&map) / (map.pages.len() + 1) >= 8, "order {number}: {}", map.pages.len());
    }
}

#[test]
fn blocks_and_pages_are_freed_when_most_of_their_entries_are_removed() {
    for kept_one_in in [4, 8, 16] {
        let mut map = filled(0..40_000);
        for number in (0..40_000_u16).filter(|number| number % kept_one_in != 0) {
            map.remove(&KeyBytes::new(&number.to_be_bytes()), &Whole);
        }
        assert!(map.len() / blocks(&map) >= 13, "{kept_one_in}: {}", blocks(&map));
        assert!(blocks(&map) / (map.pages.len() + 1) >= 8, "{kept_one_in}: {}", map.pages.len());
    }
}

#[test]
fn long_random_keys_fill_blocks_as_short_ones_do() {
    let mut random = fastrand::Rng::with_seed(1);
    let key = |_| KeyBytes::new(&[(); 36].map(|()| random.digit(16) as u8));
    let (keys, mut map) = (Keys((0..NUMBERS).map(key).collect()), Map::default());
    (0..NUMBERS).map(|n| keys.of(n)).for_each(|(key, slot)| map.insert(key, slot, 36, &keys));
    assert!(map.len() / blocks(&map) >= 24, "{}", blocks(&map));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_map_agrees_with_a_btree_through_splits_and_merges(
        (gap, padding) in keys(),
        steps in prop::collection::vec((0..5_u8, 0..NUMBERS, 1..1200_u16, 1..4_usize), 1..24),
    ) {
        let (keys, mut map, mut model) = (Keys::new(gap, padding), Map::default(), BTreeMap::new());
        for (action, from, count, stride) in steps {
            let before = (map.clone(), model.clone());
            let mut numbers: Vec<_> = (from.saturating_sub(20)..from + count).step_by(stride).collect();
            if action % 2 == 1 {
                numbers.reverse();
            }
            for (key, slot) in numbers.into_iter().map(|number| keys.of(number)) {
                if action < 3 {
                    map.insert(key, slot, key.len(), &keys);
                    model.insert(key.clone(), slot);
                } else {
                    map.remove(key, &keys);
                    model.remove(key);
                }
                prop_assert_eq!(map.get(key, &keys), model.get(key).copied());
            }
            prop_assert_eq!(map.len(), model.len());
            prop_assert_eq!(keys.listed(before.0.between(&Range::all(), &keys)), Vec::from_iter(before.1));

            let range = Range::new(keys.of(from / 2).0.clone(), End::Before(keys.of(from + count).0.clone()));
            let mut expected: Vec<_> = model.clone().into_iter().filter(|(key, _)| range.contains(key)).collect();
            let mut entries = map.between(&range, &keys);
            let mut found = keys.listed(entries.by_ref().take(count.into()));
            prop_assert_eq!(entries.clone().skip_all(), expected.len() - found.len());
            found.extend(keys.listed(entries.rev()).into_iter().rev());
            prop_assert_eq!(&found, &expected);
            expected.reverse();
            prop_assert_eq!(keys.listed(map.between(&range, &keys).rev()), expected);
        }
        model.keys().for_each(|key| map.remove(key, &keys));
        prop_assert_eq!((map.len(), blocks(&map)), (0, 1));
    }

    #[test]
    fn holding_back_agrees_with_a_btree_whatever_ends_a_run(
        (gap, padding) in keys(),
        runs in prop::collection::vec((0..4_u8, any::<u16>(), 1..6 * LONG_RUN, any::<u16>()), 1..8),
    ) {
        let (keys, mut map, mut model) = (Keys::new(gap, padding), Batching::default(), BTreeMap::new());
        let listed = |map: &Batching| keys.listed(map.read(&keys).between(&Range::all(), &keys));
        for (ending, mut number, count, stride) in runs {
            for _ in 0..count {
                number = number.wrapping_add(stride);
                let (key, slot) = keys.of(number);
                map.insert(key, slot, key.len(), &keys);
                model.insert(key.clone(), slot);
            }
            if ending % 2 == 1 {
                prop_assert_eq!(listed(&map), Vec::from_iter(model.clone()));
            }
            if ending >= 2 {
                map.remove(keys.of(number).0, &keys);
                model.remove(keys.of(number).0);
            }
        }
        map.settle(&keys);
        prop_assert_eq!(map.read(&keys).len(), model.len());
        prop_assert!(model.iter().all(|(key, slot)| map.read(&keys).get(key, &keys) == Some(*slot)));
        prop_assert_eq!(listed(&map), Vec::from_iter(model));
    }
}
