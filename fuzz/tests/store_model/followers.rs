//! The change feed and live queries, held against the model's history.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use watchpost_store::{Feed, FeedError, Live, Store};

use crate::model::{Cover, History, Version, assert_same};
use crate::query::{Query, Take, Taken};
use crate::reached::{Class, Reached};
use crate::schema::{ITEMS, PAIRS, Source};

/// Asserts that the feed holds the commit that made `version`, if there was one, and nothing else.
pub fn check_feed(feed: &mut Feed, version: Option<&Version>) {
    if let Some(version) = version {
        let next = feed.recv_timeout(Duration::ZERO);
        if version.is_replacement {
            assert_eq!(next.err(), Some(FeedError::Replaced));
            feed.restart().expect("the store is open");
        } else {
            let commit = next.expect("the feed is open").expect("the feed missed a commit");
            let tables = [commit.changes(&ITEMS), commit.changes(&PAIRS)];
            for (table, changes) in Source::TABLES.into_iter().zip(tables) {
                let expected = Vec::from_iter(version.changes.iter().filter(|c| c.table == table));
                assert_eq!(changes.len(), expected.len(), "changes to {table:?}");
                for (change, expected) in changes.iter().zip(expected) {
                    assert_same(change.before(), expected.before.as_deref());
                    assert_same(change.after(), expected.after.as_deref());
                }
            }
        }
    }
    let extra = feed.recv_timeout(Duration::ZERO);
    assert!(matches!(extra, Ok(None)), "the feed also gave {extra:?}");
}

pub struct Follower {
    live: Live<Taken>,
    runs: Arc<AtomicUsize>,
    query: Query,
    take: Take,
    pub period: usize,
    last_run: Option<Run>,
}

struct Run {
    version: usize,
    result: Taken,
    covers: Vec<Cover>,
}

impl Follower {
    pub fn new(store: &Store, query: Query, take: Take, period: usize) -> Self {
        let runs = Arc::new(AtomicUsize::new(0));
        let live = store.live({
            let (query, take, runs) = (query.clone(), take.clone(), Arc::clone(&runs));
            move |view| {
                runs.fetch_add(1, Ordering::Relaxed);
                query.open(view).take(&take)
            }
        });
        Self { live, runs, query, take, period, last_run: None }
    }

    pub fn check(&mut self, history: &History, reached: &Reached) {
        let news = self.live.recv_timeout(Duration::ZERO).expect("the store is open");
        let runs = self.runs.swap(0, Ordering::Relaxed);

        let answer = history.newest().tables.answer(&self.query);
        let (result, ends) = self.query.expect(answer.entries, &self.take);
        let is_news = self.last_run.as_ref().is_none_or(|last| last.result != result);
        assert_eq!(news.as_deref(), is_news.then_some(&result), "{:?}", self.query);
        if runs == 0 {
            return;
        }
        assert_eq!(runs, 1);
        if let Some(Run { version, covers, .. }) = &self.last_run {
            let had_cause = history.is_replaced_since(*version)
                || covers.iter().any(|cover| history.is_written_since(*version, cover));
            assert!(had_cause, "needless run of {:?} {:?}", self.query, self.take);
            reached.note(if is_news { Class::LiveNews } else { Class::LiveEqualResult });
        }
        let mut rows = answer.rows;
        if let Some(rows) = &mut rows {
            rows.ends = ends;
        }
        let covers = rows.into_iter().chain(answer.longer).collect();
        self.last_run = Some(Run { version: history.now(), result, covers });
    }
}
