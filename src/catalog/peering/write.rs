//! Writing peerings and their secrets, and purging what an ended one leaves.

use super::change::PeeringOp;
use super::query::nodes_of_peer;
use super::rules::continued;
use super::{PEERING_BY_ID, PEERING_SECRETS, PEERINGS};
use crate::catalog::{ApplyError, Counted, HOME, PeeringRefusal, Placed, Writer, written};
use crate::model::{Peering, PeeringSecrets, PeeringState, Timestamp, clip};

/// Nodes in one command, so that a purge never holds other writers up for long.
const PURGE_BATCH: usize = 512;
/// Past this many deleted peerings, the peer of the oldest is no longer told.
const MOST_UNTOLD: usize = 1024;

impl Writer<'_> {
    pub(crate) fn change_peering(&mut self, operation: PeeringOp) -> Result<(), ApplyError> {
        match operation {
            PeeringOp::Invite { id, name, meta, secret } => {
                let old = self.take_name(&name, false)?;
                let peering =
                    Peering { name, meta, ..old.unwrap_or(Peering { id, ..Peering::default() }) };
                let old = self.secrets(&peering.id);
                self.put_secrets(PeeringSecrets {
                    establishment: Some(secret),
                    pending: None,
                    ..old
                });
                self.put_peering(peering);
            }
            PeeringOp::Establish { mut peering, secret } => {
                let old = self.take_name(&peering.name, true)?;
                peering.id = old.map_or(peering.id, |old| old.id);
                // The peer has kept its record for the new peering, which a farewell would end.
                let untold = self
                    .queries()
                    .untold_peerings()
                    .into_iter()
                    .filter(|it| it.peer_id == peering.peer_id);
                untold.for_each(|it| self.forget(&it.id));
                let old = self.secrets(&peering.id);
                self.put_secrets(PeeringSecrets { dialling: Some(secret), ..old });
                self.put_peering(peering);
            }
            PeeringOp::Exchange { id, presented, issued } => {
                self.live_peering(&id)?;
                let old = self.secrets(&id);
                if !presented.is(old.establishment) {
                    return Err(PeeringRefusal::WrongSecret.into());
                }
                self.put_secrets(PeeringSecrets {
                    establishment: None,
                    pending: Some(issued),
                    ..old
                });
            }
            PeeringOp::Activate { id, presented, datacenter } => {
                let peering = self.live_peering(&id)?;
                let old = self.secrets(&id);
                if !presented.is(old.pending) {
                    return Err(PeeringRefusal::WrongSecret.into());
                }
                self.put_secrets(PeeringSecrets { active: old.pending, pending: None, ..old });
                self.put_peering(Peering { peer_datacenter: clip(&datacenter), ..peering });
            }
            PeeringOp::Import { id, import } => {
                let peering = self.live_peering(&id)?;
                self.import(peering, import)?;
            }
            PeeringOp::Delete { id, at } => self.delete_peering(&id, at),
            PeeringOp::Leave { id, at } => self.leave(&id, at),
            PeeringOp::Forget { id } => self.forget(&id),
            PeeringOp::Suspend { id } => {
                self.forget(&id);
                if let Ok(peering) = self.live_peering(&id) {
                    self.put_peering(Peering { suspended: true, ..peering });
                }
            }
            PeeringOp::Resume { id } => {
                let peering = self.live_peering(&id)?;
                self.put_peering(Peering { suspended: false, ..peering });
            }
            PeeringOp::Identify { id, dialler, hold } => {
                self.live_peering(&id)?;
                self.put_secrets(PeeringSecrets { dialler, hold, ..self.secrets(&id) });
            }
            PeeringOp::CarryOver { peering, secrets } => {
                self.live_peering(&peering.id)?;
                if self.secrets(&peering.id) != secrets {
                    self.put_secrets(secrets);
                    self.put_peering(peering);
                }
            }
            PeeringOp::Terminate { id } => {
                self.end_peering(&id, |it| it.state = PeeringState::Terminated);
            }
            PeeringOp::Purge { id } => self.purge(&id, PURGE_BATCH),
        }
        Ok(())
    }

    pub(super) fn put_peering(&mut self, peering: Peering) {
        written(self.put_record(&PEERINGS, peering, Counted::Peerings));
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

    fn put_secrets(&mut self, secrets: PeeringSecrets) {
        written(self.txn.put(&PEERING_SECRETS, secrets));
        self.raise(HOME, &[Counted::Peerings]);
    }

    fn delete_peering(&mut self, id: &str, at: Timestamp) {
        self.end_peering(id, |it| (it.state, it.deleted_at) = (PeeringState::Deleting, Some(at)));
    }

    fn leave(&mut self, id: &str, at: Timestamp) {
        let PeeringSecrets { pending, active, dialling, .. } = self.secrets(id);
        let is_known_to_peer = pending.or(active).is_some() || dialling.is_some();
        let to_tell = self.live_peering(id).ok().filter(|it| is_known_to_peer && !it.suspended);
        self.delete_peering(id, at);
        let Some(peering) = to_tell else { return };
        let untold = self.queries().untold_peerings();
        if untold.len() >= MOST_UNTOLD
            && let Some(oldest) = untold.iter().min_by_key(|it| it.deleted_at)
        {
            self.forget(&oldest.id);
        }
        let untold = Some(Box::new(Peering { deleted_at: Some(at), ..peering }));
        self.put_secrets(PeeringSecrets { pending, active, dialling, untold, ..self.secrets(id) });
    }

    fn forget(&mut self, id: &str) {
        if self.secrets(id).untold.is_some() {
            self.delete_record(&PEERING_SECRETS, id, Counted::Peerings);
        }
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
            self.delete_record(&PEERINGS, ("", &peering.name), Counted::Peerings);
        }
    }
}
