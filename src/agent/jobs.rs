//! What an agent does in the background: it keeps time, reads and writes the catalog, and saves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::{or, pending, yield_now};

use super::alias::mirror_remote;
use super::backlog::Batch;
use super::error::LinkError;
use super::key::{Item, Key};
use super::link::Credential;
use super::options::Storage;
use super::shared::{Machines, Progress, Shared, until};
use crate::model::{AgentCheck, CheckStatus};
use crate::runtime::{Backoff, Job, Watched, catch_panic, follow, restart_on_panic, spawn};

/// An agent must be back in step well before its node is taken for dead.
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(3));
const RETRY_REFUSED: Duration = Duration::from_secs(30);
/// How often the storage is told that the agent still runs, and of TTLs that were renewed.
const SAVE_EVERY: Duration = Duration::from_secs(10);
/// A reading costs as much as the node holds, so a large node is read less often.
const PAUSE_FOR_A_HUNDRED: Duration = Duration::from_millis(100);
/// An alias outlasts a change of leader.
const ALIAS_FAILURES: u32 = 3;

pub(super) fn start(shared: &Arc<Shared>) -> Vec<Job> {
    fn job<F: Future<Output = ()> + Send + 'static>(
        shared: &Arc<Shared>,
        run: fn(Arc<Shared>) -> F,
    ) -> Job {
        let shared = Arc::clone(shared);
        spawn(restart_on_panic(shared.clock.clone(), move || run(Arc::clone(&shared)), drop))
    }
    vec![
        job(shared, keep_time),
        job(shared, read_catalog),
        job(shared, write_catalog),
        job(shared, save),
        job(shared, follow_aliases),
    ]
}

async fn keep_time(shared: Arc<Shared>) {
    loop {
        shared.until_due(&shared.next_deadline).await;
        shared.edit(|it, now| it.state.pass_time(now));
        yield_now().await;
    }
}

async fn read_catalog(shared: Arc<Shared>) {
    let name = shared.machines.lock().state.node.name.clone();
    let (mut updates, mut retry) = (shared.link.follow(&name, &Credential::Own), RETRY);
    loop {
        shared.machines.lock().backlog.start_reading();
        let (is_sure, pause) = match updates.next().await {
            Ok(theirs) => {
                retry.reset();
                let is_sure = shared.edit(|it, _| it.backlog.compare(&mut it.state, &theirs));
                let hundreds = (theirs.services.len() + theirs.checks.len()) / 100;
                (is_sure, PAUSE_FOR_A_HUNDRED * hundreds as u32)
            }
            Err(cause) => {
                let pause = retry.fail();
                if pause == RETRY.clone().fail() {
                    tracing::warn!(cause = ?cause.to_string(), "the agent cannot read the catalog");
                }
                (false, pause)
            }
        };
        if !is_sure {
            updates = shared.link.follow(&name, &Credential::Own);
        }
        shared.clock.pause(pause).elapsed().await;
        yield_now().await;
    }
}

async fn write_catalog(shared: Arc<Shared>) {
    let (mut retry, mut second_chance) = (RETRY, None);
    loop {
        let has_refusals = !shared.machines.lock().backlog.refused.is_empty();
        second_chance = has_refusals
            .then(|| second_chance.take().unwrap_or_else(|| shared.clock.timer(RETRY_REFUSED)));
        let is_time = async {
            match &second_chance {
                Some(timer) => timer.elapsed().await,
                None => pending().await,
            }
            true
        };
        let has_work = until_asked(&shared.syncing);
        if or(is_time, has_work).await {
            second_chance = None;
            shared.edit(|it, _| it.backlog.retry_refused(&mut it.state));
        }
        let asked = shared.syncing.peek().asked;
        let failure = drain(&shared).await.err().map(|cause| cause.to_string());
        let pause = failure.as_ref().map(|_| shared.clock.pause(retry.fail()));
        record(&shared.syncing, asked, failure, "the agent cannot write to the catalog");
        match pause {
            Some(pause) => pause.elapsed().await,
            None => retry.reset(),
        }
    }
}

/// Writes what was waiting at the start. Later changes wait for the next round, or under constant
/// changes no caller would ever hear that theirs was written.
async fn drain(shared: &Shared) -> Result<(), LinkError> {
    let mut due = shared.machines.lock().state.unsynced.clone();
    loop {
        let batch = shared.edit(|it, _| it.backlog.next_batch(&mut it.state, &mut due));
        let Some(Batch { changes, credential, items }) = batch else { return Ok(()) };
        let joins = changes.joins;
        let outcome = catch_panic(async { shared.link.write(changes, credential).await }).await;
        let outcome =
            outcome.unwrap_or_else(|panic| Err(LinkError::Unavailable(panic.to_string())));
        shared.edit(|Machines { state, backlog }, _| {
            backlog.finish(state, (items, joins), &mut due, outcome)
        })?;
        yield_now().await;
    }
}

/// Gives false, to tell it from a timer.
async fn until_asked(progress: &Watched<Progress>) -> bool {
    until(progress, |it| it.asked > it.done).await;
    false
}

/// A failure is logged when it is new.
fn record(progress: &Watched<Progress>, asked: u64, failure: Option<String>, what: &str) {
    progress.edit(|it| {
        match &failure {
            Some(cause) if it.failure != failure => tracing::warn!(?cause, "{what}"),
            Some(_) => {}
            None => it.done = asked,
        }
        it.failure = failure;
        true
    });
}

async fn save(shared: Arc<Shared>) {
    let Some(storage) = &shared.storage else { return };
    let (mut retry, mut round) = (RETRY, None);
    loop {
        let is_time = async {
            until(&shared.has_checks, |it| *it).await;
            round.get_or_insert_with(|| shared.clock.timer(SAVE_EVERY)).elapsed().await;
            true
        };
        let has_work = until_asked(&shared.saving);
        if or(is_time, has_work).await {
            round = None;
            shared.edit(|it, _| save_renewals(it));
        }
        let asked = shared.saving.peek().asked;
        let failure = write_unsaved(&shared, &**storage).await.err();
        let pause = failure.as_ref().map(|_| shared.clock.pause(retry.fail()));
        record(&shared.saving, asked, failure, "the agent cannot save its definitions");
        match pause {
            Some(pause) => pause.elapsed().await,
            None => retry.reset(),
        }
        yield_now().await;
    }
}

pub(super) fn save_renewals(Machines { state, .. }: &mut Machines) {
    state.unsaved.extend(std::mem::take(&mut state.renewed).into_iter().map(Item::Check));
}

async fn write_unsaved(shared: &Shared, storage: &dyn Storage) -> Result<(), String> {
    let (items, entries) = {
        let state = &mut shared.machines.lock().state;
        let items = std::mem::take(&mut state.unsaved);
        let entries = state.entries(&items, shared.now());
        (items, entries)
    };
    let outcome = catch_panic(async { storage.write(entries).await }).await.and_then(|it| it);
    outcome.map_err(|cause| {
        shared.edit(|it, _| it.state.unsaved.extend(items));
        cause.to_string()
    })
}

async fn follow_aliases(shared: Arc<Shared>) {
    let mut running = BTreeMap::<Key, (Arc<AgentCheck>, Credential, Job)>::new();
    let mut seen = None;
    loop {
        seen = Some(until(&shared.registrations, |it| Some(*it) != seen).await);
        let wanted: BTreeMap<_, _> = {
            let state = &shared.machines.lock().state;
            let aliases = state.remote_aliases.iter();
            aliases
                .map(|(key, it)| {
                    (key.clone(), (Arc::clone(it), state.checks[key].credential.clone()))
                })
                .collect()
        };
        running.retain(|key, (alias, credential, _)| {
            wanted.get(key).is_some_and(|it| Arc::ptr_eq(&it.0, alias) && it.1 == *credential)
        });
        for (key, (alias, credential)) in wanted {
            running.entry(key.clone()).or_insert_with(|| {
                let job = spawn(follow_alias(
                    Arc::clone(&shared),
                    key,
                    Arc::clone(&alias),
                    credential.clone(),
                ));
                (alias, credential, job)
            });
        }
    }
}

async fn follow_alias(
    shared: Arc<Shared>,
    key: Key,
    alias: Arc<AgentCheck>,
    credential: Credential,
) {
    let mut failures = 0;
    let open = || shared.link.follow(&alias.definition.alias_node, &credential);
    follow(open, shared.clock.clone(), |node| {
        failures = if node.is_ok() { 0 } else { failures + 1 };
        let (status, output) = match node {
            Ok(node) => mirror_remote(&alias, &node),
            Err(_) if failures < ALIAS_FAILURES => return,
            Err(cause) => (
                CheckStatus::Critical,
                format!("Failure checking aliased node or service: {cause}"),
            ),
        };
        shared.edit(|it, now| {
            it.state.update(&key, |check| {
                if Arc::ptr_eq(&check.given, &alias) {
                    check.set(status, output, now);
                }
            })
        });
    })
    .await;
}
