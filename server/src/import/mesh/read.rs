//! Reads Consul's entries and intentions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use watchpost::config::{ConfigEntry, ConfigKind, Intention};
use watchpost::unstable::{convert, folded};

use super::order::{KINDS, describe, key};
use crate::import::endpoint::{Endpoint, escape};
use crate::import::report::Report;

const INTENTIONS: &str = "connect/intentions";
/// They are read only to say that they stay behind.
const UNSUPPORTED: [&str; 10] = [
    "terminating-gateway",
    "api-gateway",
    "http-route",
    "tcp-route",
    "inline-certificate",
    "file-system-certificate",
    "jwt-provider",
    "sameness-group",
    "control-plane-request-limit",
    "rate-limit",
];

#[derive(Default)]
pub struct Mesh {
    pub entries: Vec<ConfigEntry>,
    /// The keys of those that cannot be brought. Any earlier copy stays as it is.
    pub refused: BTreeSet<String>,
    /// The lists to watch.
    pub paths: Vec<String>,
    pub report: Report,
}

pub async fn read(consul: &Endpoint) -> Result<Mesh> {
    let mut mesh = Mesh::default();
    for kind in KINDS {
        let mut rows = mesh.list(consul, format!("config/{kind}")).await?;
        match kind {
            // Before 1.9, and until a later Consul has migrated them, only their own list has them.
            ConfigKind::ServiceIntentions if rows.is_empty() => {
                let rows = mesh.list(consul, INTENTIONS.to_owned()).await?;
                mesh.add_legacy_intentions(&rows);
            }
            ConfigKind::ServiceDefaults => mesh.pin_protocols(consul, &mut rows).await?,
            _ => {}
        }
        for row in &rows {
            match ConfigEntry::deserialize(row) {
                Ok(entry) => mesh.add(entry),
                Err(cause) => mesh.refuse(kind, text(&row["Name"]), cause),
            }
        }
    }
    for kind in UNSUPPORTED {
        for row in list(consul, &format!("config/{kind}")).await?.into_iter().flatten() {
            let what = format_args!("{kind} {:?}", text(&row["Name"]));
            mesh.report.leave_out(what, "Watchpost has no entries of this kind");
        }
    }
    Ok(mesh)
}

/// `None` if this Consul has no such list.
async fn list(consul: &Endpoint, path: &str) -> Result<Option<Vec<Value>>> {
    let reply = consul.get(path).await?;
    if reply.cause.contains("invalid config entry kind") || reply.says_mesh_is_off() {
        return Ok(None);
    }
    Ok(Some(reply.json::<Option<_>>()?.unwrap_or_default()))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Mesh {
    async fn list(&mut self, consul: &Endpoint, path: String) -> Result<Vec<Value>> {
        let rows = list(consul, &path).await?;
        self.paths.extend(rows.is_some().then_some(path));
        Ok(rows.unwrap_or_default())
    }

    fn refuse(&mut self, kind: ConfigKind, name: &str, cause: impl std::fmt::Display) {
        self.report.leave_out(describe(kind, name), cause);
        self.refused.insert(key(kind, name));
    }

    /// An entry that is written whole has no intentions with IDs, or with meta of their own.
    fn add(&mut self, mut entry: ConfigEntry) {
        let what = describe(entry.kind(), entry.name());
        if let ConfigEntry::ServiceIntentions(entry) = &mut entry {
            let entry = Arc::make_mut(entry);
            if entry.sources.iter().any(|it| !it.legacy_id.is_empty()) {
                self.report
                    .note("intentions", "their IDs and times stay behind, so edit them by name");
            }
            let metas = entry.sources.iter_mut().map(|it| std::mem::take(&mut it.legacy_meta));
            let mut metas = BTreeSet::from_iter(metas);
            if metas.len() > 1 {
                self.report.note(what, "the Meta of its intentions differ, and are dropped");
            } else if entry.meta.is_empty() {
                entry.meta = metas.pop_first().unwrap_or_default();
            }
        }
        self.entries.push(entry);
    }

    /// A destination gets all its intentions or none, since without a deny a wider allow applies.
    fn add_legacy_intentions(&mut self, rows: &[Value]) {
        let mut by_destination = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            by_destination.entry(folded(text(&row["DestinationName"]))).or_default().push(row);
        }
        for (destination, rows) in by_destination {
            let decoded: Result<Vec<_>, _> =
                rows.iter().map(|it| Intention::deserialize(*it)).collect();
            let converted =
                match decoded.map_err(anyhow::Error::from).and_then(|it| Ok(convert(it)?)) {
                    Ok(converted) => converted,
                    Err(cause) => {
                        self.refuse(ConfigKind::ServiceIntentions, &destination, cause);
                        continue;
                    }
                };
            for row in
                rows.iter().filter(|row| converted.left_out.iter().any(|id| row["ID"] == **id))
            {
                let what = format!(
                    "the intention {} from {} to {}",
                    row["ID"], row["SourceName"], row["DestinationName"]
                );
                self.report
                    .leave_out(what, "it is for another namespace, or another intention hides it");
            }
            converted.entries.into_iter().for_each(|entry| self.add(entry));
        }
    }

    /// In old Consuls, `service-defaults` without a protocol mean TCP whatever `proxy-defaults` say.
    /// In Watchpost they inherit, so TCP is spelled out wherever Consul's own chain has it.
    async fn pin_protocols(&mut self, consul: &Endpoint, defaults: &mut [Value]) -> Result<()> {
        let has_global_protocol = self.entries.iter().any(|entry| {
            matches!(entry, ConfigEntry::ProxyDefaults(it)
                if it.config.keys().any(|key| key.eq_ignore_ascii_case("protocol")))
        });
        let unset =
            defaults.iter_mut().filter(|it| it.is_object() && text(&it["Protocol"]).is_empty());
        for row in unset.filter(|_| has_global_protocol) {
            let reply =
                consul.get(&format!("discovery-chain/{}", escape(text(&row["Name"])))).await?;
            // Old Consuls store chains that do not compile.
            if reply.cause.contains("discovery chain") {
                continue;
            }
            if reply.json::<Value>()?["Chain"]["Protocol"] != "tcp" {
                break;
            }
            let what = describe(ConfigKind::ServiceDefaults, text(&row["Name"]));
            self.report.note(what, "it gets the Protocol \"tcp\", which its chain has in Consul");
            row["Protocol"] = "tcp".into();
        }
        Ok(())
    }
}
