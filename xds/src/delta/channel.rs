//! What a client has asked for, holds and has rejected, of one kind of resource.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::resource::{Kind, Name, Resource};
use crate::wire::Request;

const WILDCARD: &str = "*";

#[derive(Default)]
pub(super) struct Channel {
    pub(super) is_open: bool,
    pub(super) is_answered: bool,
    wants_all: bool,
    pub(super) names: BTreeSet<Name>,
    /// To be answered, even with the version that the client has.
    pub(super) owed: BTreeSet<Name>,
    pub(super) held: BTreeMap<Name, Held>,
    pub(super) unanswered: Option<Push>,
    /// The version of each that was in a rejected response, and in how many.
    rejected: HashMap<Name, (u64, u8)>,
    /// Of `names`, and of the names that the client came with.
    pub(super) name_bytes: usize,
}

/// A resource that the client has, or may have.
pub(super) struct Held {
    /// `None` if it is not known which.
    pub(super) version: Option<u64>,
    /// A client applies parts of what it rejects, without saying which.
    pub(super) is_certain: bool,
    /// It is from an earlier stream.
    pub(super) is_inherited: bool,
    /// `None` if it may refer to anything.
    pub(super) uses: Option<Arc<[(Kind, Name)]>>,
}

#[derive(Default)]
pub(super) struct Push {
    pub(super) nonce: u64,
    pub(super) resources: Vec<Arc<Resource>>,
    pub(super) removed: Vec<Name>,
}

impl Push {
    pub(super) fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.removed.is_empty()
    }
}

impl Channel {
    pub(super) fn wants(&self, name: &str) -> bool {
        self.wants_all || self.names.contains(name)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        let is_going = self.unanswered.iter().flat_map(|it| &it.removed).any(|it| &**it == name);
        self.held.get(name).is_some_and(|held| held.is_certain) && !is_going
    }

    pub(super) fn needs(&self, resource: &Resource) -> bool {
        let version = self.held.get(&resource.name).and_then(|held| held.version);
        self.wants(&resource.name)
            && (version != Some(resource.version) || self.owed.contains(&resource.name))
            && self.rejections_of(resource) < 2
    }

    pub(super) fn rejections_of(&self, resource: &Resource) -> u8 {
        let of_this = self.rejected.get(&resource.name).filter(|it| it.0 == resource.version);
        of_this.map_or(0, |it| it.1)
    }

    pub(super) fn subscribe(&mut self, kind: Kind, request: &Request) {
        let has_wildcard = matches!(kind, Kind::Cluster | Kind::Listener);
        for name in &request.unsubscribe {
            if name == WILDCARD {
                self.wants_all = false;
                self.held.retain(|name, _| self.names.contains(name));
            } else if self.names.remove(&**name) {
                self.name_bytes -= weight(name);
                self.owed.remove(&**name);
                self.forget(name);
            }
        }
        for name in &request.subscribe {
            if has_wildcard && name == WILDCARD {
                self.wants_all = true;
                continue;
            }
            let name = Name::from(&**name);
            self.name_bytes += if self.names.insert(name.clone()) { weight(&name) } else { 0 };
            self.rejected.remove(&name);
            self.owed.insert(name);
        }
        if !self.is_open {
            self.is_open = true;
            self.wants_all |= has_wildcard && request.subscribe.is_empty();
            self.inherit(&request.initial_versions);
        }
    }

    fn inherit(&mut self, versions: &HashMap<String, String>) {
        for (name, version) in versions {
            if self.wants(name) {
                let version = u64::from_str_radix(version, 16).ok();
                let held = Held { version, is_certain: true, is_inherited: true, uses: None };
                self.held.insert(Name::from(&**name), held);
                self.name_bytes += weight(name);
            }
        }
    }

    fn forget(&mut self, name: &str) {
        self.held.remove(name);
        self.rejected.remove(name);
        // Its answer must not count for a later subscription.
        if let Some(push) = &mut self.unanswered {
            push.resources.retain(|it| &*it.name != name);
        }
    }

    pub(super) fn accept(&mut self, push: Push) {
        push.removed.iter().for_each(|name| self.forget(name));
        for resource in push.resources {
            self.rejected.remove(&resource.name);
            let (version, uses) = (Some(resource.version), Some(Arc::clone(&resource.uses)));
            let held = Held { version, is_certain: true, is_inherited: false, uses };
            self.held.insert(resource.name.clone(), held);
        }
    }

    pub(super) fn reject(&mut self, push: &Push) {
        for name in &push.removed {
            match self.held.get_mut(name) {
                Some(held) if !push.resources.is_empty() => {
                    (held.version, held.is_certain) = (None, false);
                }
                // Removals alone are not tried again, or they could be for ever.
                _ => self.forget(name),
            }
        }
        for resource in &push.resources {
            // Whatever waits for it still does, even if it is no longer wanted.
            if self.names.contains(&resource.name) {
                self.owed.insert(resource.name.clone());
            }
            let count = self.rejections_of(resource) + 1;
            self.rejected.insert(resource.name.clone(), (resource.version, count));
            let held = self.held.entry(resource.name.clone()).or_insert_with(|| Held {
                version: None,
                is_certain: false,
                is_inherited: false,
                uses: Some(Arc::default()),
            });
            held.version = None;
            held.uses = held.uses.as_ref().map(|old| {
                let either = BTreeSet::from_iter(old.iter().chain(&*resource.uses));
                either.into_iter().cloned().collect()
            });
        }
    }

    /// What the client's resources, and those on their way, refer to; `None` if it is not known.
    pub(super) fn uses(&self, kind: Kind) -> Option<BTreeSet<&str>> {
        let on_the_way = self.unanswered.iter().flat_map(|it| &it.resources);
        let lists = self.held.values().map(|it| it.uses.as_deref());
        let mut used = BTreeSet::new();
        for list in lists.chain(on_the_way.map(|it| Some(&*it.uses))) {
            used.extend(list?.iter().filter(|it| it.0 == kind).map(|it| &*it.1));
        }
        Some(used)
    }
}

/// With what it takes to keep one.
fn weight(name: &str) -> usize {
    name.len() + 64
}
