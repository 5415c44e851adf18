//! The bodies of short lists that are asked for again and again, since encoding is most of such a read.
//!
//! A body is found by the addresses of its rows' records. So it is right for whoever has come to those
//! rows, by any query and with any token, and no write has to remove it.

use std::any::Any;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::json::Json;
use super::pages::Shared;

const SLOTS: usize = 128;
/// A kept body holds part of the budget, and records that may have been removed.
const LIFETIME: Duration = Duration::from_secs(5);

pub struct Recent([Mutex<Slot>; SLOTS]);

struct Slot {
    kept: Option<Arc<Kept>>,
    /// The hash of the last list that was not found here. Only one that comes twice running is kept,
    /// so that reading many lists in turn displaces nothing.
    missed: u64,
}

struct Kept {
    rows: Box<dyn Any + Send + Sync>,
    pretty: bool,
    body: Json,
}

impl Recent {
    pub const fn new() -> Self {
        Self([const { Mutex::new(Slot { kept: None, missed: 0 }) }; SLOTS])
    }

    /// Calls `encode`, unless the same rows were encoded lately.
    pub fn body<T: Shared, E>(
        &'static self,
        rows: T,
        pretty: bool,
        encode: impl FnOnce(&T) -> Result<Json, E>,
    ) -> Result<Json, E> {
        let mut hasher = DefaultHasher::new();
        (rows.address(), pretty).hash(&mut hasher);
        let hash = hasher.finish();
        let slot = &self.0[hash as usize % SLOTS];
        let kept = slot.lock().kept.clone();
        let has_rows = |kept: &Kept| {
            kept.rows.downcast_ref::<T>().is_some_and(|held| held.has_same_records(&rows))
        };
        if let Some(kept) = kept.filter(|it| it.pretty == pretty && has_rows(it)) {
            return Ok(kept.body.clone());
        }
        let body = encode(&rows)?;
        let mut locked = slot.lock();
        if std::mem::replace(&mut locked.missed, hash) == hash {
            let kept = Arc::new(Kept { rows: Box::new(rows), pretty, body: body.clone() });
            if locked.kept.replace(kept).is_none() {
                tokio::spawn(async move {
                    tokio::time::sleep(LIFETIME).await;
                    slot.lock().kept = None;
                });
            }
        }
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_serves_only_the_same_records_and_only_for_a_while() {
        static RECENT: Recent = Recent::new();
        let is_encoded = |rows: &[Arc<usize>], pretty| {
            let (text, mut is_encoded) = (format!("{rows:?} {pretty}"), false);
            let body = RECENT.body(rows.to_vec(), pretty, |_| {
                is_encoded = true;
                Ok::<_, ()>(Json::Kept(text.clone().into()))
            });
            assert!(body == Ok(Json::Kept(text.into())));
            is_encoded
        };
        let mut rows = Vec::from_iter((0..8).map(Arc::new));
        assert_eq!([(); 4].map(|()| is_encoded(&rows, false)), [true, true, false, false]);
        assert!(is_encoded(&rows, true));

        rows[3] = Arc::new(99);
        assert!(is_encoded(&rows, false));
        is_encoded(&rows, false);
        assert!(!is_encoded(&rows, false) && Arc::strong_count(&rows[3]) == 2);
        tokio::time::sleep(2 * LIFETIME).await;
        assert_eq!(Arc::strong_count(&rows[3]), 1);
    }
}
