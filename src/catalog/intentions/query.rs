//! Finding intentions, and deciding by them.

use std::collections::HashMap;

use super::stored::Lookup;
use crate::catalog::config::{SERVERS, in_name_order};
use crate::catalog::{CatalogView, Indexed};
use crate::model::config::{Intention, IntentionAction};
use crate::model::{WILDCARD, folded, same_name};

/// The meta key under which another system marks the intentions that it manages.
const EXTERNAL_SOURCE: &str = "external-source";

/// A question for [`CatalogView::decide`]: may one service connect to another?
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IntentionCheck {
    source: String,
    source_peer: String,
    destination: String,
    allow_permissions: bool,
    default_allow: Option<bool>,
}

impl IntentionCheck {
    /// Asks about a local source.
    pub fn new(source: impl Into<String>, destination: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            source_peer: String::new(),
            destination: destination.into(),
            allow_permissions: false,
            default_allow: None,
        }
    }

    /// Asks about a source that is in this peer.
    #[must_use]
    pub fn with_source_peer(self, peer: impl Into<String>) -> Self {
        Self { source_peer: peer.into(), ..self }
    }

    /// Sets whether an intention with L7 permissions counts as allow. Unless set, it denies.
    #[must_use]
    pub fn with_allow_permissions(self, allow_permissions: bool) -> Self {
        Self { allow_permissions, ..self }
    }

    /// Sets the answer for when no intention matches, in place of
    /// [the catalog's](CatalogView::allows_by_default).
    #[must_use]
    pub fn with_default_allow(self, default_allow: bool) -> Self {
        Self { default_allow: Some(default_allow), ..self }
    }
}

/// The answer to an [`IntentionCheck`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the source may connect.
    pub allowed: bool,
    /// Whether the deciding intention has L7 permissions, which judge each request.
    pub has_permissions: bool,
    /// Whether the deciding intention names both sides, with no `*`.
    pub has_exact: bool,
    /// What the answer would be if no intention matched.
    pub default_allow: bool,
    /// The deciding intention's `external-source` meta value, or empty.
    pub external_source: String,
}

impl Decision {
    fn by(intention: Option<&Intention>, allow_permissions: bool, default_allow: bool) -> Self {
        let Some(it) = intention else {
            return Self { allowed: default_allow, default_allow, ..Self::default() };
        };
        let has_permissions = !it.permissions.is_empty();
        Self {
            allowed: it.action == IntentionAction::Allow || has_permissions && allow_permissions,
            has_permissions,
            has_exact: it.source_name != WILDCARD && it.destination_name != WILDCARD,
            default_allow,
            external_source: it.meta.get(EXTERNAL_SOURCE).cloned().unwrap_or_default(),
        }
    }
}

/// Intentions exist only in the default partition and namespace, so these queries ignore the
/// view's scope and selection. Lists are in order of precedence, the highest first.
impl CatalogView<'_, '_> {
    /// Every intention.
    pub fn intentions(self) -> Indexed<Vec<Intention>> {
        self.gather([Lookup::All])
    }

    /// The intentions whose destination is this service or `*`.
    pub fn intentions_to(self, destination: &str) -> Indexed<Vec<Intention>> {
        self.gather(covering(destination).map(Lookup::Destination))
    }

    /// The intentions whose source is this service or `*`, and not a peer's.
    pub fn intentions_from(self, source: &str) -> Indexed<Vec<Intention>> {
        self.gather(covering(source).map(Lookup::Source))
    }

    /// The intention with this ID. Only those that were created by ID have one.
    pub fn intention(self, id: &str) -> Indexed<Option<Intention>> {
        self.stored_intentions(Lookup::Id(id)).first()
    }

    /// The intention with exactly these names. The peer is empty for a local source.
    pub fn intention_between(
        self,
        source: &str,
        source_peer: &str,
        destination: &str,
    ) -> Indexed<Option<Intention>> {
        self.stored_intentions(Lookup::Between { source, peer: source_peer, destination }).first()
    }

    /// Decides by the matching intention of the highest precedence, or else by the default.
    ///
    /// ```
    /// use watchpost::config::{Intention, IntentionAction, IntentionCheck, IntentionOp};
    /// use watchpost::Catalog;
    ///
    /// let catalog = Catalog::new();
    /// catalog.apply(IntentionOp::Set(Intention::new("*", "db", IntentionAction::Deny)))?;
    /// catalog.apply(IntentionOp::Set(Intention::new("api", "db", IntentionAction::Allow)))?;
    ///
    /// let snapshot = catalog.read();
    /// assert!(snapshot.view().decide(&IntentionCheck::new("api", "db")).value.allowed);
    /// assert!(!snapshot.view().decide(&IntentionCheck::new("web", "db")).value.allowed);
    /// # Ok::<(), watchpost::ApplyError>(())
    /// ```
    pub fn decide(self, check: &IntentionCheck) -> Indexed<Decision> {
        // In order of precedence, so that what lies past the first match is not watched.
        let pairs = covering(&check.destination)
            .flat_map(|destination| covering(&check.source).map(move |it| (it, destination)));
        let mut found = self.among_entries(None::<Intention>);
        for (source, destination) in pairs {
            let next = self.intention_between(source, &check.source_peer, destination);
            found.index = found.index.max(next.index);
            let candidates = found.value.into_iter().chain(next.value);
            found.value = candidates.min_by(Intention::cmp_precedence);
            // A legacy row for every namespace ranks below all that are for ours.
            if found.value.as_ref().is_some_and(|it| it.destination_namespace != WILDCARD) {
                break;
            }
        }
        let default = match check.default_allow {
            Some(value) => Indexed { index: found.index, value },
            None => self.allows_by_default(),
        };
        found.zip(default).map(|(intention, default)| {
            Decision::by(intention.as_ref(), check.allow_permissions, default)
        })
    }

    /// Whether a connection that no intention matches is allowed. It is while there are no tokens.
    pub fn allows_by_default(self) -> Indexed<bool> {
        self.has_tokens().map(|has_tokens| !has_tokens)
    }

    /// The services that a transparent proxy for `service` may reach, in lower-cased order: of the
    /// typical ones and those with a virtual IP, all that it is allowed to, but itself and `consul`.
    /// L7 permissions count as allow. It watches the services' names, not their instances.
    pub fn intention_upstreams(self, service: &str) -> Indexed<Vec<String>> {
        let candidates = self.at_home().typical_service_names().zip(self.at_home().virtual_ips());
        let policy = self.intentions_from(service).zip(self.allows_by_default());
        candidates.zip(policy).map(|((typical, addressed), (intentions, default))| {
            // Backwards, so that the highest precedence is the one that stays.
            let deciding: HashMap<_, _> =
                intentions.iter().rev().map(|it| (folded(&it.destination_name), it)).collect();
            let is_allowed = |name: &String| {
                let intention = deciding.get(&folded(name)).or_else(|| deciding.get(WILDCARD));
                Decision::by(intention.copied(), true, default).allowed
            };
            let names = typical.into_iter().chain(addressed.into_iter().map(|it| it.service));
            let others = names.filter(|it| !same_name(it, service) && !same_name(it, SERVERS));
            in_name_order(others.filter(is_allowed))
        })
    }

    fn gather<'a>(self, lookups: impl IntoIterator<Item = Lookup<'a>>) -> Indexed<Vec<Intention>> {
        let mut all = self.among_entries(Vec::new());
        for found in lookups.into_iter().map(|lookup| self.stored_intentions(lookup)) {
            all.index = all.index.max(found.index);
            all.value.extend(found.value);
        }
        all.value.sort_by(Intention::cmp_precedence);
        all
    }
}

/// What an intention may say to mean this service, the more exact first.
fn covering(name: &str) -> impl Iterator<Item = &str> {
    std::iter::once(name).chain((name != WILDCARD).then_some(WILDCARD))
}
