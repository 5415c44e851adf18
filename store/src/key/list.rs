//! Lists as keys. The items are escaped into one text, so that the queries on texts work on lists.

use std::collections::{BTreeSet, VecDeque};
use std::marker::PhantomData;
use std::sync::Arc;

use super::sealed::{self, Part};
use super::text::escape;
use super::{BUILT_IN, Encoder, Key, Tag};

/// Comes before each item, which may itself take no bytes.
const ITEM: u8 = 2;

/// A key that is a list of keys `K`. Lists are ordered by their items, and come before longer ones.
///
/// [`prefix`](crate::View::prefix) and [`longest_prefix`](crate::View::longest_prefix) go by whole items.
///
/// ```
/// use watchpost_store::{List, Store, Table};
///
/// static PATHS: Table<Vec<String>, List<String>> = Table::new("paths", |path| path);
///
/// let store = Store::builder().table(&PATHS).build()?;
/// let mut txn = store.write();
/// for path in ["usr", "usr/lib", "usr/libexec"] {
///     txn.put(&PATHS, path.split('/').map(String::from).collect())?;
/// }
/// assert!(txn.view().get(&PATHS, &["usr"]).is_some());
/// assert_eq!(txn.view().prefix(&PATHS, &["usr", "lib"]).count(), 1);
/// assert_eq!(txn.view().longest_prefix(&PATHS, &["usr", "lib64"]).first().unwrap(), &["usr"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct List<K>(PhantomData<K>);

/// The items of a [`List<K>`]: a `Vec`, an array, a `&[T]`, a `VecDeque` or a `BTreeSet`.
///
/// Each item is `K`'s borrowed form, or else the `String` or `Vec<u8>` that this borrows from.
pub trait Items<K>: sealed::Items<K> {}

impl<K, I: sealed::Items<K>> Items<K> for I {}

macro_rules! items {
    ($($list:ty $(where $length:ident)?),*) => {$(
        impl<K: Key, T: Part<K> $(, const $length: usize)?> sealed::Items<K> for $list {
            fn encode_items(&self, out: &mut Encoder) {
                for item in self.iter() {
                    let mut alone = out.beside();
                    item.lend(|item| alone.part::<K>(item));
                    out.raw(&[ITEM]);
                    escape(alone.bytes(), out);
                }
            }
        }
    )*};
}

items!(Vec<T>, [T; N] where N, &[T], Box<[T]>, Arc<[T]>, VecDeque<T>, BTreeSet<T>);

impl<K: Key> Key for List<K> {
    type Ref<'a> = &'a dyn Items<K>;

    const MAKER: sealed::Maker = BUILT_IN;

    fn encode(list: &Self::Ref<'_>, out: &mut Encoder) {
        out.tag(Tag::Items);
        list.encode_items(out);
        out.zero();
    }
}

impl<K: Key> sealed::TextKey for List<K> {
    fn encode_open(list: &Self::Ref<'_>, out: &mut Encoder) -> usize {
        let start = out.len();
        list.encode_items(out);
        start
    }
}

impl<K: Key, I: Items<K>> Part<List<K>> for &I {
    fn lend(&self, to: impl FnOnce(&&dyn Items<K>)) {
        to(&(*self as &dyn Items<K>));
    }
}

impl<K: Key, I: Items<K> + ?Sized> sealed::Prefix<List<K>> for &I {
    fn encode_prefix(&self, out: &mut Encoder) {
        self.encode_items(out);
    }
}
