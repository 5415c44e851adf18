//! Who the catalog is and whom it trusts: its certificate authority, and its peers' roots.

mod query;
mod write;

use std::sync::Arc;

use watchpost_store::{Folded, Table};

use super::{Schema, stamped};
use crate::model::{Authority, TrustBundle};

stamped!(Authority, TrustBundle);

/// It has one row at most.
static AUTHORITY: Table<Arc<Authority>, String> = Table::new("authority", |_| "");

/// By partition, which is always the default one, and peer.
static TRUST_BUNDLES: Table<Arc<TrustBundle>, (Folded, Folded)> =
    Table::new("trust-bundles", |bundle| ("", &bundle.peer));

pub(super) static SCHEMA: Schema = Schema { tables: &[&AUTHORITY, &TRUST_BUNDLES], indexes: &[] };
