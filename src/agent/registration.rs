//! Checks definitions against Consul's rules, and fills in its defaults.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::error::AgentError;
use super::outcome::split_url;
use crate::catalog::SERVER_ID;
use crate::model::{
    AgentCheck, Check, CheckDefinition, CheckStatus, NO_SCRIPTS, Service, ServiceAddress,
    ServiceDefinition, ServiceKind, clear_default, clip, folded, is_host_and_port, json_size,
    same_name,
};

pub(super) const SIDECAR_PORTS: RangeInclusive<u16> = 21000..=21255;
const SIDECAR_SUFFIX: &str = "-sidecar-proxy";
const LOOPBACK: &str = "127.0.0.1";
const MOST_CHECK_BYTES: usize = 64 << 10;

pub(super) fn sidecar_id(parent: &str) -> String {
    [parent, SIDECAR_SUFFIX].concat()
}

/// Gives the instance, and each of its checks, all that they will be stored with.
pub(super) fn complete(definition: &mut ServiceDefinition) -> Result<(), AgentError> {
    let ServiceDefinition { service, checks, .. } = definition;
    service.normalize();
    if service.name.is_empty() {
        return Err(AgentError::InvalidService("Missing service name: Name is empty".to_owned()));
    }
    let rules = [
        (same_name(&service.id, SERVER_ID), "the ID \"consul\" is reserved for servers"),
        (!service.partition.is_empty(), "an agent's node is in the default partition"),
        (
            service.connect.sidecar_service.is_some(),
            "give the sidecar to the definition, not to the service",
        ),
    ];
    if let Some((_, rule)) = rules.into_iter().find(|(is_broken, _)| *is_broken) {
        return Err(AgentError::InvalidService(rule.to_owned()));
    }
    if let Ok(ip) = service.address.parse::<IpAddr>() {
        for tag in if ip.is_ipv4() { ["lan_ipv4", "wan_ipv4"] } else { ["lan_ipv6", "wan_ipv6"] } {
            let own = || ServiceAddress::new(&service.address, service.port);
            service.tagged_addresses.entry(tag.to_owned()).or_insert_with(own);
        }
    }
    let (is_sole, mut ids) = (checks.len() == 1, BTreeSet::new());
    for (number, check) in (1..).zip(checks) {
        if check.id.is_empty() {
            let number = if is_sole { String::new() } else { format!(":{number}") };
            check.id = format!("service:{}{number}", service.id);
        }
        if check.name.is_empty() {
            check.name = format!("Service '{}' check", service.name);
        }
        (check.service_id, check.namespace) = (service.id.clone(), service.namespace.clone());
        complete_check(check)?;
        if !ids.insert(folded(&check.id)) {
            return Err(AgentError::InvalidCheck(format!("two have the ID {:?}", clip(&check.id))));
        }
    }
    Ok(())
}

/// Makes a proxy of `sidecar`. `free_port` is asked if it gives none.
pub(super) fn complete_sidecar(
    sidecar: &mut ServiceDefinition,
    parent: &Service,
    free_port: impl FnOnce() -> Result<u16, AgentError>,
) -> Result<(), AgentError> {
    let (service, id) = (&mut sidecar.service, sidecar_id(&parent.id));
    let rules = [
        (parent.kind != ServiceKind::Typical, "only an ordinary service can have a SidecarService"),
        (sidecar.sidecar.is_some(), "a SidecarService cannot have a nested SidecarService"),
        (!service.id.is_empty() && service.id != id, "a SidecarService cannot specify an ID"),
    ];
    if let Some((_, rule)) = rules.into_iter().find(|(is_broken, _)| *is_broken) {
        return Err(AgentError::InvalidService(rule.to_owned()));
    }
    (service.id, service.namespace) = (id, parent.namespace.clone());
    if service.kind == ServiceKind::Typical {
        service.kind = ServiceKind::ConnectProxy;
    }
    inherit(&mut service.name, &sidecar_id(&parent.name));
    inherit(&mut service.address, &parent.address);
    inherit(&mut service.tags, &parent.tags);
    inherit(&mut service.meta, &parent.meta);
    inherit(&mut service.locality, &parent.locality);
    let proxy = service.proxy.get_or_insert_default();
    inherit(&mut proxy.destination_service_name, &parent.name);
    inherit(&mut proxy.destination_service_id, &parent.id);
    if proxy.local_service_address.is_empty() && proxy.local_service_port == 0 {
        inherit(&mut proxy.local_service_socket_path, &parent.socket_path);
    }
    if proxy.local_service_socket_path.is_empty() {
        inherit(&mut proxy.local_service_address, &LOOPBACK.to_owned());
        inherit(&mut proxy.local_service_port, &parent.port);
    }
    if service.port == 0 {
        service.port = free_port()?;
    }
    if sidecar.checks.is_empty() {
        let listening = CheckDefinition::new()
            .with_tcp(host_and_port(proxy_address(service), service.port))
            .with_interval(Duration::from_secs(10));
        sidecar.checks = vec![
            AgentCheck::new(listening).with_name("Connect Sidecar Listening"),
            AgentCheck::alias("", &parent.id)
                .with_name(format!("Connect Sidecar Aliasing {}", parent.id)),
        ];
    }
    complete(sidecar)
}

fn inherit<T: Clone + Default + PartialEq>(own: &mut T, parents: &T) {
    if *own == T::default() {
        own.clone_from(parents);
    }
}

/// Where the agent reaches a proxy on its own host.
pub(super) fn proxy_address(proxy: &Service) -> &str {
    if proxy.address.is_empty() { LOOPBACK } else { &proxy.address }
}

pub(super) fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(super) fn complete_check(check: &mut AgentCheck) -> Result<(), AgentError> {
    clear_default(&mut check.namespace);
    clear_default(&mut check.partition);
    inherit(&mut check.id, &check.name);
    broken_rule(check).map_or(Ok(()), |rule| Err(AgentError::InvalidCheck(rule.to_owned())))
}

/// No rule quotes the definition, which may hold a secret.
fn broken_rule(check: &AgentCheck) -> Option<&'static str> {
    let how = &check.definition;
    let has = |text: &String| !text.is_empty();
    let probes = [&how.http, &how.tcp, &how.grpc].into_iter().filter(|it| has(it)).count();
    let (is_alias, has_ttl) = (has(&how.alias_node) || has(&how.alias_service), !how.ttl.is_zero());
    let (has_interval, (scheme, _, host, _)) = (!how.interval.is_zero(), split_url(&how.http));
    let is_url = ["http", "https"].iter().any(|it| it.eq_ignore_ascii_case(scheme))
        && !host.is_empty()
        && (host.ends_with([']', ':']) || !host.contains(':') || is_address(host))
        && !how.http.contains(char::is_control);
    let is_token = |name: &str| {
        name.bytes().all(|it| it.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&it))
    };
    let is_header = |(name, values): (&String, &Vec<String>)| {
        let is_line = |value: &String| !value.contains(|it: char| it.is_control() && it != '\t');
        has(name) && is_token(name) && values.iter().all(is_line)
    };
    let grpc_address = how.grpc.split('/').next().unwrap_or_default();
    let rules = [
        (
            has(&how.docker_container_id),
            "Docker checks are refused: Watchpost never runs a caller's command",
        ),
        (!how.script_args.is_empty(), NO_SCRIPTS),
        (has(&how.udp), "UDP checks are unsupported"),
        (has(&how.h2ping), "H2PING checks are unsupported"),
        (has(&how.os_service), "OSService checks are unsupported"),
        (check.name.is_empty(), "Missing check name"),
        (
            same_name(&check.id, Check::LIVENESS),
            "the ID \"serfHealth\" is reserved for the agent itself",
        ),
        (has(&check.partition), "an agent's node is in the default partition"),
        (check.status > CheckStatus::Critical, "Status must be passing, warning or critical"),
        (probes > 1, "only one of HTTP, TCP and GRPC may be set"),
        (is_alias && has_ttl, "TTL must not be set for Alias checks"),
        (is_alias && probes > 0, "HTTP, TCP and GRPC must not be set for Alias checks"),
        (has_ttl && (has_interval && probes > 0), "Interval and TTL cannot both be specified"),
        (probes > 0 && !has_interval, "Interval must be > 0 for HTTP, TCP and GRPC checks"),
        (
            probes == 0 && !is_alias && !has_ttl,
            "TTL must be > 0 for TTL checks, and any other needs HTTP, TCP, GRPC or AliasService",
        ),
        (has(&how.http) && !is_url, "HTTP must be a URL such as http://localhost:8080/health"),
        (has(&how.tcp) && !is_address(&how.tcp), "TCP must be HOST:PORT"),
        (
            has(&how.grpc) && !is_address(grpc_address),
            "GRPC must be HOST:PORT or HOST:PORT/SERVICE",
        ),
        (!is_token(&how.method), "Method is not an HTTP method"),
        (!how.header.iter().all(is_header), "Header has a name or a value that HTTP cannot carry"),
        (
            check.failures_before_warning > check.failures_before_critical,
            "FailuresBeforeWarning cannot be higher than FailuresBeforeCritical",
        ),
        (json_size(check) > MOST_CHECK_BYTES, "its definition is larger than the limit of 64 KiB"),
    ];
    rules.into_iter().find(|(is_broken, _)| *is_broken).map(|(_, rule)| rule)
}

/// As in Go, an address with no host is one on this machine.
fn is_address(address: &str) -> bool {
    match address.strip_prefix(':') {
        Some(port) => port.parse::<u16>().is_ok(),
        None => is_host_and_port(address),
    }
}
