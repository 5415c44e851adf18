//! The free-form `Config` maps of proxies and upstreams.

use std::collections::{BTreeMap, HashSet};

use crate::model::error::MAX_DEPTH;
use crate::model::json::ConfigValue;

/// The value of a lower-case key that has a meaning. As in Consul, any case will do, and the exact
/// spelling counts first.
pub(crate) fn setting<'c>(
    config: &'c BTreeMap<String, ConfigValue>,
    key: &str,
) -> Option<&'c ConfigValue> {
    if let Some(exact) = config.get(key) {
        return Some(exact);
    }
    config.iter().find(|(it, _)| it.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

/// Lays `top` over `config`. A key replaces its other spellings, or a reader might take one of those.
pub(crate) fn overlay(
    config: &mut BTreeMap<String, ConfigValue>,
    top: BTreeMap<String, ConfigValue>,
) {
    let replaced: HashSet<_> = top.keys().map(|key| key.to_ascii_lowercase()).collect();
    config.retain(|key, _| !replaced.contains(&key.to_ascii_lowercase()));
    config.extend(top);
}

/// The config's own map is its first level.
pub(crate) fn is_too_deep(config: &BTreeMap<String, ConfigValue>) -> bool {
    config.values().any(|value| value.deeper_than(MAX_DEPTH - 1))
}
