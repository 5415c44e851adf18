//! The handle through which a cluster's peerings are made, read and removed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use watchpost_store::{Signal, WatchSet};

use super::export::Facts;
use super::shared::{Shared, own_addresses};
use super::token::{Token, random_id};
use super::tracker::Tracker;
use super::{
    Code, Connection, Invitation, Peering, PeeringError, PeeringOptions, PeeringRefusal,
    PeeringState, PeeringStatus, Remote, Status, hold,
};
use crate::catalog::{Catalog, CatalogView, Indexed, PeeringOp, check_peering, continued};
use crate::model::{Secret, SecretHash};
use crate::runtime::{Job, Watched, restart_on_panic, spawn};

/// Runs the peerings of one catalog. Dropping it ends their streams, and keeps their records and
/// imports.
///
/// Its futures run on any executor. It checks no token's permissions.
#[must_use = "dropping it ends every stream"]
pub struct Peerings {
    pub(super) shared: Arc<Shared>,
    _jobs: Vec<Job>,
}

fn not_leader(leader_address: Option<String>) -> Option<Status> {
    let status = Status::new(Code::FAILED_PRECONDITION, "this server is not the leader");
    Some(Status { leader_address, ..status })
}

impl Peerings {
    /// Starts dialling the peers that `catalog` has on record, and tells time by its clock.
    ///
    /// A peering that a snapshot brought, and that the catalog was not running already, is suspended
    /// until it is [resumed](Self::resume).
    pub fn start(catalog: &Catalog, options: PeeringOptions) -> Self {
        let shared = Arc::new(Shared {
            catalog: catalog.clone(),
            apply: options.apply.clone().unwrap_or_else(|| Arc::new(catalog.clone())),
            refusal: Watched::new(not_leader(None).filter(|_| !options.leads)),
            options,
            facts: Facts::default(),
            tracker: Tracker::default(),
        });
        let supervised = Arc::clone(&shared);
        let supervise = move || Arc::clone(&supervised).supervise();
        let mut jobs = vec![spawn(restart_on_panic(catalog.clock().clone(), supervise, drop))];
        jobs.push(spawn(Arc::clone(&shared).follow_roots()));
        if let Some(ready) = shared.options.ready_servers.clone() {
            jobs.push(spawn(Arc::clone(&shared).follow_addresses(ready)));
        }
        Self { shared, _jobs: jobs }
    }

    /// Records a pending peering, and gives the token that the other cluster needs. The token can
    /// be used once. A second one for the same name voids the first, and leaves a stream alone.
    ///
    /// # Errors
    ///
    /// If the name is invalid, is suspended, is being deleted or is that of a peer that we dial, or there is no
    /// address to give.
    pub async fn generate_token(&self, invitation: Invitation) -> Result<Secret, PeeringError> {
        let (Invitation { name, meta, addresses }, options) = (invitation, &self.shared.options);
        check_peering(&name, &meta)?;
        let stored = continued(self.shared.stored(&name).as_ref(), false)?;
        if stored.is_some_and(|it| self.shared.is_suspended(&it, &WatchSet::new())) {
            return Err(PeeringRefusal::Suspended(name).into());
        }
        let own = options.ready_servers.as_ref().map(|it| own_addresses(it, &WatchSet::new()));
        let mut token = Token {
            ca: Some(options.ca_pems.clone()),
            server_addresses: own,
            manual_server_addresses: Some(addresses),
            server_name: options.server_name.clone(),
            establishment_secret: Secret::new(random_id()?),
            remote: Remote::of(&options.datacenter),
            ..Token::default()
        };
        token.check_addresses()?;
        let (id, secret) = (random_id()?, SecretHash::of(token.establishment_secret.reveal()));
        self.shared.write(PeeringOp::Invite { id, name: name.clone(), meta, secret }).await?;
        token.peer_id = self.shared.stored(&name).ok_or(PeeringRefusal::Ended(name))?.id.clone();
        Ok(token.encode())
    }

    /// Redeems another cluster's token, and records that cluster as the peer `name`. The stream
    /// opens in the background. It also resumes a suspended peering of that name.
    ///
    /// # Errors
    ///
    /// If the name or the token is invalid, or the peer cannot be reached or refuses the token.
    /// Nothing is then recorded.
    pub async fn establish(
        &self,
        name: &str,
        token: &str,
        meta: BTreeMap<String, String>,
    ) -> Result<(), PeeringError> {
        // All that can be checked is, before the token is used up.
        check_peering(name, &meta)?;
        let token = Token::decode(token)?;
        continued(self.shared.stored(name).as_ref(), true)?;
        if self.shared.catalog.read().view().peering_by_id(&token.peer_id).is_some() {
            return Err(PeeringRefusal::OwnToken.into());
        }
        let peering = Peering {
            id: random_id()?,
            name: name.to_owned(),
            meta,
            state: PeeringState::Establishing,
            peer_datacenter: token.remote.datacenter,
            peer_id: token.peer_id,
            peer_ca_pems: token.ca.unwrap_or_default(),
            peer_server_name: token.server_name,
            peer_server_addresses: token.server_addresses.unwrap_or_default(),
            manual_server_addresses: token.manual_server_addresses.unwrap_or_default(),
            ..Peering::default()
        };
        let redeemed = self.shared.redeem(&peering, &token.establishment_secret).await;
        let secret = redeemed.map_err(PeeringError::Peer)?;
        let earlier = self.shared.stored(name).filter(|it| it.is_live());
        if let Some(earlier) = &earlier {
            let (known, given) = (&earlier.peer_id, &peering.peer_id);
            let hold = hold::on_return(self.shared.catalog.read().view(), earlier, known, given);
            self.shared.identify(earlier, None, hold).await?;
        }
        self.shared.write(PeeringOp::Establish { peering, secret }).await?;
        if let Some(earlier) = earlier {
            self.shared.catalog.restored_peerings.remove(&earlier.id);
        }
        Ok(())
    }

    /// Marks a peering for deletion, if there is one. In the background the imports go, and last
    /// the record. The peer is told now or when it is next in reach, unless the peering is suspended.
    ///
    /// # Errors
    ///
    /// If the write failed.
    pub async fn delete(&self, name: &str) -> Result<(), PeeringError> {
        let Some(peering) = self.shared.stored(name) else { return Ok(()) };
        let (id, at) = (peering.id.clone(), self.shared.clock().now().into());
        if self.shared.is_suspended(&peering, &WatchSet::new())
            || !self.shared.can_write_new_changes()
        {
            return self.shared.write(PeeringOp::Delete { id, at }).await;
        }
        self.shared.write(PeeringOp::Leave { id, at }).await
    }

    /// Lets a suspended peering run. Call it only if the cluster that saved the snapshot is gone, or
    /// is this one: the peer cannot tell the two apart.
    ///
    /// # Errors
    ///
    /// If there is no such peering, it has ended, or the write failed.
    pub async fn resume(&self, name: &str) -> Result<(), PeeringError> {
        let peering = self.shared.stored(name).ok_or(PeeringRefusal::Unknown)?;
        self.shared.resume(&peering).await
    }

    /// Takes a peer whose [imports are held](PeeringStatus::imports_held) as it now is. What it
    /// exports then replaces them, even if that is nothing.
    ///
    /// # Errors
    ///
    /// If there is no such peering, or the write failed.
    pub async fn accept_peer(&self, name: &str) -> Result<(), PeeringError> {
        let peering = self.shared.stored(name).ok_or(PeeringRefusal::Unknown)?;
        self.shared.identify(&peering, None, None).await
    }

    /// One peering. The index is that of the records, and does not follow the streams.
    pub fn status(&self, view: CatalogView<'_, '_>, name: &str) -> Indexed<Option<PeeringStatus>> {
        view.peering(name).map(|peering| peering.map(|it| self.describe(view, &it)))
    }

    /// Every peering, by name.
    pub fn list(&self, view: CatalogView<'_, '_>) -> Indexed<Vec<PeeringStatus>> {
        view.peerings().map(|all| all.iter().map(|it| self.describe(view, it)).collect())
    }

    /// Fires when anything next happens on any stream. Take it before reading a status.
    pub fn streams_changed(&self) -> Signal {
        self.shared.tracker.changed()
    }

    /// Says that this server leads its cluster, and so runs the streams and the purges.
    pub fn lead(&self) {
        self.shared.refusal.set(None);
    }

    /// Says that it does not. Its streams end, and peers are sent to `leader_address`.
    pub fn follow(&self, leader_address: Option<String>) {
        self.shared.refusal.set(not_leader(leader_address));
    }

    /// Answers a peer's [`Transport::exchange_secret`](super::Transport::exchange_secret).
    ///
    /// # Errors
    ///
    /// If the secret is wrong or used, or this server does not lead.
    pub async fn exchange_secret(&self, peer_id: &str, secret: &Secret) -> Result<Secret, Status> {
        self.shared.exchange_secret(peer_id, secret).await
    }

    /// Serves a stream that a peer has dialled, until it ends. The connection is closed with the
    /// cause.
    pub fn accept(&self, connection: Connection) -> impl Future<Output = ()> + Send + use<> {
        let shared = Arc::clone(&self.shared);
        async move { shared.accept(connection).await }
    }

    fn describe(&self, view: CatalogView<'_, '_>, peering: &Peering) -> PeeringStatus {
        let (secrets, now) = (view.peering_secrets(&peering.id), self.shared.clock().now());
        let mut status = self.shared.tracker.status(peering, secrets.active.is_some(), now);
        if peering.is_live() && self.shared.is_suspended(peering, &WatchSet::new()) {
            (status.peering.state, status.healthy) = (PeeringState::Suspended, false);
        }
        if let Some(hold) = secrets.hold {
            (status.imports_held, status.healthy) = (Some(hold::explain(hold).to_owned()), false);
        }
        status
    }
}

impl Drop for Peerings {
    fn drop(&mut self) {
        self.shared
            .refusal
            .set(Some(Status::new(Code::UNAVAILABLE, "the server is shutting down")));
    }
}

impl fmt::Debug for Peerings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Peerings").field(&self.shared.options).finish()
    }
}
