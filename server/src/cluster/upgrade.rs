//! Moves the cluster to a later edition of the rules, once every member can apply it.
//!
//! The leader asks each member which editions it knows. If all know a later one, each promises to
//! keep to it by raising its folder's version, which an earlier release refuses to open. Only then
//! does the leader log the first entry of that edition. A server that joins later promises too.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use watchpost::{ApplyError, Edition};

use super::link::{CallError, Lane, Peer};
use super::state::{Cluster, HOLD};
use super::types::{Action, Proposal};
use crate::net::tasks::jittered;

const ASK_EVERY: Duration = Duration::from_millis(250);

impl Cluster {
    /// The edition that new writes are applied under. It never falls.
    pub fn edition(&self) -> Edition {
        *self.ledger.edition.borrow()
    }

    /// Waits for the latest edition, unless a listed server stands in its way.
    pub async fn until_upgraded(&self) {
        let is_latest = |known| known >= Edition::LATEST.number();
        if self.greet_all().await.iter().flatten().all(|hello| is_latest(hello.edition)) {
            let mut edition = self.ledger.edition.subscribe();
            _ = timeout(HOLD, edition.wait_for(|it| is_latest(it.number()))).await;
        }
    }

    pub(super) fn require_edition(&self, needed: Edition) -> Result<(), ApplyError> {
        if needed <= self.edition() {
            return Ok(());
        }
        Err(ApplyError::Unavailable(format!(
            "this needs edition {}, and the cluster is at {}: upgrade or remove the members that \
             the leader's log names",
            needed.number(),
            self.edition().number()
        )))
    }

    pub(super) async fn keep_upgrading(&self) -> Infallible {
        let mut reported = None;
        while self.edition() < Edition::LATEST {
            let change = self.next_change();
            if self.contact().is_leader
                && let Err(cause) = self.upgrade().await
                && reported.replace(cause.clone()).as_ref() != Some(&cause)
            {
                tracing::info!(
                    "the cluster stays at edition {}: {cause:?}",
                    self.edition().number()
                );
            }
            _ = timeout(jittered(ASK_EVERY), change).await;
        }
        std::future::pending().await
    }

    /// From now on, no release before `edition` opens the folder of `member`.
    pub(super) async fn take_promise(
        &self,
        member: &Peer,
        edition: Edition,
    ) -> Result<(), CallError> {
        if member.id == self.own_id() {
            return self.promise(edition);
        }
        self.links.call(member, (Lane::Clients, "promise"), &edition, HOLD).await
    }

    pub(super) fn promise(&self, edition: Edition) -> Result<(), CallError> {
        tokio::task::block_in_place(|| self.folder.raise_version(edition))
            .map_err(|error| CallError::Broken(error.to_string()))
    }

    async fn upgrade(&self) -> Result<(), String> {
        let edition = self.edition_known_to_all().await?;
        let _one_change_at_a_time = self.changing.lock().await;
        // Taken first: under another leader the members may differ, and the entry is then void.
        let Some(term) = self.contact().term else { return Ok(()) };
        for member in self.members() {
            let member = Peer { id: Some(member.id), address: member.address };
            self.take_promise(&member, edition).await.map_err(|error| error.to_string())?;
        }
        let proposal = Proposal::new(edition, term, Action::Nothing);
        self.propose_here(proposal).await.map(drop).map_err(|error| error.to_string())
    }

    /// The latest, if it is later than the cluster's.
    async fn edition_known_to_all(&self) -> Result<Edition, String> {
        let mut others = self.members();
        others.retain(|member| Some(member.id) != self.own_id());
        let hellos = join_all(others.iter().map(|member| self.greet(&member.address))).await;
        let (mut common, mut obstacles) = (Edition::LATEST, Vec::new());
        for (member, hello) in others.iter().zip(hellos) {
            match hello.map(|it| Edition::from_number(it.edition).unwrap_or(Edition::LATEST)) {
                Ok(known) if known > self.edition() => common = common.min(known),
                Ok(_) => obstacles.push(format!("{} runs an earlier release", member.address)),
                Err(_) => obstacles.push(format!("{} does not answer", member.address)),
            }
        }
        if obstacles.is_empty() { Ok(common) } else { Err(obstacles.join(", ")) }
    }
}
