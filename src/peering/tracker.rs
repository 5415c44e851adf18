//! The status of every stream on this server. It is kept in memory only.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use watchpost_store::Signal;

use super::status::Happened;
use super::{Code, Peering, PeeringState, PeeringStatus, Remote, Status, StreamStatus};
use crate::runtime::Watched;

/// By the peering's ID.
#[derive(Default)]
pub(super) struct Tracker(Watched<HashMap<String, StreamStatus>>);

impl Tracker {
    /// Takes the peering's one place for a stream. A refusal leaves the stream that has it alone.
    pub(super) fn connect(&self, id: &str) -> Result<(), Status> {
        let mut is_taken = false;
        self.edit(id, |status| {
            is_taken = std::mem::replace(&mut status.connected, true);
            if !is_taken {
                (status.ever_connected, status.disconnected) = (true, None);
            }
        });
        if is_taken {
            return Err(Status::new(Code::ALREADY_EXISTS, "the peering has a stream already"));
        }
        Ok(())
    }

    pub(super) fn note(&self, id: &str, happened: Happened, now: SystemTime) {
        self.edit(id, |status| status.note(happened, now.into()));
    }

    /// Forgets the peerings that are gone. Nobody can read those, so nobody is woken.
    pub(super) fn keep_only(&self, peerings: &[Arc<Peering>]) {
        let ids: HashSet<_> = peerings.iter().map(|it| &it.id).collect();
        self.0.edit(|all| {
            all.retain(|id, status| status.connected || ids.contains(id));
            false
        });
    }

    pub(super) fn changed(&self) -> Signal {
        self.0.changed()
    }

    /// `was_opened` says that the catalog knows of an earlier stream, perhaps on another server.
    pub(super) fn status(
        &self,
        peering: &Peering,
        was_opened: bool,
        now: SystemTime,
    ) -> PeeringStatus {
        let mut stream = self.0.look(|all, _| all.get(&peering.id).cloned()).unwrap_or_default();
        if !peering.is_live() {
            (stream.imported_services, stream.exported_services) = Default::default();
        }
        let state = match peering.state {
            stored if !peering.is_live() => stored,
            _ if stream.connected => PeeringState::Active,
            _ if was_opened || stream.disconnected.is_some() => PeeringState::Failing,
            stored => stored,
        };
        PeeringStatus {
            peering: Peering { state, suspended: false, ..peering.clone() },
            remote: Remote::of(&peering.peer_datacenter),
            imports_held: None,
            healthy: stream.is_healthy(now),
            stream,
        }
    }

    fn edit(&self, id: &str, edit: impl FnOnce(&mut StreamStatus)) {
        self.0.edit(|all| {
            edit(all.entry(id.to_owned()).or_default());
            true
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_reconnected_peering_is_healthy() {
        let (tracker, peering) = (Tracker::default(), Peering::default());
        let broken = Happened::Disconnected(Status::new(Code::INTERNAL, "broken"));
        tracker.note("", broken, SystemTime::UNIX_EPOCH);
        let later = SystemTime::UNIX_EPOCH + Duration::from_secs(500);
        assert!(!tracker.status(&peering, true, later).healthy);
        tracker.connect("").unwrap();
        let status = tracker.status(&peering, true, later);
        assert_eq!((status.healthy, status.peering.state), (true, PeeringState::Active));
    }
}
