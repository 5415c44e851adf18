//! The rules of intentions. Those written by ID, the legacy way, have rules of their own.

use std::cmp::Reverse;

use super::routing::{headers, methods, normalize_methods, path};
use super::{
    ITSELF, Rules, Seen, Verdict, at_most, each, ensure, expect, inside, meta, not_empty, required,
    unset,
};
use crate::model::WILDCARD;
use crate::model::config::EntryFault::{Excludes, Forbidden, Needs, Required, Wildcard};
use crate::model::config::checked::DEFAULT_NAMESPACE;
use crate::model::config::intention::precedence;
use crate::model::config::{
    ConfigKind, Intention, IntentionAction, IntentionPermission, IntentionSource, InvalidEntry,
    ServiceIntentions,
};
use crate::model::json::is_default;

const MAX_DESCRIPTION: usize = 512;
const NOT_BY_ID: &str = "an intention that is written by ID cannot have it";

impl Rules for ServiceIntentions {
    fn name(&self) -> &str {
        &self.name
    }

    /// `legacy_meta` stays, so that the write is refused and does not lose it unnoticed.
    fn normalize(&mut self) {
        for source in &mut self.sources {
            source.legacy_id.clear();
            (source.legacy_create_time, source.legacy_update_time) = (None, None);
        }
        self.normalize_by_id();
    }

    fn check(&self) -> Verdict {
        self.check_sources(|source| {
            let legacy = [
                ("LegacyID", !source.legacy_id.is_empty()),
                ("LegacyMeta", !source.legacy_meta.is_empty()),
                ("LegacyCreateTime", source.legacy_create_time.is_some()),
                ("LegacyUpdateTime", source.legacy_update_time.is_some()),
            ];
            unset(legacy, Forbidden("only an intention that is written by ID has it"))?;
            ensure(!source.peer.contains(WILDCARD), "Peer", Wildcard)?;
            let has_action = source.action != IntentionAction::Unset;
            if source.permissions.is_empty() {
                let rule = Needs("an Action of \"allow\" or \"deny\", or Permissions");
                return ensure(has_action, ITSELF, rule);
            }
            ensure(!has_action, "Action", Excludes("Permissions"))?;
            ensure(self.name != WILDCARD, "Permissions", Excludes("a wildcard destination"))?;
            each("Permissions", &source.permissions, permission)
        })
    }
}

impl ServiceIntentions {
    /// Normalises, keeping the IDs and times.
    pub(crate) fn normalize_by_id(&mut self) {
        for source in &mut self.sources {
            source.precedence =
                precedence([DEFAULT_NAMESPACE, &source.name], [DEFAULT_NAMESPACE, &self.name]);
            let tests = source.permissions.iter_mut().filter_map(|it| it.http.as_mut());
            tests.for_each(|http| normalize_methods(&mut http.methods));
        }
        self.sources.sort_by_key(|source| Reverse(source.precedence));
    }

    /// Checks an entry whose sources were all written by ID.
    pub(crate) fn validate_by_id(&self) -> Result<(), InvalidEntry> {
        let verdict = ensure(self.meta.is_empty(), "Meta", Forbidden(NOT_BY_ID)).and_then(|()| {
            self.check_sources(|source| {
                legacy_action(source.action, &source.permissions)?;
                ensure(source.peer.is_empty(), "Peer", Forbidden(NOT_BY_ID))?;
                required("LegacyID", &source.legacy_id)?;
                ensure(source.legacy_create_time.is_some(), "LegacyCreateTime", Required)?;
                ensure(source.legacy_update_time.is_some(), "LegacyUpdateTime", Required)?;
                meta("LegacyMeta", &source.legacy_meta)
            })
        });
        verdict.map_err(|fault| fault.of(ConfigKind::ServiceIntentions, &self.name))
    }

    /// The rules that both ways of writing share, and `check` for each source.
    fn check_sources(&self, check: impl Fn(&IntentionSource) -> Verdict) -> Verdict {
        name_or_wildcard("Name", &self.name)?;
        not_empty("Sources", &self.sources)?;
        let mut seen = Seen::default();
        each("Sources", &self.sources, |source| {
            name_or_wildcard("Name", &source.name)?;
            description(&source.description)?;
            check(source)?;
            seen.once_with("Name", &source.name, &source.peer)
        })
    }
}

impl Intention {
    /// Checks a row of the legacy table, which may be in any namespace.
    pub(crate) fn validate_legacy(&self) -> Result<(), InvalidEntry> {
        let verdict = self.check_legacy();
        verdict.map_err(|fault| fault.of(ConfigKind::ServiceIntentions, &self.destination_name))
    }

    fn check_legacy(&self) -> Verdict {
        side(("SourceNS", &self.source_namespace), ("SourceName", &self.source_name))?;
        side(
            ("DestinationNS", &self.destination_namespace),
            ("DestinationName", &self.destination_name),
        )?;
        ensure(self.source_peer.is_empty(), "SourcePeer", Forbidden(NOT_BY_ID))?;
        legacy_action(self.action, &self.permissions)?;
        description(&self.description)?;
        meta("Meta", &self.meta)
    }
}

fn side((outer, namespace): (&str, &str), (field, name): (&str, &str)) -> Verdict {
    name_or_wildcard(outer, namespace)?;
    name_or_wildcard(field, name)?;
    let rule = "the wildcard \"*\" when its namespace is";
    expect(namespace != WILDCARD || name == WILDCARD, field, rule, name)
}

fn name_or_wildcard(field: &str, name: &str) -> Verdict {
    required(field, name)?;
    let is_whole = name == WILDCARD || !name.contains(WILDCARD);
    expect(is_whole, field, "a name, or the wildcard \"*\" alone", name)
}

fn description(text: &str) -> Verdict {
    at_most("Description", text.len(), MAX_DESCRIPTION, "bytes")
}

fn legacy_action(action: IntentionAction, permissions: &[IntentionPermission]) -> Verdict {
    ensure(permissions.is_empty(), "Permissions", Forbidden(NOT_BY_ID))?;
    allow_or_deny(action)
}

fn allow_or_deny(action: IntentionAction) -> Verdict {
    expect(action != IntentionAction::Unset, "Action", "\"allow\" or \"deny\"", action.as_str())
}

fn permission(permission: &IntentionPermission) -> Verdict {
    allow_or_deny(permission.action)?;
    ensure(permission.http.iter().any(|http| !is_default(http)), "HTTP", Required)?;
    inside("HTTP", &permission.http, |http| {
        path(&http.path_exact, &http.path_prefix, &http.path_regex)?;
        headers(&http.header)?;
        methods(&http.methods)
    })
}
