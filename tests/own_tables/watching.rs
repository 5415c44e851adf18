//! One watch, live query or blocking query over both kinds of table.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use watchpost::{CatalogView, Indexed, Wait};

use crate::support::*;

/// The slots of the nodes that run `web`.
fn slots(view: CatalogView<'_, '_>) -> Indexed<Vec<Option<u32>>> {
    let web = view.health("web");
    let racks = web.value.iter().map(|it| Some(view.tables().get(&RACKS, &it.node.name)?.slot));
    Indexed::new(web.index.max(view.index_of(&RACKS)), racks.collect())
}

#[test]
fn a_live_query_follows_both() {
    let catalog = new_catalog();
    let mut live = catalog.live(|view| slots(view).value);
    assert_eq!(*live.recv().unwrap(), []);
    catalog.apply(on("ash", "web")).unwrap();
    assert_eq!(*live.recv().unwrap(), [None]);
    put_rack(&catalog, "birch", 1);
    assert_eq!(live.recv_timeout(Duration::ZERO).unwrap(), None);
    put_rack(&catalog, "ash", 2);
    assert_eq!(*live.recv().unwrap(), [Some(2)]);
}

#[test]
fn a_blocked_query_returns_for_an_own_row_that_it_read_and_no_other() {
    let catalog = new_catalog();
    catalog.apply(on("ash", "web")).unwrap();
    let (wait, shared) =
        (Wait::after(slots(catalog.read().view()).index), catalog.shared_query(slots));
    let mut alone = pin!(catalog.blocking_query_async(&wait, slots));
    let mut together = pin!(shared.wait(&wait));
    for _ in 0..2 {
        assert!(block_on(poll_once(&mut alone)).is_none());
        assert!(block_on(poll_once(&mut together)).is_none());
        put_rack(&catalog, "birch", 1);
    }
    put_rack(&catalog, "ash", 2);
    let expected = Indexed::new(4, vec![Some(2)]);
    assert_eq!((&block_on(alone), &*block_on(together)), (&expected, &expected));
}

#[test]
fn a_change_between_two_calls_is_not_missed() {
    let catalog = new_catalog();
    let query =
        |view: CatalogView<'_, '_>| Indexed::new(view.index_of(&SUMMARIES), summary(view, "ash"));
    let first = query(catalog.read().view());
    catalog.apply(on("ash", "web")).unwrap();
    let second = catalog.blocking_query(&Wait::after(first.index), query);
    put_rack(&catalog, "ash", 2);
    let third = catalog.blocking_query(&Wait::after(second.index), query);
    assert_eq!(
        [first.value, second.value, third.value],
        [None, Some((1, None)), Some((1, Some(2)))]
    );
}

#[test]
fn a_change_of_readiness_raises_the_index() {
    let catalog = with(tables().awaits(&RACKS, "inventory"));
    let ready = |view: CatalogView<'_, '_>| {
        Indexed::new(view.index_of(&RACKS), view.tables().is_ready(&RACKS))
    };
    assert_eq!(ready(catalog.read().view()), Indexed::new(1, false));
    let mut txn = catalog.write();
    txn.mark_ready(&RACKS, "inventory").unwrap();
    assert_eq!(ready(txn.commit().view()), Indexed::new(2, true));
}
