//! Keeps a peer that has lost its state from emptying its imports.
//!
//! A stream's secret is part of that state, so such a peer can only return with a new token. It is
//! then known by its ID for the peering, which is random and is in its snapshots.

use super::shared::Shared;
use super::{Code, Content, Peering, PeeringError, Response, Status};
use crate::catalog::{CatalogView, PeeringOp};
use crate::model::Hold;

pub(super) const fn explain(hold: Hold) -> &'static str {
    match hold {
        Hold::Changed => {
            "the peer came back without its record of the peering, as when it has lost its state: \
             its imports are kept as they were until an operator accepts it"
        }
        Hold::Unproven => {
            "the peer came back with a new token, and has not shown the trust domain that it had: \
             its imports are kept as they were until it does, or an operator accepts it"
        }
    }
}

/// The hold on a peer that was known by the ID `known`, and returns as `given`. Either may be empty.
pub(super) fn on_return(
    view: CatalogView<'_, '_>,
    peering: &Peering,
    known: &str,
    given: &str,
) -> Option<Hold> {
    match view.peering_secrets(&peering.id).hold {
        _ if !view.has_imports_from(&peering.name) => None,
        Some(Hold::Changed) => Some(Hold::Changed),
        _ if known.is_empty() || given.is_empty() => Some(Hold::Unproven),
        _ if known != given => Some(Hold::Changed),
        earlier => earlier,
    }
}

impl Shared {
    /// Records the hold, and the ID of a peer that dials if there is one to record.
    pub(super) async fn identify(
        &self,
        peering: &Peering,
        dialler: Option<String>,
        hold: Option<Hold>,
    ) -> Result<(), PeeringError> {
        let stored = self.catalog.read().view().peering_secrets(&peering.id);
        let dialler = dialler.unwrap_or_else(|| stored.dialler.clone());
        if (&dialler, hold) == (&stored.dialler, stored.hold) || !self.can_write_new_changes() {
            return Ok(());
        }
        if let Some(cause) = hold.map(explain) {
            tracing::warn!(peer = ?peering.name, "{cause}");
        }
        self.write(PeeringOp::Identify { id: peering.id.clone(), dialler, hold }).await
    }

    /// Why a response of a peer that is held is not applied, unless it is harmless. One that proves
    /// the peer lifts the hold.
    pub(super) async fn check_hold(
        &self,
        peering: &Peering,
        hold: Option<Hold>,
        response: &Response,
    ) -> Result<(), Status> {
        let Some(hold) = hold else { return Ok(()) };
        let stored = self.catalog.read().view().trust_bundle(&peering.name).value;
        match (&response.content, stored) {
            (Some(Content::ServerAddresses(_)), _) => Ok(()),
            (Some(Content::TrustBundle(sent)), Some(stored))
                if hold == Hold::Unproven && sent.trust_domain == stored.trust_domain =>
            {
                self.identify(peering, None, None).await.map_err(PeeringError::into_status)
            }
            _ => Err(Status::new(Code::FAILED_PRECONDITION, explain(hold))),
        }
    }
}
