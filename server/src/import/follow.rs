//! Keeps the copy current. Blocking queries only say when to look: a round then reads for itself,
//! between two proofs of the token's rights.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::endpoint::Endpoint;
use super::nodes;
use super::report::{Fate, Report};
use super::round::Due;
use super::state::Import;
use crate::net::tasks::jittered;

const WAIT: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const AFTER_A_FAILURE: Duration = Duration::from_secs(2);
/// Nothing says when somebody changes a copy in Watchpost.
const AFRESH_EVERY: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Bell {
    due: Mutex<Due>,
    rung: Notify,
}

impl Bell {
    fn ring(&self, more: Due) {
        let mut due = self.due.lock();
        *due = Due {
            mesh: due.mesh || more.mesh,
            nodes: due.nodes || more.nodes,
            afresh: due.afresh || more.afresh,
        };
        self.rung.notify_one();
    }
}

/// `first` is the report of the round before. A round that fails is tried again for ever.
pub async fn follow(import: &mut Import, first: Report) -> Infallible {
    let (bell, mut watchers) = (Arc::new(Bell::default()), JoinSet::new());
    let mut watch = |side: &Endpoint, path: String, due| {
        watchers.spawn(watch(side.clone(), path, due, Arc::clone(&bell)));
    };
    // No node has an empty name, so the answer is only an index.
    let no_rows = format!("{}?filter=Node%3D%3D%22%22&", nodes::DUMP);
    watch(&import.consul, no_rows, Due { nodes: true, ..Due::default() });
    for path in &import.mesh_paths {
        watch(&import.consul, format!("{path}?"), Due { mesh: true, ..Due::default() });
    }
    // Answered when Watchpost is restored, or starts again without its data.
    watch(&import.watchpost, "connect/ca/roots?".to_owned(), Due::ALL);
    tracing::info!("following Consul at {}", import.consul.origin);

    let mut said = BTreeSet::from_iter(first.left_out.into_iter().chain(first.notes));
    let (mut failure, mut next_afresh) = (None, Instant::now() + AFRESH_EVERY);
    loop {
        _ = timeout_at(next_afresh, bell.rung.notified()).await;
        let (start, mut due) = (Instant::now(), std::mem::take(&mut *bell.due.lock()));
        if start >= next_afresh {
            (due, next_afresh) = (Due::ALL, start + AFRESH_EVERY);
        }
        if !(due.mesh || due.nodes) {
            continue;
        }
        match import.round(due).await {
            Ok(report) => {
                if failure.take().is_some() {
                    tracing::info!("the copy is current again");
                }
                log(report, &mut said, due.afresh);
                // However busy Consul is, it is read at most half of the time.
                sleep(start.elapsed().clamp(SHORTEST_PAUSE, Duration::from_secs(10))).await;
            }
            Err(error) => {
                let cause = format!("{error:#}");
                if failure.as_ref() != Some(&cause) {
                    tracing::error!("the copy is not being kept current: {cause}");
                }
                failure = Some(cause);
                sleep(jittered(AFTER_A_FAILURE)).await;
                bell.ring(Due::ALL);
            }
        }
    }
}

/// Its first answer rings too, which covers what happened since the round before it began.
async fn watch(side: Endpoint, path: String, due: Due, bell: Arc<Bell>) {
    let mut index = 0;
    loop {
        let (start, url) =
            (Instant::now(), format!("{path}index={index}&wait={}s", WAIT.as_secs()));
        let reply = side.get(&url).await.and_then(|it| it.ok());
        // Index 0 would not block.
        let (next, pause) =
            reply.map_or((0, AFTER_A_FAILURE), |it| (it.index.max(1), SHORTEST_PAUSE));
        // A restore ends the wait, but may leave the index as it was.
        if next != index || start.elapsed() < WAIT {
            bell.ring(due);
        }
        index = next;
        sleep(pause).await;
    }
}

/// Says each finding once, for as long as it lasts.
fn log(report: Report, said: &mut BTreeSet<String>, is_whole: bool) {
    let [created, updated, removed] =
        [Fate::Created, Fate::Updated, Fate::Removed].map(|fate| report.total(fate));
    if created + updated + removed > 0 {
        tracing::info!(created, updated, removed, "copied Consul's changes");
    }
    report.left_out.difference(said).for_each(|it| tracing::warn!("left out: {it}"));
    report.notes.difference(said).for_each(|it| tracing::info!("note: {it}"));
    if is_whole {
        said.clear();
    }
    said.extend(report.left_out.into_iter().chain(report.notes));
}
