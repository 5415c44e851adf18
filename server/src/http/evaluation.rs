//! Runs a read for a caller, at the smallest size that it fits, and encodes what it finds.

use std::sync::{Arc, Weak};
use std::time::Instant;

use serde::Serialize;
use watchpost::unstable::Allowance;
use watchpost::{CatalogView, Indexed, Wait};

use super::ApiError;
use super::blocked::{Encoded, Encoding, Halt, Held, Key, Memo, Reading, SharedQueries, Size};
use super::json::{BODIES, Json};
use super::outflow::{Queue, Seat, Seats};
use super::pages::{Pages, Shared, Terms};
use super::params::Reader;
use super::recent::Recent;
use crate::node::Server;

/// Each may keep a copy of a whole table until its client has read it.
static COPIES: Seats = Seats::new(4, "large answers of this kind");
static RECENT: Recent = Recent::new();
/// Fewer are encoded about as quickly as they are found.
const FEWEST_SHARED_ROWS: usize = 8;

/// The inner error, a 404, has an index and can be waited out.
pub type Body = Indexed<Result<Json, ApiError>>;
pub type Query = dyn Fn(CatalogView<'_, '_>, &Run<'_>) -> Result<Body, Halt> + Send + Sync;

/// What a read that is not small keeps for its next run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeps {
    Nothing,
    Memo,
}

pub struct Evaluation {
    pub query: Box<Query>,
    pub keeps: Keeps,
    pub queries: Arc<SharedQueries>,
    pub reading: Reading,
    pub blocks: bool,
}

/// One run of a query.
pub struct Run<'a> {
    pub caller: &'a Reader,
    /// With the index of the tokens.
    memo: Option<(&'a Memo, u64)>,
    allowance: Option<&'a Allowance>,
    size: Size,
    pretty: bool,
    blocks: bool,
}

impl Evaluation {
    /// A large answer that copies takes its seat first, so that those who wait hold nothing.
    pub async fn now(
        &self,
        server: &Server,
        path: String,
        mut seat: Option<&mut Option<Seat>>,
    ) -> Encoded {
        let mut key = self.key(path);
        loop {
            if let Some(seat) = seat.take_if(|_| key.size == Size::Large) {
                *seat = Some(COPIES.take(Queue::Unlimited).await?);
            }
            let memo = self.memo(&key);
            let held = memo.as_deref().map(|it| &**it);
            match key.size.run(|| self.run(server.catalog.read().view(), key.size, held)).await {
                Err(Halt::TooLarge) if key.size != Size::Large => key.size = key.size.next(),
                encoded => {
                    self.let_linger(memo, &encoded);
                    return encoded;
                }
            }
        }
    }

    pub async fn when_changed(
        self: Arc<Self>,
        server: &Server,
        path: String,
        wait: Wait,
        start: Instant,
    ) -> Encoded {
        let mut key = self.key(path);
        loop {
            let (memo, size) = (self.memo(&key), key.size);
            // Weak, since the memo holds the query. Each caller holds the memo while it waits.
            let (shared, weak) = (Arc::clone(&self), memo.as_ref().map(Arc::downgrade));
            let query = move |view: CatalogView<'_, '_>| {
                let memo = weak.as_ref().and_then(Weak::upgrade);
                shared.run(view, size, memo.as_deref().map(|it| &**it))
            };
            let new = || server.catalog.shared_query(query).named(key.route());
            let make = || match &memo {
                Some(memo) => memo.query.get_or_init(new).clone(),
                None => new(),
            };
            let rest = wait.clone().at_most(wait.limit().saturating_sub(start.elapsed()));
            match self.queries.wait(&key, &rest, make).await {
                Err(Halt::TooLarge) if size != Size::Large => key.size = size.next(),
                encoded => {
                    self.let_linger(memo, &encoded);
                    return encoded;
                }
            }
        }
    }

    fn key(&self, path: String) -> Key {
        let mut key = Key { path, reading: self.reading.clone(), size: Size::Small };
        self.queries.find_size(&mut key);
        key
    }

    /// A small read is quicker to repeat than to keep.
    fn memo(&self, key: &Key) -> Option<Held<Key>> {
        let keeps = self.keeps == Keeps::Memo && key.size != Size::Small;
        if keeps { self.queries.memos.join(key) } else { None }
    }

    fn let_linger(&self, memo: Option<Held<Key>>, encoded: &Encoded) {
        if let (Some(memo), Ok(Indexed { value: Encoding { body: Ok(body), .. }, .. })) =
            (memo, encoded)
        {
            self.queries.memos.let_linger(memo, body.bytes_held());
        }
    }

    fn run(&self, view: CatalogView<'_, '_>, size: Size, memo: Option<&Memo>) -> Encoded {
        let Reading { secret, ref scope, ref selection, pretty, .. } = self.reading;
        // Read through the same view, so that a change to the token is a change to the result.
        let Indexed { index: tokens_index, value: caller, .. } = Reader::resolve(view, secret)?;
        let view = view.in_scope(scope).only(selection);
        let allowance = size.limits().map(|(rows, _)| Allowance::of_rows(rows));
        let allowance = allowance.as_ref();
        let view = allowance.map_or(view, |allowance| view.within(allowance));
        let memo = memo.map(|memo| (memo, tokens_index));
        let run = Run { caller: &caller, memo, allowance, size, pretty, blocks: self.blocks };
        let Indexed { index, value: body, .. } = (self.query)(view, &run)?;
        let is_filtered = caller.is_told_of_hidden_rows();
        Ok(Indexed::new(index.max(tokens_index), Encoding { body, is_filtered }))
    }
}

impl Run<'_> {
    /// Fails if the query was cut short, so that what it found is worthless.
    pub fn check_size(&self) -> Result<(), Halt> {
        if self.allowance.is_some_and(Allowance::is_exceeded) {
            Err(Halt::TooLarge)
        } else {
            Ok(())
        }
    }

    /// Lends `work` what the last run left, if this one is of a size to keep anything.
    pub fn with_memo<S: Default + Send + 'static, T>(
        &self,
        work: impl FnOnce(&mut S) -> Result<T, Halt>,
    ) -> Option<Result<T, Halt>> {
        self.memo.map(|(memo, tokens_index)| memo.with(tokens_index, work))
    }

    pub fn encode(&self, value: impl Serialize + Send + Sync + 'static) -> Result<Json, Halt> {
        match self.size {
            Size::Large => self.comparable(Json::of(value, self.pretty)?),
            _ => self.encode_within_limit(&value),
        }
    }

    /// As [`encode`](Self::encode), unless the value, which has so many rows, is small and was
    /// encoded lately.
    pub fn encode_shared(&self, rows: usize, value: impl Shared) -> Result<Json, Halt> {
        if self.size == Size::Small && rows >= FEWEST_SHARED_ROWS {
            RECENT.body(value, self.pretty, |value| self.encode_within_limit(value))
        } else {
            self.encode(value)
        }
    }

    pub fn encode_list<T: Shared>(&self, rows: Vec<T>) -> Result<Json, Halt> {
        self.encode_shared(rows.len(), rows)
    }

    /// As [`encode`](Self::encode), but for the rows that `pages` has already.
    pub fn encode_rows<T: Shared>(&self, rows: &[T], pages: &mut Pages<T>) -> Result<Json, Halt> {
        let most_bytes = self.most_bytes();
        match pages.update(rows, &Terms { pretty: self.pretty, most_bytes, budget: &BODIES })? {
            Some(body) => Ok(body),
            None => self.encode(rows.to_vec()),
        }
    }

    /// Only a blocked caller compares one body with the next.
    pub fn comparable(&self, body: Json) -> Result<Json, Halt> {
        Ok(if self.blocks { body.comparable()? } else { body })
    }

    fn encode_within_limit(&self, value: &impl Serialize) -> Result<Json, Halt> {
        Json::kept(value, self.pretty, self.most_bytes())?.ok_or(Halt::TooLarge)
    }

    fn most_bytes(&self) -> usize {
        self.size.limits().map_or(usize::MAX, |(_, bytes)| bytes)
    }
}
