//! What a large read keeps from one evaluation for the next, even between two requests.

use std::any::Any;
use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};
use watchpost::SharedQuery;
use watchpost::runtime::{Member, Pool};

use super::reading::Encoded;

/// Long enough for a client to read its answer, act on it and ask again.
const LINGER: Duration = Duration::from_secs(30);
const MOST_LINGERING: usize = 64;
/// Of bodies. It leaves room in their budget for the answers that are being sent.
const MOST_LINGERING_BYTES: usize = 96 << 20;
/// Each holds a result besides its body. Further reads start afresh every time.
const MOST_MEMOS: usize = 128;

#[derive(Default)]
pub struct Memo {
    /// Of any type, with the index of the tokens that it was made under.
    state: Mutex<Option<(u64, Box<dyn Any + Send>)>>,
    /// With it, a client that blocks again takes up the last run and causes no other.
    pub query: OnceLock<SharedQuery<Encoded>>,
}

pub type Held<K> = Arc<Member<K, Memo>>;

/// In the order in which they were last used.
type Lingering<K> = Mutex<VecDeque<Idle<K>>>;

struct Idle<K: Hash + Eq> {
    memo: Held<K>,
    bytes: usize,
    until: Instant,
}

pub struct Memos<K: Hash + Eq> {
    pool: Pool<K, Memo>,
    lingering: Arc<Lingering<K>>,
}

impl Memo {
    /// Lends `work` the state, or a new one. It is kept only if `work` succeeds.
    pub fn with<S: Default + Send + 'static, T, E>(
        &self,
        tokens_index: u64,
        work: impl FnOnce(&mut S) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut held = self.state.lock();
        let state = held.take().filter(|(index, _)| *index == tokens_index);
        let mut state: Box<S> = state.and_then(|(_, it)| it.downcast().ok()).unwrap_or_default();
        let outcome = work(&mut state)?;
        *held = Some((tokens_index, state));
        Ok(outcome)
    }
}

impl<K: Clone + Hash + Eq + Send + Sync + 'static> Memos<K> {
    pub fn has(&self, key: &K) -> bool {
        self.pool.get(key).is_some()
    }

    /// `None` if it would be one too many.
    pub fn join(&self, key: &K) -> Option<Held<K>> {
        let has_room = self.pool.count() < MOST_MEMOS;
        self.pool.try_join(key, || has_room.then(Memo::default).ok_or(())).ok()
    }

    /// Keeps `memo`, whose body has this many bytes, for a while after its last request has gone.
    pub fn let_linger(&self, memo: Held<K>, bytes: usize) {
        let mut lingering = self.lingering.lock();
        if lingering.is_empty() {
            tokio::spawn(expire(Arc::clone(&self.lingering)));
        }
        lingering.retain(|other| !Arc::ptr_eq(&other.memo, &memo));
        let mut others = lingering.iter().map(|it| it.bytes).sum::<usize>();
        while (lingering.len() >= MOST_LINGERING || others + bytes > MOST_LINGERING_BYTES)
            && let Some(oldest) = lingering.pop_front()
        {
            others -= oldest.bytes;
            free(oldest);
        }
        lingering.push_back(Idle { memo, bytes, until: Instant::now() + LINGER });
    }
}

impl<K: Hash + Eq> Default for Memos<K> {
    fn default() -> Self {
        Self { pool: Pool::default(), lingering: Arc::default() }
    }
}

/// Runs until none is left.
async fn expire<K: Hash + Eq + Send + Sync + 'static>(lingering: Arc<Lingering<K>>) {
    loop {
        let next = {
            let mut lingering = lingering.lock();
            let due = lingering.partition_point(|it| it.until <= Instant::now());
            lingering.drain(..due).for_each(free);
            lingering.front().map(|it| it.until)
        };
        let Some(next) = next else { return };
        sleep_until(next).await;
    }
}

/// Freeing a large result takes too long for a thread that serves requests.
fn free(large: impl Send + 'static) {
    spawn_blocking(move || drop(large));
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[test]
    fn a_state_outlasts_neither_a_failure_nor_its_tokens() {
        let memo = Memo::default();
        let count = |tokens_index, succeeds: bool| {
            memo.with(tokens_index, |count: &mut u32| {
                *count += 1;
                if succeeds { Ok(*count) } else { Err(*count) }
            })
        };
        let runs =
            [count(1, true), count(1, false), count(1, true), count(1, true), count(2, true)];
        assert_eq!(runs, [Ok(1), Err(2), Ok(1), Ok(2), Ok(1)]);
    }

    /// The paused clock moves only once every task and blocking call is idle.
    #[tokio::test(start_paused = true)]
    async fn only_the_latest_memos_linger_and_only_for_a_while() {
        let memos = Memos::default();
        let ask = |key: usize| memos.let_linger(memos.join(&key).unwrap(), 0);
        (0..=MOST_LINGERING).for_each(ask);
        sleep(LINGER / 2).await;
        assert!(memos.pool.count() == MOST_LINGERING && memos.pool.get(&0).is_none());

        ask(1);
        sleep(LINGER * 3 / 4).await;
        assert!(memos.pool.count() == 1 && memos.pool.get(&1).is_some());
        sleep(LINGER / 2).await;
        assert_eq!(memos.pool.count(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn memos_are_bounded_in_number_and_idle_ones_in_bytes() {
        let memos = Memos::default();
        let held = Vec::from_iter((0..MOST_MEMOS).map(|key| memos.join(&key).unwrap()));
        assert!(memos.join(&MOST_MEMOS).is_none() && memos.join(&0).is_some());

        held.into_iter().for_each(|memo| memos.let_linger(memo, MOST_LINGERING_BYTES / 2));
        sleep(LINGER / 2).await;
        assert!(memos.pool.count() == 2 && memos.has(&(MOST_MEMOS - 1)));
    }
}
