//! One intention on its own, as `/v1/connect/intentions` and the legacy table have it.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use blake2::digest::consts::U32;
use blake2::{Blake2b, Digest};

use super::checked::{DEFAULT_NAMESPACE, SOURCE_TYPE, default_scope, source_type, unsupported};
use super::{IntentionAction, IntentionPermission, IntentionSource, ServiceIntentions};
use crate::model::json::record;
use crate::model::{Timestamp, WILDCARD, compare_names};

record! {
    /// Whether one service may call another.
    ///
    /// Unknown JSON keys are skipped. `SourceType`, and `Hash` if there is an ID, are derived.
    pub struct Intention {
        /// A UUID, if the intention was written by ID.
        "ID" id: String => with_id,
        /// Free text of at most 512 bytes.
        "Description" description: String => with_description,
        /// The caller's namespace. Only a legacy row has another than `default`.
        "SourceNS" (always) source_namespace: String,
        /// The calling service, or `*` for all.
        "SourceName" (always) source_name: String,
        /// The peer that it calls from; empty for a local caller.
        "SourcePeer" source_peer: String => with_source_peer,
        /// The destination's namespace. Only a legacy row has another than `default`.
        "DestinationNS" (always) destination_namespace: String,
        /// The service that is called, or `*` for all.
        "DestinationName" (always) destination_name: String,
        /// What happens to connections, unless there are permissions.
        "Action" action: IntentionAction,
        /// What happens to each request: the first that matches decides.
        "Permissions" permissions: Vec<IntentionPermission> => with_permission,
        /// Free-form labels: at most 64, with keys to 128 bytes and values to 512.
        "Meta" meta: BTreeMap<String, String> => with_meta,
        /// Its rank among the intentions that match a call; the highest wins. A write sets this.
        "Precedence" (always) precedence: u8,
        /// When it was created, if it has an ID.
        "CreatedAt" created_at: Option<Timestamp> => with_created_at,
        /// When it was last written, if it has an ID.
        "UpdatedAt" updated_at: Option<Timestamp> => with_updated_at,
        /// The index of the write that created it, or its entry.
        "CreateIndex" (always) create_index: u64,
        /// The index of the write that last changed it, or its entry.
        "ModifyIndex" (always) modify_index: u64,
    }
    reads {
        "SourceType": source_type,
        "SourcePartition": default_scope,
        "DestinationPartition": default_scope,
        "SourceSamenessGroup": unsupported,
        "JWT": unsupported,
    }
    writes {
        "SourceType": |_| Some(SOURCE_TYPE),
        "Hash": |this| (!this.id.is_empty()).then(|| STANDARD.encode(this.hash())),
    }
}

impl Intention {
    /// An intention between two services of the default namespace. Either may be `*`.
    pub fn new(
        source: impl Into<String>,
        destination: impl Into<String>,
        action: IntentionAction,
    ) -> Self {
        let (source_name, destination_name) = (source.into(), destination.into());
        let mut intention = Self { source_name, destination_name, action, ..Self::default() };
        intention.normalize();
        intention
    }

    pub(crate) fn normalize(&mut self) {
        for namespace in [&mut self.source_namespace, &mut self.destination_namespace] {
            if namespace.is_empty() {
                DEFAULT_NAMESPACE.clone_into(namespace);
            }
        }
        self.precedence = precedence(
            [&self.source_namespace, &self.source_name],
            [&self.destination_namespace, &self.destination_name],
        );
    }

    /// The order of lists: falling precedence, then the source's names, then the destination's.
    pub(crate) fn cmp_precedence(&self, other: &Self) -> Ordering {
        let mut order = other.precedence.cmp(&self.precedence);
        for (ours, theirs) in self.names().into_iter().zip(other.names()) {
            order = order.then_with(|| compare_names(ours, theirs));
        }
        order
    }

    /// Roughly the bytes that it takes in a log entry.
    pub(crate) fn estimate_size(&self) -> usize {
        const ID_TIMES_AND_NUMBERS: usize = 56;
        let texts = self.texts().into_iter().chain(self.meta_texts());
        ID_TIMES_AND_NUMBERS + texts.map(str::len).sum::<usize>()
    }

    /// Consul's replication compares this. Nothing here does, since its fields run together.
    fn hash(&self) -> [u8; 32] {
        let texts = [self.id.as_str()].into_iter().chain(self.texts());
        legacy_hash(texts, self.precedence, self.meta_texts())
    }

    fn names(&self) -> [&str; 5] {
        [
            &self.source_peer,
            &self.source_namespace,
            &self.source_name,
            &self.destination_namespace,
            &self.destination_name,
        ]
    }

    fn texts(&self) -> [&str; 7] {
        [
            &self.description,
            &self.source_namespace,
            &self.source_name,
            &self.destination_namespace,
            &self.destination_name,
            SOURCE_TYPE,
            self.action.as_str(),
        ]
    }

    fn meta_texts(&self) -> impl Iterator<Item = &str> {
        self.meta.iter().flat_map(|(key, value)| [key.as_str(), value])
    }
}

pub(super) fn legacy_hash<'a>(
    texts: impl IntoIterator<Item = &'a str>,
    precedence: u8,
    meta: impl IntoIterator<Item = &'a str>,
) -> [u8; 32] {
    let mut hasher = Blake2b::<U32>::new();
    texts.into_iter().for_each(|text| hasher.update(text));
    hasher.update(u64::from(precedence).to_le_bytes());
    meta.into_iter().for_each(|text| hasher.update(text));
    hasher.finalize().into()
}

/// From 1 to 9, given each side's namespace and name. The destination counts for more.
pub(super) fn precedence(source: [&str; 2], destination: [&str; 2]) -> u8 {
    let exactness = |side: [&str; 2]| match side {
        [WILDCARD, _] => 0,
        [_, WILDCARD] => 1,
        _ => 2,
    };
    3 * exactness(destination) + exactness(source) + 1
}

impl IntentionSource {
    /// An intention's ID, labels and times become the legacy fields.
    pub(crate) fn of(intention: &Intention) -> Self {
        Self {
            name: intention.source_name.clone(),
            peer: intention.source_peer.clone(),
            action: intention.action,
            permissions: intention.permissions.clone(),
            precedence: intention.precedence,
            description: intention.description.clone(),
            legacy_id: intention.id.clone(),
            legacy_meta: intention.meta.clone(),
            legacy_create_time: intention.created_at,
            legacy_update_time: intention.updated_at,
        }
    }
}

impl ServiceIntentions {
    /// Reads one of the entry's sources back as an intention.
    pub(crate) fn intention(&self, source: &IntentionSource) -> Intention {
        let meta = if source.legacy_id.is_empty() { &self.meta } else { &source.legacy_meta };
        Intention {
            id: source.legacy_id.clone(),
            description: source.description.clone(),
            source_peer: source.peer.clone(),
            permissions: source.permissions.clone(),
            meta: meta.clone(),
            created_at: source.legacy_create_time,
            updated_at: source.legacy_update_time,
            create_index: self.create_index,
            modify_index: self.modify_index,
            ..Intention::new(&source.name, &self.name, source.action)
        }
    }
}
