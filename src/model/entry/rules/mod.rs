//! How each kind of entry is normalised, and the rules that it then meets on its own.

use std::collections::BTreeMap;

use super::*;
use crate::model::clip;

pub(super) trait Rules {
    fn name(&self) -> &str;
    fn normalize(&mut self) {}
    fn check(&self) -> Result<(), Fault> {
        Ok(())
    }
}

pub(super) struct Fault(String, EntryFault);

impl Fault {
    pub(super) fn of(self, kind: ConfigKind, name: &str) -> InvalidEntry {
        InvalidEntry { kind, name: clip(name), field: self.0, cause: self.1 }
    }
}

pub(super) fn meta(field: &str, meta: &BTreeMap<String, String>) -> Result<(), Fault> {
    let cause = EntryFault::OverLimit { limit: 64, unit: "pairs" };
    if meta.len() > 64 { Err(Fault(field.to_owned(), cause)) } else { Ok(()) }
}

macro_rules! named {
    ($($kind:ty),*) => {$(impl Rules for $kind { fn name(&self) -> &str { &self.name } })*};
}
named!(ProxyDefaults, ServiceDefaults, ServiceResolver, ServiceSplitter, ServiceRouter);
named!(IngressGateway, ExportedServices, ServiceIntentions);

impl Rules for Mesh {
    fn name(&self) -> &str {
        Self::NAME
    }
}

impl ServiceIntentions {
    pub(crate) fn normalize_legacy(&mut self) {}

    pub(crate) fn validate_legacy(&self) -> Result<(), InvalidEntry> {
        self.check().map_err(|fault| fault.of(Self::KIND, &self.name))
    }
}

impl Intention {
    pub(crate) fn validate_legacy(&self) -> Result<(), InvalidEntry> {
        meta("Meta", &self.meta).map_err(|f| f.of(ServiceIntentions::KIND, &self.destination_name))
    }
}
