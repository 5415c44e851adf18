//! Key types of the user's, however they push their parts.

use std::cmp::Reverse;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use watchpost_store::{Encoder, Index, Key, Store, Table};

use crate::support::*;
use crate::task::Task;

struct Path;

impl Key for Path {
    type Ref<'a> = &'a [&'a str];

    fn encode(parts: &&[&str], out: &mut Encoder) {
        parts.iter().for_each(|part| out.push::<String>(part));
    }
}

type File = (u32, &'static [&'static str]);

static FILES: Table<File, u32> = Table::new("files", |file| file.0);
static BY_PATH: Index<File, Path> = Index::new(&FILES, "path", |file| file.1);

#[test]
fn a_list_is_not_taken_for_a_longer_one() {
    let store = Store::builder().table(&FILES).index(&BY_PATH).build().unwrap();
    put(&store, &FILES, [(1, &["a", "b"][..]), (2, &["a"]), (3, &[]), (4, &["a", ""])]);
    let snapshot = store.read();
    assert_eq!(Vec::from_iter(snapshot.view().all(&BY_PATH).map(|it| it.0)), [3, 2, 4, 1]);

    let watch = watching(&store, |view| assert_eq!(view.list(&BY_PATH, &["a"]).count(), 1));
    let task = Task::waiting(watch.changed());
    delete(&store, &FILES, 1);
    assert_eq!(task.wakes(), 0);
    let mut txn = store.write();
    assert_eq!(txn.delete_all(&FILES, |view| view.list(&BY_PATH, &["a"])), Ok(1));
    txn.commit();
    task.woken();
}

/// Its derived order is the natural one, but for parts of different types, which have none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Unit,
    Byte(u8),
    Short(u16),
    Text(String),
    Maybe(Option<Parts>),
    Backwards(Reverse<Parts>),
    Nested(Parts),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Parts(Vec<Part>);

impl Key for Parts {
    type Ref<'a> = &'a Self;

    /// With no number for the variant, and both ways of calling another key.
    fn encode(parts: &&Self, out: &mut Encoder) {
        for part in &parts.0 {
            match part {
                Part::Unit => out.push::<()>(()),
                Part::Byte(byte) => u8::encode(byte, out),
                Part::Short(short) => out.push::<u16>(*short),
                Part::Text(text) => String::encode(&text.as_str(), out),
                Part::Maybe(parts) => out.push::<Option<Self>>(parts.as_ref()),
                Part::Backwards(parts) => out.push::<Reverse<Self>>(Reverse(&parts.0)),
                Part::Nested(parts) => out.push::<Self>(parts),
            }
        }
    }
}

fn parts() -> impl Strategy<Value = Parts> {
    let leaf = prop_oneof![
        Just(Part::Unit),
        prop::sample::select(&[0_u8, 1, 255][..]).prop_map(Part::Byte),
        prop::sample::select(&[0_u16, 1, 256][..]).prop_map(Part::Short),
        prop::sample::select(&["", "\0", "a"][..]).prop_map(|text| Part::Text(text.into())),
    ];
    let part = leaf.prop_recursive(2, 6, 2, |inner| {
        let parts = vec(inner, 0..3).prop_map(Parts).boxed();
        prop_oneof![
            prop::option::of(parts.clone()).prop_map(Part::Maybe),
            parts.clone().prop_map(|parts| Part::Backwards(Reverse(parts))),
            parts.prop_map(Part::Nested),
        ]
    });
    vec(part, 0..3).prop_map(Parts)
}

static PAIRS: Table<(Parts, u8), (Parts, u8)> = Table::new("pairs", |row| (&row.0, row.1));
static FIRSTS: Index<(Parts, u8), Parts> = Index::new(&PAIRS, "first", |row| &row.0);

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_keys_are_kept_apart_and_in_order(rows in prop::collection::btree_set((parts(), any::<u8>()), 60)) {
        let store = Store::builder().table(&PAIRS).index(&FIRSTS).build().unwrap();
        let snapshot = put(&store, &PAIRS, rows.clone());
        prop_assert!(snapshot.view().all(&PAIRS).eq(&rows));
        for (key, _) in &rows {
            let expected = rows.iter().filter(|row| row.0 == *key);
            prop_assert!(snapshot.view().list(&FIRSTS, key).eq(expected.clone()));
            prop_assert!(snapshot.view().under(&PAIRS, (key,)).eq(expected));
        }
    }
}

#[test]
fn lists_in_one_key_are_kept_apart_and_in_order() {
    type Lists = (Vec<u8>, Vec<u8>);
    struct Both;
    impl Key for Both {
        type Ref<'a> = &'a Lists;

        fn encode(lists: &&Lists, out: &mut Encoder) {
            out.push_list::<u8>(lists.0.iter().copied());
            out.push_list::<u8>(lists.1.iter().copied());
        }
    }
    static BOTH: Table<Lists, Both> = Table::new("both", |lists| lists);

    let rows = [(vec![], vec![1]), (vec![1], vec![]), (vec![1], vec![9]), (vec![1, 2], vec![])];
    let store = Store::builder().table(&BOTH).build().unwrap();
    assert!(put(&store, &BOTH, rows.iter().rev().cloned()).view().all(&BOTH).eq(&rows));
}
