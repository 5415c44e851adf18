//! Writing config entries. A command may store and remove any number, and the rules that span
//! entries are checked once, when it has finished.

use super::ENTRIES;
use super::exports::sync_exports;
use crate::catalog::writer::Stamped;
use crate::catalog::{ApplyError, Counted, HOME, Writer, compare, written};
use crate::filter::check_filter_syntax;
use crate::model::config::{ConfigEntry, ConfigKind};
use crate::model::{Verb, clip};

pub(in crate::catalog) fn prepare_entry(entry: &mut ConfigEntry) -> Result<(), ApplyError> {
    entry.normalize();
    entry.validate()?;
    if let ConfigEntry::ServiceResolver(resolver) = entry {
        for (name, subset) in &resolver.subsets {
            check_filter_syntax(&subset.filter)
                .map_err(|cause| ApplyError::SubsetFilter { subset: clip(name), cause })?;
        }
    }
    Ok(())
}

impl Writer<'_> {
    pub(crate) fn set_config(
        &mut self,
        entry: ConfigEntry,
        cas: Option<u64>,
    ) -> Result<(), ApplyError> {
        self.compare_entry(Verb::Cas, entry.kind(), entry.name(), cas)?;
        self.put_entry(entry);
        Ok(())
    }

    pub(crate) fn delete_config(
        &mut self,
        kind: ConfigKind,
        name: &str,
        cas: Option<u64>,
    ) -> Result<(), ApplyError> {
        self.compare_entry(Verb::DeleteCas, kind, name, cas)?;
        self.delete_entry(kind, name);
        Ok(())
    }

    /// Stores a valid entry as it is, with any legacy fields that it has.
    pub(crate) fn put_entry(&mut self, mut entry: ConfigEntry) {
        let old = self.entry(entry.kind(), entry.name());
        if self.stamp(&mut entry, old) {
            written(self.txn.put(&ENTRIES, entry.clone()));
            self.note_edit(&entry);
        }
    }

    pub(crate) fn delete_entry(&mut self, kind: ConfigKind, name: &str) {
        if let Some(old) = written(self.txn.delete(&ENTRIES, (HOME, kind.as_str(), name))) {
            self.note_edit(&old);
        }
    }

    pub(crate) fn entry(&self, kind: ConfigKind, name: &str) -> Option<&ConfigEntry> {
        self.view().get(&ENTRIES, (HOME, kind.as_str(), name))
    }

    fn compare_entry(
        &self,
        verb: Verb,
        kind: ConfigKind,
        name: &str,
        cas: Option<u64>,
    ) -> Result<(), ApplyError> {
        let found = self.entry(kind, name).map(ConfigEntry::modify_index);
        cas.map_or(Ok(()), |expected| compare(verb, expected, found))
    }

    fn note_edit(&mut self, entry: &ConfigEntry) {
        self.edited_entries.insert((entry.kind(), entry.name().to_owned()));
        self.raise(HOME, &[Counted::ConfigEntries]);
        if entry.kind() == ConfigKind::ExportedServices {
            sync_exports(&mut self.txn);
        }
    }
}

impl Stamped for ConfigEntry {
    fn indexes(&self) -> (u64, u64) {
        (self.create_index(), self.modify_index())
    }

    fn set_indexes(&mut self, indexes: (u64, u64)) {
        Self::set_indexes(self, indexes);
    }
}
