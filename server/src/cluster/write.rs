//! Writes and restores through the log.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use watchpost::acl::{AclError, Authorizer, Permissions};
use watchpost::runtime::BoxFuture;
use watchpost::{Applied, Apply, ApplyError, CatalogSnapshot, Command, Edition};

use super::catch_up::Freshness;
use super::first_write::until_seeded;
use super::state::{Cluster, HOLD};
use super::storage::RESTORE_INTERRUPTED;
use super::types::{Action, Caller};
use crate::net::tasks::run_on;

pub(super) const MOST_COMMAND_BYTES: usize = 256 << 20;
const PIECE_BYTES: usize = 512 << 10;
/// For what a member missed while it was down, which may take a whole snapshot.
const FIRST_CATCH_UP: Duration = Duration::from_secs(60);
/// Each change of leader interrupts a restore, and a rolling restart of five has no more.
const MOST_UPLOADS: usize = 6;

struct Vetted {
    action: Action,
    /// The limits were judged without the writes that are under way, and with them could be far off.
    must_go_alone: bool,
}

fn unavailable(cause: impl std::fmt::Display) -> ApplyError {
    ApplyError::Unavailable(cause.to_string())
}

impl Cluster {
    /// Returns once this server's catalog has the write. The caller is judged where the command
    /// stands in the log.
    pub async fn write(
        &self,
        caller: Caller,
        command: &Command,
    ) -> Result<Result<Applied, ApplyError>, AclError> {
        // Before it is judged, which copies it.
        if let Err(error) = command.check_size() {
            return Ok(Err(error));
        }
        // Judged here too, or anyone could fill the log. This server's view may be behind, and
        // after a start so far behind that it would skip its own write by way of a snapshot.
        let is_current = self.has_caught_up.load(Ordering::Relaxed);
        let patience = if is_current { HOLD } else { FIRST_CATCH_UP };
        let among_others = self.writing.read().await;
        let mut vetted = match is_current.then(|| self.vet(caller, command)) {
            Some(Ok(Ok(vetted))) => Ok(vetted),
            _ => match self.catch_up_within(Freshness::Leased, patience).await {
                Ok(()) => self.vet(caller, command)?,
                Err(error) => Err(error),
            },
        };
        let _alone;
        if vetted.as_ref().is_ok_and(|it| it.must_go_alone) {
            drop((among_others, vetted));
            _alone = self.writing.write().await;
            vetted = match self.catch_up(Freshness::Leased).await {
                Ok(()) => self.vet(caller, command)?,
                Err(error) => Err(error),
            };
        }
        let outcome = match vetted {
            Ok(Vetted { action, .. }) => self.propose(self.edition(), action).await?,
            Err(error) => Err(error),
        };
        Ok(outcome
            .and_then(|applied| applied.ok_or_else(|| unavailable("the write has no outcome"))))
    }

    /// Replaces every member's catalog. A seed does so only in a new cluster.
    pub async fn restore(
        &self,
        snapshot: CatalogSnapshot,
        is_seed: bool,
    ) -> Result<(), ApplyError> {
        let edition = self.edition();
        let encoding = tokio::task::spawn_blocking(move || {
            let mut bytes = Vec::new();
            snapshot.write_for(edition, &mut bytes).map(|()| bytes)
        });
        let bytes = encoding.await.map_err(unavailable)?.map_err(unavailable)?;
        let interrupted = Err(unavailable(RESTORE_INTERRUPTED));
        for _ in 0..MOST_UPLOADS {
            let outcome = self.upload(edition, &bytes, is_seed).await;
            if outcome != interrupted {
                return outcome;
            }
        }
        interrupted
    }

    /// All the checks that come before the log.
    fn vet(
        &self,
        caller: Caller,
        command: &Command,
    ) -> Result<Result<Vetted, ApplyError>, AclError> {
        if let Caller::Client(secret) = caller {
            let snapshot = self.catalog.read();
            Permissions::resolve(snapshot.view(), secret)?
                .value
                .authorize(snapshot.view(), command)?;
        }
        Ok(self.catalog.admit_among_others(command).and_then(|must_go_alone| {
            let (action, needed) = encode(caller, command)?;
            self.require_edition(needed).map(|()| Vetted { action, must_go_alone })
        }))
    }

    async fn upload(
        &self,
        edition: Edition,
        bytes: &[u8],
        is_seed: bool,
    ) -> Result<(), ApplyError> {
        let perform = |action| async move {
            self.propose(edition, action).await.map_err(unavailable)?.map(drop)
        };
        let (upload, mut outcome) = (fastrand::u64(..), Ok(()));
        let (loading, loaded) = oneshot::channel();
        self.ledger.loading.lock().insert(upload, loading);
        for piece in bytes.chunks(PIECE_BYTES).chain([&[][..]]) {
            outcome =
                perform(Action::Upload { upload, piece: STANDARD.encode(piece).into() }).await;
            if outcome.is_err() {
                break;
            }
        }
        self.ledger.loading.lock().remove(&upload);
        if outcome.is_ok() {
            // Writes go on meanwhile, where they would wait behind the restore's entry.
            _ = loaded.await;
        }
        // Even after a failure, as it frees the pieces. The earlier error is then the cause.
        let restored = perform(Action::Restore { upload, is_seed }).await;
        restored.map_err(|later| outcome.err().unwrap_or(later))
    }
}

/// Also gives the earliest edition that can carry it. An entry that could not be read back would
/// stop every member.
fn encode(caller: Caller, command: &Command) -> Result<(Action, Edition), ApplyError> {
    let refused = |cause: &dyn std::fmt::Display| {
        unavailable(format_args!("the command cannot be logged: {cause}"))
    };
    let json = serde_json::to_string(command).map_err(|error| refused(&error))?;
    if json.len() > MOST_COMMAND_BYTES {
        return Err(refused(&format_args!("it is larger than {} MiB", MOST_COMMAND_BYTES >> 20)));
    }
    if serde_json::from_str::<Command>(&json).is_err() {
        // Such a command is invalid, and a catalog can say why.
        let fault = watchpost::Catalog::new().apply(command.clone()).err();
        return Err(fault.unwrap_or_else(|| refused(&"it does not read back")));
    }
    Ok(match serde_json::from_str::<Box<RawValue>>(&json) {
        Ok(raw) => (Action::Apply { caller, command: raw.into() }, command.edition()),
        Err(_) => {
            (Action::ApplyText { caller, command: json.into() }, command.edition().max(Edition::V2))
        }
    })
}

/// The library's systems write through this.
pub struct ThroughLog(pub Arc<Cluster>);

impl Apply for ThroughLog {
    fn apply(&self, command: Command) -> Result<Applied, ApplyError> {
        tokio::task::block_in_place(|| self.0.runtime.block_on(self.apply_async(command)))
    }

    fn edition(&self) -> Edition {
        self.0.edition()
    }

    fn apply_async(&self, command: Command) -> BoxFuture<'_, Result<Applied, ApplyError>> {
        let cluster = Arc::clone(&self.0);
        Box::pin(async move {
            let write = async move {
                // The first write is the seed, and would be lost if another came before it.
                until_seeded(&cluster.catalog).await;
                cluster.write(Caller::Server, &command).await
            };
            let judged = run_on(&self.0.runtime, write).await.map_err(unavailable)?;
            judged.map_err(unavailable)?
        })
    }
}
