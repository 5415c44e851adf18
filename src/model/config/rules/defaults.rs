//! The rules of `proxy-defaults` and `service-defaults`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::de::IgnoredAny;

use super::{
    ITSELF, Rules, Seen, Verdict, at_most, duration, each, ensure, exact_name, expect, inside,
    is_host_name, not_empty, required, unset,
};
use crate::model::config::EntryFault::{Excludes, Forbidden, Needs, OverLimit, Required};
use crate::model::config::{
    ConfigKind, ExternalDestination, InvalidEntry, PassiveHealthCheck, ProxyDefaults,
    ServiceDefaults, UpstreamConfig, UpstreamConfiguration,
};
use crate::model::error::MAX_DEPTH;
use crate::model::{
    AccessLogs, ConfigValue, EnvoyExtension, LogSink, is_too_deep, same_name, setting,
};

impl Rules for ProxyDefaults {
    fn name(&self) -> &str {
        &self.name
    }

    fn normalize(&mut self) {
        if self.name.is_empty() {
            Self::NAME.clone_into(&mut self.name);
        }
        if let Some(ConfigValue::String(protocol)) = self.config.get_mut("protocol") {
            protocol.make_ascii_lowercase();
        }
    }

    fn check(&self) -> Verdict {
        expect(same_name(&self.name, Self::NAME), "Name", "\"global\"", &self.name)?;
        shallow("Config", &self.config)?;
        protocol_is_text(self.config.get("protocol"))?;
        access_logs(&self.access_logs).map_err(|fault| fault.within("AccessLogs"))?;
        extensions(&self.envoy_extensions)
    }
}

impl ProxyDefaults {
    /// Apart from the other rules, since entries that break this one were once stored.
    pub(crate) fn check_protocol_in_any_case(&self) -> Result<(), InvalidEntry> {
        protocol_is_text(setting(&self.config, "protocol"))
            .map_err(|fault| fault.of(ConfigKind::ProxyDefaults, &self.name))
    }
}

fn protocol_is_text(protocol: Option<&ConfigValue>) -> Verdict {
    let is_text = matches!(protocol, None | Some(ConfigValue::Null | ConfigValue::String(_)));
    ensure(is_text, "Config.protocol", Needs("text, such as \"http\""))
}

impl Rules for ServiceDefaults {
    fn name(&self) -> &str {
        &self.name
    }

    fn normalize(&mut self) {
        self.protocol.make_ascii_lowercase();
        if let Some(upstreams) = &mut self.upstream_config {
            for upstream in upstreams.overrides.iter_mut().chain(&mut upstreams.defaults) {
                upstream.protocol.make_ascii_lowercase();
            }
        }
    }

    fn check(&self) -> Verdict {
        exact_name("Name", &self.name)?;
        inside("UpstreamConfig", &self.upstream_config, upstreams)?;
        inside("Destination", &self.destination, |block| {
            ensure(self.upstream_config.is_none(), ITSELF, Excludes("UpstreamConfig"))?;
            destination(block)
        })?;
        extensions(&self.envoy_extensions)
    }
}

fn upstreams(upstreams: &UpstreamConfiguration) -> Verdict {
    let health = |upstream: &UpstreamConfig| passive_health_check(&upstream.passive_health_check);
    each("Overrides", &upstreams.overrides, |upstream| {
        exact_name("Name", &upstream.name)?;
        health(upstream)
    })?;
    inside("Defaults", &upstreams.defaults, |upstream| {
        let names = [("Name", !upstream.name.is_empty()), ("Peer", !upstream.peer.is_empty())];
        unset(names, Forbidden("the defaults are for every upstream"))?;
        health(upstream)
    })
}

pub(super) fn passive_health_check(check: &Option<PassiveHealthCheck>) -> Verdict {
    let percentage = |field, value: Option<u32>| {
        at_most(field, value.unwrap_or_default() as usize, 100, "percent")
    };
    inside("PassiveHealthCheck", check, |check| {
        duration("Interval", check.interval)?;
        duration("BaseEjectionTime", check.base_ejection_time)?;
        percentage("EnforcingConsecutive5xx", check.enforcing_consecutive_5xx)?;
        percentage("MaxEjectionPercent", check.max_ejection_percent)
    })
}

fn destination(destination: &ExternalDestination) -> Verdict {
    not_empty("Addresses", &destination.addresses)?;
    let mut seen = Seen::default();
    each("Addresses", &destination.addresses, |address| {
        let is_valid = address.parse::<IpAddr>().is_ok() || is_host_name(address);
        expect(is_valid, ITSELF, "an IP address or a host name with no wildcard", address)?;
        seen.once(ITSELF, address)
    })?;
    ensure(destination.port != 0, "Port", Required)
}

fn access_logs(logs: &AccessLogs) -> Verdict {
    match logs.sink {
        LogSink::File => required("Path", &logs.path)?,
        _ => ensure(logs.path.is_empty(), "Path", Needs("the Type \"file\""))?,
    }
    if logs.json_format.is_empty() {
        return Ok(());
    }
    ensure(logs.text_format.is_empty(), "JSONFormat", Excludes("TextFormat"))?;
    let is_json = serde_json::from_str::<IgnoredAny>(&logs.json_format).is_ok();
    expect(is_json, "JSONFormat", "valid JSON", &logs.json_format)
}

fn extensions(extensions: &[EnvoyExtension]) -> Verdict {
    each("EnvoyExtensions", extensions, |extension| {
        required("Name", &extension.name)?;
        shallow("Arguments", &extension.arguments)
    })
}

/// The map itself is the first level.
fn shallow(field: &str, config: &BTreeMap<String, ConfigValue>) -> Verdict {
    ensure(!is_too_deep(config), field, OverLimit { limit: MAX_DEPTH, unit: "levels of nesting" })
}
