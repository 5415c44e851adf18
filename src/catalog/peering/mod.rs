//! Peerings with other clusters, their secrets, and what is imported through them.

pub(super) mod admit;
mod change;
mod difference;
mod import;
mod prefetch;
mod query;
mod restored;
mod rules;
mod write;

use std::sync::Arc;

use watchpost_store::{Folded, Table, UniqueIndex, View};

pub use self::change::PeeringChange;
pub(crate) use self::change::{Import, PeeringOp};
pub(super) use self::difference::narrow;
pub(crate) use self::restored::{RestoredPeerings, foreign_peerings};
pub(super) use self::rules::prepare_change;
pub(crate) use self::rules::{check_address_count, check_peering, continued};
use super::{Schema, stamped};
use crate::model::{Peering, PeeringSecrets};

/// What follows a service's name in that of its stand-in for the mesh.
pub(crate) const SIDECAR_SUFFIX: &str = "-sidecar-proxy";

stamped!(Peering);

/// By partition, which is always the default one, and name.
static PEERINGS: Table<Arc<Peering>, (Folded, Folded)> =
    Table::new("peerings", |peering| ("", &peering.name));

static PEERING_BY_ID: UniqueIndex<Arc<Peering>, Folded> =
    UniqueIndex::new(&PEERINGS, "id", |peering| &*peering.id);

/// By the peering's ID.
static PEERING_SECRETS: Table<PeeringSecrets, Folded> =
    Table::new("peering-secrets", |secrets| &secrets.peering);

pub(super) static SCHEMA: Schema =
    Schema { tables: &[&PEERINGS, &PEERING_SECRETS], indexes: &[&PEERING_BY_ID] };

/// Whether any row has a field that the first edition would drop.
pub(super) fn has_new_fields(view: View<'_, '_>) -> bool {
    view.all(&PEERINGS).any(|it| it.suspended)
        || view
            .all(&PEERING_SECRETS)
            .any(|it| !it.dialler.is_empty() || it.hold.is_some() || it.untold.is_some())
}
