//! Finds an order in which Watchpost takes the entries, by trying them on a catalog in memory.
//! So the rules stay the library's, and a dry run finds what a real one would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use watchpost::config::{ConfigEntry, ConfigKind};
use watchpost::unstable::folded;
use watchpost::{Applied, ApplyError, Catalog, Command};

/// Each mostly needs only those before it.
pub const KINDS: [ConfigKind; 9] = [
    ConfigKind::Mesh,
    ConfigKind::ProxyDefaults,
    ConfigKind::ServiceDefaults,
    ConfigKind::ServiceIntentions,
    ConfigKind::ServiceResolver,
    ConfigKind::ServiceSplitter,
    ConfigKind::ServiceRouter,
    ConfigKind::IngressGateway,
    ConfigKind::ExportedServices,
];

pub fn key(kind: ConfigKind, name: &str) -> String {
    format!("{kind}/{}", folded(name))
}

pub fn key_of(entry: &ConfigEntry) -> String {
    key(entry.kind(), entry.name())
}

pub fn describe(kind: ConfigKind, name: &str) -> String {
    format!("{kind} {name:?}")
}

#[derive(Clone)]
pub struct Edit {
    pub entry: ConfigEntry,
    pub removes: bool,
}

impl Edit {
    pub fn set(entry: &ConfigEntry) -> Self {
        Self { entry: entry.clone(), removes: false }
    }

    pub fn remove(entry: &ConfigEntry) -> Self {
        Self { entry: entry.clone(), removes: true }
    }

    pub fn key(&self) -> String {
        key_of(&self.entry)
    }

    pub fn apply(&self, catalog: &Catalog) -> Result<Applied, ApplyError> {
        catalog.apply(match self.removes {
            true => Command::delete_config(self.entry.kind(), self.entry.name(), None),
            false => Command::set_config(self.entry.clone(), None),
        })
    }

    /// Applies it, and gives the entry as that leaves it. `None` if it is refused or removes.
    pub fn stored_in(&self, catalog: &Catalog) -> Option<ConfigEntry> {
        self.apply(catalog).ok()?;
        catalog.read().view().config_entry(self.entry.kind(), self.entry.name()).value
    }
}

#[derive(Default)]
pub struct Order {
    /// Those that change something. An entry may come twice.
    pub edits: Vec<Edit>,
    pub refused: BTreeMap<String, (Edit, ApplyError)>,
}

/// A catalog with these entries.
pub fn load(entries: &[ConfigEntry]) -> Catalog {
    let (catalog, mut order) = (Catalog::new(), Order::default());
    order.settle(&catalog, entries.iter().filter_map(without_failover).collect());
    order.settle(&catalog, entries.iter().map(Edit::set).collect());
    catalog
}

/// `held` is all that Watchpost has. `edits` are for entries that are the import's to change.
pub fn order(held: &[ConfigEntry], edits: &[Edit]) -> Order {
    let mut best = attempt(held, &[], edits);
    for takes_down in [false, true] {
        // Consul reached its state through others, which the import may never have seen.
        let stuck = best.refused.values().map(|it| &it.0);
        let mut detour = if takes_down { entangled(held, edits, &best) } else { Vec::new() };
        detour.extend(stuck.filter_map(|it| without_failover(&it.entry)));
        while !detour.is_empty() {
            let (tried, length) = (attempt(held, &detour, edits), detour.len());
            // An entry that would be left half way is not touched at all.
            detour.retain(|it| !tried.refused.contains_key(&it.key()));
            if detour.len() == length {
                let is_better = tried.refused.len() < best.refused.len()
                    && tried.refused.keys().all(|it| best.refused.contains_key(it));
                best = if is_better { tried } else { best };
                break;
            }
        }
    }
    best
}

fn attempt(held: &[ConfigEntry], detour: &[Edit], edits: &[Edit]) -> Order {
    let (catalog, mut order) = (load(held), Order::default());
    order.settle(&catalog, detour.to_vec());
    order.settle(&catalog, edits.to_vec());
    order
}

impl Order {
    /// Tries the refused ones again for as long as any other succeeds.
    fn settle(&mut self, catalog: &Catalog, mut edits: Vec<Edit>) {
        loop {
            let (count, mut refused) = (edits.len(), Vec::new());
            for edit in edits {
                match edit.apply(catalog) {
                    Ok(applied) => self.edits.extend(applied.changed.then_some(edit)),
                    Err(cause) => refused.push((edit, cause)),
                }
            }
            if refused.len() == count {
                self.refused = refused.into_iter().map(|it| (it.0.key(), it)).collect();
                return;
            }
            edits = refused.into_iter().map(|it| it.0).collect();
        }
    }
}

/// Two resolvers that fail over to each other's subsets can only come and go in two steps.
fn without_failover(entry: &ConfigEntry) -> Option<Edit> {
    let ConfigEntry::ServiceResolver(resolver) = entry else { return None };
    let mut resolver = Some(Arc::clone(resolver)).filter(|it| !it.failover.is_empty())?;
    Arc::make_mut(&mut resolver).failover.clear();
    Some(Edit::set(&ConfigEntry::ServiceResolver(resolver)))
}

/// Edits that cut the routing that ties the refused entries to other services. Services in one chain
/// can change their protocol only while it is down. Intentions are never taken down.
fn entangled(held: &[ConfigEntry], edits: &[Edit], stuck: &Order) -> Vec<Edit> {
    use ConfigKind::{IngressGateway, ServiceResolver, ServiceRouter, ServiceSplitter};

    let ours = BTreeSet::from_iter(edits.iter().map(Edit::key));
    let routing = held.iter().filter(|it| {
        matches!(it.kind(), ServiceResolver | ServiceSplitter | ServiceRouter | IngressGateway)
            && ours.contains(&key_of(it))
    });
    let mut rest =
        Vec::from_iter(routing.map(|it| (it, folded(&serde_json::json!(it).to_string()))));
    let mut names = Vec::from_iter(stuck.refused.values().map(|it| it.0.entry.name()));
    let mut cuts = Vec::new();
    while let Some(name) = names.pop() {
        let quoted = folded(&serde_json::json!(name).to_string());
        for (entry, _) in rest.extract_if(.., |(_, json)| json.contains(&quoted)) {
            names.push(entry.name());
            cuts.push(without_failover(entry).unwrap_or_else(|| Edit::remove(entry)));
        }
    }
    cuts
}
