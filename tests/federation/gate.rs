//! An `Apply` that holds each write until the test settles it.

use std::sync::Arc;

use watchpost::runtime::BoxFuture;
use watchpost::{Applied, Apply, ApplyError, Catalog, Command};

use crate::waiting::GUARD;

type Outcome = Result<Applied, ApplyError>;

pub struct Gate {
    catalog: Catalog,
    sender: crossbeam_channel::Sender<Write>,
    writes: crossbeam_channel::Receiver<Write>,
}

pub struct Write {
    pub command: Command,
    catalog: Catalog,
    reply: async_channel::Sender<Outcome>,
}

impl Gate {
    pub fn before(catalog: &Catalog) -> Arc<Self> {
        let (sender, writes) = crossbeam_channel::unbounded();
        Arc::new(Self { catalog: catalog.clone(), sender, writes })
    }

    #[track_caller]
    pub fn next(&self) -> Write {
        self.writes.recv_timeout(GUARD).expect("the leader writes")
    }

    #[track_caller]
    pub fn pass(&self, writes: usize) {
        for _ in 0..writes {
            self.next().pass().expect("the write is accepted");
        }
    }

    pub fn is_idle(&self) -> bool {
        self.writes.is_empty()
    }
}

impl Write {
    /// Applies it, whether or not its leader still waits.
    pub fn pass(self) -> Outcome {
        let outcome = self.catalog.apply(self.command);
        _ = self.reply.try_send(outcome.clone());
        outcome
    }

    pub fn fail(self, cause: &str) {
        _ = self.reply.try_send(Err(ApplyError::Unavailable(cause.to_owned())));
    }
}

impl Apply for Gate {
    fn apply(&self, command: Command) -> Outcome {
        futures_lite::future::block_on(self.apply_async(command))
    }

    fn apply_async(&self, command: Command) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            let (reply, outcome) = async_channel::bounded(1);
            _ = self.sender.send(Write { command, catalog: self.catalog.clone(), reply });
            outcome.recv().await.unwrap_or_else(|_| Err(ApplyError::Unavailable("lost".into())))
        })
    }
}
