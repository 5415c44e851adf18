//! Writing peerings and their secrets, and purging what an ended one leaves.

use std::sync::Arc;

use super::peering_rules::continued;
use super::{Writer, written};
use crate::catalog::ApplyError;
use crate::catalog::counters::Counted;
use crate::catalog::peerings::{
    PEERING_BY_ID, PEERING_SECRETS, PEERINGS, PeeringOp, PeeringRefusal,
};
use crate::catalog::place::{Place, Placed};
use crate::catalog::query::nodes_of_peer;
use crate::model::{Peering, PeeringSecrets, PeeringState, clip};

/// Nodes in one command, so that a purge never holds other writers up for long.
const PURGE_BATCH: usize = 512;

impl Writer<'_> {
    pub(super) fn change_peering(&mut self, operation: PeeringOp) -> Result<(), ApplyError> {
        match operation {
            PeeringOp::Invite { id, name, meta, secret } => {
                let old = self.take_name(&name, false)?;
                let peering =
                    Peering { name, meta, ..old.unwrap_or(Peering { id, ..Peering::default() }) };
                self.edit_secrets(&peering.id, |it| {
                    (it.establishment, it.pending) = (Some(secret), None);
                });
                self.put_peering(peering);
            }
            PeeringOp::Establish { mut peering, secret } => {
                let old = self.take_name(&peering.name, true)?;
                peering.id = old.map_or(peering.id, |old| old.id);
                self.edit_secrets(&peering.id, |it| it.dialling = Some(secret));
                self.put_peering(peering);
            }
            PeeringOp::Exchange { id, presented, issued } => {
                self.live_peering(&id)?;
                if !presented.is(self.secrets(&id).establishment) {
                    return Err(PeeringRefusal::WrongSecret.into());
                }
                self.edit_secrets(&id, |it| (it.establishment, it.pending) = (None, Some(issued)));
            }
            PeeringOp::Activate { id, presented, datacenter } => {
                let peering = self.live_peering(&id)?;
                if !presented.is(self.secrets(&id).pending) {
                    return Err(PeeringRefusal::WrongSecret.into());
                }
                self.edit_secrets(&id, |it| it.active = it.pending.take());
                self.put_peering(Peering { peer_datacenter: clip(&datacenter), ..peering });
            }
            PeeringOp::Import { id, import } => {
                let peering = self.live_peering(&id)?;
                self.import(peering, import)?;
            }
            PeeringOp::Delete { id, at } => self.end_peering(&id, |it| {
                (it.state, it.deleted_at) = (PeeringState::Deleting, Some(at));
            }),
            PeeringOp::Terminate { id } => {
                self.end_peering(&id, |it| it.state = PeeringState::Terminated);
            }
            PeeringOp::Purge { id } => self.purge(&id, PURGE_BATCH),
        }
        Ok(())
    }

    pub(super) fn put_peering(&mut self, mut peering: Peering) {
        let old = self.view().get(&PEERINGS, ("", &peering.name)).map(Arc::as_ref);
        if self.stamp(&mut peering, old) {
            written(self.txn.put(&PEERINGS, Arc::new(peering)));
            self.raise(Place::default(), [Counted::Peerings]);
        }
    }

    /// Gives the peering that goes on. A terminated one's purge is finished first: with its record
    /// replaced, its nodes and roots would pass for the successor's.
    fn take_name(&mut self, name: &str, dials: bool) -> Result<Option<Peering>, PeeringRefusal> {
        let stored = self.view().get(&PEERINGS, ("", name)).cloned();
        let live = continued(stored.as_ref(), dials)?;
        if let (Some(ended), None) = (stored, &live) {
            self.purge(&ended.id, usize::MAX);
        }
        Ok(live)
    }

    fn peering(&self, id: &str) -> Option<Peering> {
        self.view().get(&PEERING_BY_ID, id).map(|it| Peering::clone(it))
    }

    fn live_peering(&self, id: &str) -> Result<Peering, PeeringRefusal> {
        let peering = self.peering(id).ok_or(PeeringRefusal::Unknown)?;
        if peering.is_live() { Ok(peering) } else { Err(PeeringRefusal::Ended(peering.name)) }
    }

    fn secrets(&self, id: &str) -> PeeringSecrets {
        let none = || PeeringSecrets { peering: id.to_owned(), ..PeeringSecrets::default() };
        self.view().get(&PEERING_SECRETS, id).cloned().unwrap_or_else(none)
    }

    fn edit_secrets(&mut self, id: &str, edit: impl FnOnce(&mut PeeringSecrets)) {
        let mut secrets = self.secrets(id);
        edit(&mut secrets);
        written(self.txn.put(&PEERING_SECRETS, secrets));
        self.raise(Place::default(), [Counted::Peerings]);
    }

    fn end_peering(&mut self, id: &str, mark: impl FnOnce(&mut Peering)) {
        if let Some(mut peering) = self.peering(id).filter(|it| it.state != PeeringState::Deleting)
        {
            mark(&mut peering);
            written(self.txn.delete(&PEERING_SECRETS, id));
            self.put_peering(peering);
        }
    }

    fn purge(&mut self, id: &str, batch: usize) {
        let Some(peering) = self.peering(id).filter(|it| !it.is_live()) else { return };
        let mut nodes = Vec::from_iter(
            nodes_of_peer(self.view(), &peering.name).take(batch.saturating_add(1)).cloned(),
        );
        let is_last = nodes.len() <= batch;
        nodes.truncate(batch);
        nodes.iter().for_each(|node| self.delete_node(node.place(), &node.name));
        if is_last {
            self.delete_trust_bundle(&peering.name);
        }
        if is_last && peering.state == PeeringState::Deleting {
            written(self.txn.delete(&PEERINGS, ("", &peering.name)));
            self.raise(Place::default(), [Counted::Peerings]);
        }
    }
}
