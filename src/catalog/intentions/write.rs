//! Writing one intention, which is a source in the entry of its destination.

use serde::{Deserialize, Serialize};

use crate::catalog::config::prepare_entry;
use crate::catalog::{ApplyError, Writer};
use crate::model::config::{
    ConfigEntry, ConfigKind, Entry, Intention, IntentionSource, ServiceIntentions,
};
use crate::model::{clip, same_name};

/// An edit to one intention, which is kept as a source in its destination's [`ServiceIntentions`].
/// The entry comes with its first source and goes with its last.
///
/// Edits by ID work only on a destination whose intentions all have IDs. A [`Set`](Self::Set), or
/// writing the entry itself, takes away their IDs and times.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
#[non_exhaustive]
pub enum IntentionOp {
    /// Adds an intention, which needs a new ID and a `created_at`. It may have meta, but neither
    /// permissions nor a peer.
    Create(Intention),
    /// Replaces the intention with this one's ID, and keeps its `created_at`. Both of its names
    /// may change.
    Update(Intention),
    /// Removes an intention, which must exist.
    #[non_exhaustive]
    Delete {
        /// Its ID.
        id: String,
    },
    /// Adds or replaces the intention with these names. It may have permissions and a peer, but
    /// no meta of its own.
    Set(Intention),
    /// Removes the intention with these names. Removing what is absent succeeds.
    #[non_exhaustive]
    Remove {
        /// The source's name.
        source: String,
        /// The source's peer, or empty.
        source_peer: String,
        /// The destination's name.
        destination: String,
    },
}

impl IntentionOp {
    /// A [`Delete`](Self::Delete).
    pub fn delete(id: impl Into<String>) -> Self {
        Self::Delete { id: id.into() }
    }

    /// A [`Remove`](Self::Remove). The peer is empty for a local source.
    pub fn remove(
        source: impl Into<String>,
        source_peer: impl Into<String>,
        destination: impl Into<String>,
    ) -> Self {
        Self::Remove {
            source: source.into(),
            source_peer: source_peer.into(),
            destination: destination.into(),
        }
    }
}

pub(in crate::catalog) fn prepare_operation(operation: &mut IntentionOp) -> Result<(), ApplyError> {
    let (IntentionOp::Create(it) | IntentionOp::Update(it) | IntentionOp::Set(it)) = operation
    else {
        return Ok(());
    };
    it.normalize();
    let namespaces = [&it.source_namespace, &it.destination_namespace];
    if let Some(other) = namespaces.into_iter().find(|it| !same_name(it, "default")) {
        return Err(ApplyError::UnsupportedNamespace(clip(other)));
    }
    if let IntentionOp::Create(it) | IntentionOp::Update(it) = operation {
        it.validate_legacy()?;
    }
    Ok(())
}

impl Writer<'_> {
    pub(crate) fn edit_intention(&mut self, operation: IntentionOp) -> Result<(), ApplyError> {
        self.require_writable(ConfigKind::ServiceIntentions)?;
        match operation {
            IntentionOp::Create(intention) => self.create_intention(intention),
            IntentionOp::Update(intention) => self.update_intention(intention),
            IntentionOp::Delete { id } => self.with_id(&id).map(|old| self.remove_stored(&old)),
            IntentionOp::Set(intention) => self.set_intention(&intention),
            IntentionOp::Remove { source, source_peer, destination } => {
                self.remove_source(&source, &source_peer, &destination);
                Ok(())
            }
        }
    }

    fn create_intention(&mut self, mut intention: Intention) -> Result<(), ApplyError> {
        if self.with_id(&intention.id).is_ok() {
            return Err(ApplyError::IntentionIdTaken(clip(&intention.id)));
        }
        intention.updated_at = intention.updated_at.or(intention.created_at);
        self.put_by_id(&intention)
    }

    fn update_intention(&mut self, mut intention: Intention) -> Result<(), ApplyError> {
        let old = self.with_id(&intention.id)?;
        if !same_name(&old.destination_name, &intention.destination_name) {
            self.remove_stored(&old);
        }
        intention.id = old.id;
        intention.created_at = old.created_at;
        intention.updated_at = intention.updated_at.or(old.updated_at);
        self.put_by_id(&intention)
    }

    fn put_by_id(&mut self, intention: &Intention) -> Result<(), ApplyError> {
        let mut entry = self.draft(&intention.destination_name);
        if entry.sources.iter().any(|source| source.legacy_id.is_empty()) {
            return Err(ApplyError::IntentionsHaveNoIds(clip(&entry.name)));
        }
        let is_same = |source: &IntentionSource| source.legacy_id == intention.id;
        if entry.sources.iter().any(|it| !is_same(it) && is_source_of(it, intention)) {
            return Err(ApplyError::DuplicateIntention {
                from: clip(&intention.source_name),
                to: clip(&intention.destination_name),
            });
        }
        replace_or_add(&mut entry.sources, is_same, IntentionSource::of(intention));
        entry.normalize_by_id();
        entry.validate_by_id()?;
        self.put_entry(entry.into());
        Ok(())
    }

    fn set_intention(&mut self, intention: &Intention) -> Result<(), ApplyError> {
        let mut entry = self.draft(&intention.destination_name);
        // An intention that was read has its entry's meta, and may be written back with it.
        if !intention.meta.is_empty() && intention.meta != entry.meta {
            return Err(ApplyError::IntentionMeta);
        }
        let mut source = IntentionSource::of(intention);
        source.legacy_meta.clear();
        replace_or_add(&mut entry.sources, |it| is_source_of(it, intention), source);
        let mut entry = ConfigEntry::from(entry);
        prepare_entry(&mut entry)?;
        self.put_entry(entry);
        Ok(())
    }

    fn remove_stored(&mut self, intention: &Intention) {
        let Intention { source_name, source_peer, destination_name, .. } = intention;
        self.remove_source(source_name, source_peer, destination_name);
    }

    /// The other sources stay valid and in order, and keep their IDs.
    fn remove_source(&mut self, source: &str, peer: &str, destination: &str) {
        let mut entry = self.draft(destination);
        entry.sources.retain(|it| !is_named(it, source, peer));
        if entry.sources.is_empty() {
            self.delete_entry(ConfigKind::ServiceIntentions, destination);
        } else {
            self.put_entry(entry.into());
        }
    }

    fn with_id(&self, id: &str) -> Result<Intention, ApplyError> {
        let found = self.queries().intention(id).value;
        found.ok_or_else(|| ApplyError::MissingIntention(clip(id)))
    }

    /// A copy of the destination's entry, or a new one.
    fn draft(&self, destination: &str) -> ServiceIntentions {
        let stored = self.entry(ConfigKind::ServiceIntentions, destination);
        let stored = stored.and_then(ServiceIntentions::of);
        stored.map_or_else(|| ServiceIntentions::new(destination), |it| (**it).clone())
    }
}

fn is_named(source: &IntentionSource, name: &str, peer: &str) -> bool {
    same_name(&source.name, name) && same_name(&source.peer, peer)
}

fn is_source_of(source: &IntentionSource, intention: &Intention) -> bool {
    is_named(source, &intention.source_name, &intention.source_peer)
}

fn replace_or_add(
    sources: &mut Vec<IntentionSource>,
    is_replaced: impl Fn(&IntentionSource) -> bool,
    new: IntentionSource,
) {
    match sources.iter_mut().find(|source| is_replaced(source)) {
        Some(old) => *old = new,
        None => sources.push(new),
    }
}
