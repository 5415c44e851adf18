//! What it takes to read and write config entries and intentions.

use super::caller::{AclError, Caller, Verdict};
use crate::catalog::{CatalogView, IntentionOp};
use crate::model::config::ConfigKind;
use crate::model::{Access, Resource, WILDCARD, clip};

/// Checks for `needed` access to the entry with this kind and name, whether or not there is one.
pub(super) fn require_entry(
    caller: &dyn Caller,
    kind: ConfigKind,
    name: &str,
    needed: Access,
) -> Verdict {
    let is_read = needed < Access::Write;
    match kind {
        ConfigKind::ProxyDefaults | ConfigKind::Mesh if is_read => Ok(()),
        ConfigKind::IngressGateway if is_read => caller.needs(Resource::Service(name), needed),
        ConfigKind::ProxyDefaults
        | ConfigKind::Mesh
        | ConfigKind::IngressGateway
        | ConfigKind::ExportedServices => require_mesh(caller, needed),
        ConfigKind::ServiceIntentions => require_side(caller, name, needed),
        ConfigKind::ServiceDefaults
        | ConfigKind::ServiceResolver
        | ConfigKind::ServiceSplitter
        | ConfigKind::ServiceRouter => caller.needs(Resource::Service(name), needed),
    }
}

pub(super) fn may_read_intention(
    caller: &dyn Caller,
    source: &str,
    source_peer: &str,
    destination: &str,
) -> bool {
    let may_read = |side| require_side(caller, side, Access::Read).is_ok();
    // A peer's service is not the local one of the same name.
    may_read(destination) || (source_peer.is_empty() && may_read(source))
}

pub(super) fn authorize_intention(
    caller: &dyn Caller,
    view: CatalogView<'_, '_>,
    operation: &IntentionOp,
) -> Verdict {
    let write = |destination| require_side(caller, destination, Access::Write);
    match operation {
        IntentionOp::Create(it) | IntentionOp::Set(it) => write(&it.destination_name),
        IntentionOp::Remove { destination, .. } => write(destination),
        IntentionOp::Update(it) => {
            write(&it.destination_name).and_then(|()| write_stored(caller, view, &it.id))
        }
        IntentionOp::Delete { id } => write_stored(caller, view, id),
    }
}

/// Whoever may write some intention is let through to learn that an ID is unknown.
fn write_stored(caller: &dyn Caller, view: CatalogView<'_, '_>, id: &str) -> Verdict {
    let needed = Access::Write;
    let verdict = match view.intention(id).value {
        Some(stored) => require_side(caller, &stored.destination_name, needed),
        None => caller.needs(Resource::AnyService, needed).or(require_mesh(caller, needed)),
    };
    let resource = || format!("the destination of the intention with ID {:?}", clip(id));
    verdict.map_err(|_| AclError::Denied { needed, resource: resource() })
}

/// An intention for `*` bears on every service, so any of them may read it and none may write it.
pub(super) fn require_side(caller: &dyn Caller, name: &str, needed: Access) -> Verdict {
    match name {
        WILDCARD if needed == Access::Write => require_mesh(caller, needed),
        WILDCARD => caller.needs(Resource::AnyService, needed),
        _ => caller.needs(Resource::Service(name), needed),
    }
}

/// Access to operator work will do as well.
fn require_mesh(caller: &dyn Caller, needed: Access) -> Verdict {
    caller.needs(Resource::Operator, needed).or_else(|_| caller.needs(Resource::Mesh, needed))
}
