//! Writing system metadata.

use std::sync::Arc;

use super::{Writer, written};
use crate::catalog::counters::Counted;
use crate::catalog::place::Place;
use crate::catalog::tables::{SYSTEM_METADATA, SystemMetadata};
use crate::catalog::{ApplyError, CatalogView, Edition, VirtualIp};
use crate::model::same_name;

impl Writer<'_> {
    pub(super) fn put_metadata(&mut self, key: String, value: String) -> Result<(), ApplyError> {
        // A late write from a former leader must not change who the catalog is.
        if self.edition >= Edition::V2
            && same_name(&key, CatalogView::IDENTITY_KEY)
            && CatalogView::new(self.view()).identity().value.is_some()
        {
            return Ok(());
        }
        let is_virtual_ip_switch = same_name(&key, VirtualIp::SWITCH);
        let mut entry = SystemMetadata { key, value, create_index: 0, modify_index: 0 };
        let old = self.view().get(&SYSTEM_METADATA, &entry.key).map(Arc::as_ref);
        if self.stamp(&mut entry, old) {
            written(self.txn.put(&SYSTEM_METADATA, Arc::new(entry)));
            self.raise(Place::default(), [Counted::SystemMetadata]);
            if is_virtual_ip_switch {
                self.give_missing_virtual_ips()?;
            }
        }
        Ok(())
    }

    pub(super) fn delete_metadata(&mut self, key: &str) {
        if written(self.txn.delete(&SYSTEM_METADATA, key)).is_some() {
            self.raise(Place::default(), [Counted::SystemMetadata]);
        }
    }
}
