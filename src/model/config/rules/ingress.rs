//! The rules of `ingress-gateway`.

use super::defaults::passive_health_check;
use super::mesh::tls_versions;
use super::{
    ITSELF, Rules, Seen, Verdict, each, ensure, expect, inside, is_host_name, not_empty, required,
    unset,
};
use crate::model::WILDCARD;
use crate::model::config::EntryFault::{Excludes, Needs, OverLimit, Required};
use crate::model::config::{
    GatewayTls, HeaderModifiers, IngressGateway, IngressListener, IngressService, SecretSource,
    is_http_like,
};
use crate::model::json::is_default;

const TCP: &str = "tcp";

impl Rules for IngressGateway {
    fn name(&self) -> &str {
        &self.name
    }

    fn normalize(&mut self) {
        for listener in &mut self.listeners {
            listener.protocol.make_ascii_lowercase();
            if listener.protocol.is_empty() {
                TCP.clone_into(&mut listener.protocol);
            }
        }
    }

    fn check(&self) -> Verdict {
        required("Name", &self.name)?;
        versions(&self.tls).map_err(|fault| fault.within("TLS"))?;
        let sds = Sds::of(self.tls.sds.as_ref());
        ensure(sds.has_cluster || !sds.has_certificate, "TLS.SDS.ClusterName", Required)?;
        inside("Defaults", &self.defaults, |it| passive_health_check(&it.passive_health_check))?;
        let mut ports = Seen::default();
        each("Listeners", &self.listeners, |listener| {
            ensure(listener.port != 0, "Port", Required)?;
            ports.once("Port", &listener.port.to_string())?;
            self.check_listener(listener)
        })
    }
}

impl IngressGateway {
    fn check_listener(&self, listener: &IngressListener) -> Verdict {
        let (protocol, services) = (&listener.protocol, &listener.services);
        let is_tcp = protocol == TCP;
        expect(is_tcp || is_http_like(protocol), "Protocol", "tcp, http, http2 or grpc", protocol)?;
        inside("TLS", &listener.tls, versions)?;
        let has_cluster = self.check_listener_sds(listener)?;
        not_empty("Services", services)?;
        let one = OverLimit { limit: 1, unit: "service on a tcp listener" };
        ensure(!is_tcp || services.len() == 1, "Services", one)?;
        let (mut names, mut hosts) = (Seen::default(), Seen::default());
        each("Services", services, |service| {
            required("Name", &service.name)?;
            names.once("Name", &service.name)?;
            if is_tcp {
                plain_tcp(service)?;
            }
            let may_have_hosts = service.name != WILDCARD || service.hosts.is_empty();
            ensure(may_have_hosts, "Hosts", Excludes("the wildcard service \"*\""))?;
            each("Hosts", &service.hosts, |host| {
                self.check_host(host)?;
                hosts.once(ITSELF, host)
            })?;
            service_sds(service, has_cluster)?;
            passive_health_check(&service.passive_health_check)
        })
    }

    /// Between them, the gateway and the listener name both a cluster and a certificate, or
    /// neither. Returns whether they do.
    fn check_listener_sds(&self, listener: &IngressListener) -> Result<bool, super::Fault> {
        let outer = Sds::of(self.tls.sds.as_ref());
        let own = Sds::of(listener.tls.as_ref().and_then(|tls| tls.sds.as_ref()));
        let has_cluster = outer.has_cluster || own.has_cluster;
        // The gateway's certificate is not one of the listener's own cluster.
        let has_certificate = own.has_certificate || (outer.has_certificate && !own.has_cluster);
        ensure(has_certificate || !has_cluster, "TLS.SDS.CertResource", Required)?;
        ensure(has_cluster || !has_certificate, "TLS.SDS.ClusterName", Required)?;
        Ok(has_cluster)
    }

    /// A `Host` header may have a port, so a host here may too.
    fn check_host(&self, host: &str) -> Verdict {
        if host == WILDCARD {
            let rule = "a DNS name when the gateway's TLS is enabled";
            return expect(!self.tls.enabled, ITSELF, rule, host);
        }
        let name = host.strip_prefix("*.").unwrap_or(host);
        let with_port = name.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let name = with_port.map_or(name, |(name, _)| name);
        expect(is_host_name(name), ITSELF, "a DNS name, with a wildcard only as a leading *.", host)
    }
}

fn versions(tls: &GatewayTls) -> Verdict {
    tls_versions(tls.tls_min_version, tls.tls_max_version, &tls.cipher_suites)
}

fn plain_tcp(service: &IngressService) -> Verdict {
    let protocols = Needs("a listener whose protocol is http, http2 or grpc");
    let changes = |headers: &Option<HeaderModifiers>| headers.iter().any(|it| !is_default(it));
    expect(service.name != WILDCARD, "Name", "one service on a tcp listener", &service.name)?;
    let fields = [
        ("Hosts", !service.hosts.is_empty()),
        ("RequestHeaders", changes(&service.request_headers)),
        ("ResponseHeaders", changes(&service.response_headers)),
    ];
    unset(fields, protocols)
}

/// A service's certificate is chosen by the server name that the caller asks for.
fn service_sds(service: &IngressService, inherits_cluster: bool) -> Verdict {
    let own = Sds::of(service.tls.as_ref().and_then(|tls| tls.sds.as_ref()));
    if !own.has_certificate {
        return Ok(());
    }
    ensure(!service.hosts.is_empty(), "TLS.SDS", Needs("one or more Hosts"))?;
    ensure(own.has_cluster || inherits_cluster, "TLS.SDS.ClusterName", Required)
}

/// What one level says about where its certificate comes from.
struct Sds {
    has_cluster: bool,
    has_certificate: bool,
}

impl Sds {
    fn of(source: Option<&SecretSource>) -> Self {
        Self {
            has_cluster: source.is_some_and(|source| !source.cluster_name.is_empty()),
            has_certificate: source.is_some_and(|source| !source.cert_resource.is_empty()),
        }
    }
}
