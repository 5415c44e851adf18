//! Intentions as rows of the legacy table, which knows namespaces.

use super::Intention;
use super::checked::DEFAULT_NAMESPACE;
use crate::model::{WILDCARD, clip, folded, same_name};

impl Intention {
    /// Normalises a row, and says what is wrong with it.
    pub(crate) fn prepare_for_legacy_table(&mut self) -> Result<(), String> {
        self.normalize();
        if self.id.is_empty() {
            return Err("ID is required, and cannot be empty".to_owned());
        }
        self.validate_legacy().map_err(|error| format!("{} {}", error.field, error.cause))
    }

    /// What no two rows may share.
    pub(crate) fn folded_names(&self) -> [String; 4] {
        let Self { source_namespace, source_name, destination_namespace, destination_name, .. } =
            self;
        [source_namespace, source_name, destination_namespace, destination_name]
            .map(|it| folded(it))
    }

    /// Whether it can bear on a call, which is always within the default namespace.
    pub(crate) fn reaches_default_namespace(&self) -> bool {
        let namespaces = [&self.source_namespace, &self.destination_namespace];
        namespaces.into_iter().all(|it| it == WILDCARD || same_name(it, DEFAULT_NAMESPACE))
    }

    /// Whether it names the default namespace on both sides, as an entry's source does.
    pub(crate) fn is_within_default_namespace(&self) -> bool {
        let namespaces = [&self.source_namespace, &self.destination_namespace];
        namespaces.into_iter().all(|it| same_name(it, DEFAULT_NAMESPACE))
    }

    /// For messages.
    pub(crate) fn describe(&self) -> String {
        let [id, source, destination] =
            [&self.id, &self.source_name, &self.destination_name].map(|it| clip(it));
        format!("intention {id:?} (from {source:?} to {destination:?})")
    }
}
