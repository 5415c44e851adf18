//! What Envoy would reject. New entries must meet these rules; stored ones need not, so that they
//! still open, and their broken pieces are left out when a proxy is configured.

use std::sync::LazyLock;

use regex::Regex;

use super::rules::{ITSELF, Seen, Verdict, at_most, each, each_pair, expect, fail, inside};
use crate::model::clip;
use crate::model::config::{
    ConfigEntry, ConfigKind, EntryFault, GatewayTls, HashField, HeaderMatch, HeaderModifiers,
    IngressGateway, IngressListener, IntentionAction, IntentionPermission, InvalidEntry,
    LoadBalancer, Route, Split, TlsParameters, TlsVersion,
};

const MOST_SNI_BYTES: usize = 255;
const MOST_HEADER_BYTES: usize = 16_384;
const MOST_EDITS: usize = 1000;
const DEFAULT_RING: u64 = 1024;
const LARGEST_RING: u64 = 8_388_608;

/// The usual name of each suite, and Envoy's.
const CIPHER_SUITES: [(&str, &str); 14] = [
    ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "ECDHE-ECDSA-AES256-GCM-SHA384"),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"),
    ("TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA", "ECDHE-ECDSA-AES128-SHA"),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA", "ECDHE-ECDSA-AES256-SHA"),
    ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256"),
    ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", "ECDHE-RSA-AES256-GCM-SHA384"),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-RSA-CHACHA20-POLY1305"),
    ("TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA", "ECDHE-RSA-AES128-SHA"),
    ("TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA", "ECDHE-RSA-AES256-SHA"),
    ("TLS_RSA_WITH_AES_128_GCM_SHA256", "AES128-GCM-SHA256"),
    ("TLS_RSA_WITH_AES_256_GCM_SHA384", "AES256-GCM-SHA384"),
    ("TLS_RSA_WITH_AES_128_CBC_SHA", "AES128-SHA"),
    ("TLS_RSA_WITH_AES_256_CBC_SHA", "AES256-SHA"),
];

/// A header's value: text, `%%`, and the variables that Envoy knows. Not `ENVIRONMENT`: a
/// service's routes run in its callers' proxies, whose secrets it could then ask for.
static HEADER_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let variables = [
        r"(DOWNSTREAM_(DIRECT_)?|UPSTREAM_)(REMOTE|LOCAL)_(ADDRESS(_WITHOUT_PORT)?|PORT)",
        r"DOWNSTREAM_(PEER|LOCAL)_((URI|DNS|IP)_SAN|SUBJECT)",
        r"DOWNSTREAM_PEER_(ISSUER|SERIAL|FINGERPRINT_(1|256)|CERT(_V_(START|END))?)",
        r"(DOWN|UP)STREAM_TLS_(SESSION_ID|CIPHER|VERSION)|UPSTREAM_(HOST|CLUSTER|PROTOCOL)",
        r"HOSTNAME|PROTOCOL|REQUESTED_SERVER_NAME|CONNECTION_ID|STREAM_ID|ROUTE_NAME",
        r"RESPONSE_(FLAGS|CODE(_DETAILS)?)|((REQUEST|RESPONSE)_)?DURATION|BYTES_(SENT|RECEIVED)",
        r"(REQ|RESP)\(:?[A-Za-z0-9_-]+(\?:?[A-Za-z0-9_-]+)?\)(:[0-9]{1,5})?",
        r"START_TIME(\(([^%)\x00\r\n]|%[1-9]?[a-mo-zA-DF-NP-Z])*\))?",
        r"(DYNAMIC_METADATA|UPSTREAM_METADATA)\([A-Za-z0-9_.:-]+\)",
    ];
    let value = format!(r"^([^%\x00\r\n]|%%|%({})%)*$", variables.join("|"));
    Regex::new(&value).expect("the pattern is valid")
});

/// Envoy's name for a cipher suite, if it has the suite.
pub fn envoy_cipher_suite(name: &str) -> Option<&'static str> {
    CIPHER_SUITES.iter().find(|it| it.0 == name || it.1 == name).map(|it| it.1)
}

/// A piece of a stored entry.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum EnvoyPiece<'a> {
    /// A router's route.
    Route(&'a Route),
    /// The edits of requests or of responses.
    Edits(&'a HeaderModifiers),
    /// A resolver's balancer.
    Balancer(&'a LoadBalancer),
    /// An intention's permission.
    Permission(&'a IntentionPermission),
}

/// The rules, given a judge of regular expressions.
#[derive(Clone, Copy)]
pub(crate) struct EnvoyRules(pub(crate) fn(&str) -> bool);

impl EnvoyRules {
    pub(crate) fn entry(self, entry: &ConfigEntry) -> Result<(), InvalidEntry> {
        let verdict = match entry {
            ConfigEntry::ServiceRouter(it) => each("Routes", &it.routes, |it| self.route(it)),
            ConfigEntry::ServiceSplitter(it) => each("Splits", &it.splits, split),
            ConfigEntry::ServiceResolver(it) => inside("LoadBalancer", &it.load_balancer, balancer),
            ConfigEntry::ServiceDefaults(it) => {
                at_most("ExternalSNI", it.external_sni.len(), MOST_SNI_BYTES, "bytes")
                    .and_then(|()| one_line("ExternalSNI", &it.external_sni))
            }
            ConfigEntry::ServiceIntentions(it) => {
                each("Sources", &it.sources, |source| self.each_permission(&source.permissions))
            }
            ConfigEntry::IngressGateway(it) => ingress(it),
            ConfigEntry::Mesh(it) => inside("TLS", &it.tls, |tls| {
                inside("Incoming", &tls.incoming, direction)?;
                inside("Outgoing", &tls.outgoing, direction)
            }),
            _ => Ok(()),
        };
        verdict.map_err(|fault| fault.of(entry.kind(), entry.name()))
    }

    pub(crate) fn permissions(
        self,
        destination: &str,
        permissions: &[IntentionPermission],
    ) -> Result<(), InvalidEntry> {
        self.each_permission(permissions)
            .map_err(|fault| fault.of(ConfigKind::ServiceIntentions, destination))
    }

    pub(crate) fn piece(self, piece: EnvoyPiece<'_>) -> Result<(), String> {
        let verdict = match piece {
            EnvoyPiece::Route(it) => self.route(it),
            EnvoyPiece::Edits(it) => edits(it),
            EnvoyPiece::Balancer(it) => balancer(it),
            EnvoyPiece::Permission(it) => self.permission(it),
        };
        verdict.map_err(|fault| format!("{}: {}", fault.field, fault.cause))
    }

    fn each_permission(self, permissions: &[IntentionPermission]) -> Verdict {
        each("Permissions", permissions, |it| self.permission(it))
    }

    fn permission(self, permission: &IntentionPermission) -> Verdict {
        inside("HTTP", &permission.http, |http| {
            if permission.action == IntentionAction::Deny {
                can_match("PathExact", &http.path_exact)?;
                can_match("PathPrefix", &http.path_prefix)?;
            }
            self.regex("PathRegex", &http.path_regex)?;
            each("Header", &http.header, |it| self.header(it))
        })
    }

    fn route(self, route: &Route) -> Verdict {
        inside("Match", &route.matcher, |matcher| {
            inside("HTTP", &matcher.http, |http| {
                self.regex("PathRegex", &http.path_regex)?;
                each("Header", &http.header, |it| self.header(it))?;
                each("QueryParam", &http.query_param, |it| {
                    at_most("Name", it.name.len(), 1024, "bytes")?;
                    self.regex("Regex", &it.regex)
                })
            })
        })?;
        inside("Destination", &route.destination, |to| {
            one_line("PrefixRewrite", &to.prefix_rewrite)?;
            both_edits(&to.request_headers, &to.response_headers)
        })
    }

    fn header(self, header: &HeaderMatch) -> Verdict {
        one_line("Name", &header.name)?;
        self.regex("Regex", &header.regex)
    }

    fn regex(self, field: &str, regex: &str) -> Verdict {
        let rule = "a regular expression that RE2 compiles";
        expect(regex.is_empty() || self.0(regex), field, rule, regex)
    }
}

/// Envoy has normalised the path, and cut off its query, by the time that it is judged.
fn can_match(field: &str, path: &str) -> Verdict {
    let is_normal = ["?", "#", "\\", "/./", "/../"].iter().all(|it| !path.contains(it));
    expect(is_normal, field, "a path without ?, #, \\ or a segment of dots", path)
}

fn one_line(field: &str, text: &str) -> Verdict {
    expect(!text.contains(['\0', '\r', '\n']), field, "text without NUL or line breaks", text)
}

fn split(split: &Split) -> Verdict {
    both_edits(&split.request_headers, &split.response_headers)
}

fn both_edits(request: &Option<HeaderModifiers>, response: &Option<HeaderModifiers>) -> Verdict {
    inside("RequestHeaders", request, edits)?;
    inside("ResponseHeaders", response, edits)
}

fn edits(edits: &HeaderModifiers) -> Verdict {
    let name = |name: &str| {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let is_editable = (1..=MOST_HEADER_BYTES).contains(&name.len())
            && name.bytes().all(is_token)
            && !name.eq_ignore_ascii_case("host");
        expect(is_editable, ITSELF, "the name of a header other than Host", name)
    };
    let pair = |key: &str, value: &String| {
        name(key)?;
        at_most(ITSELF, value.len(), MOST_HEADER_BYTES, "bytes")?;
        let rule = "one line in which each % is doubled or marks one of Envoy's variables";
        expect(HEADER_VALUE.is_match(value), ITSELF, rule, value)
    };
    at_most("Add", edits.add.len() + edits.set.len(), MOST_EDITS, "headers, with those of Set")?;
    each_pair("Add", &edits.add, pair)?;
    each_pair("Set", &edits.set, pair)?;
    each("Remove", &edits.remove, |it| name(it))
}

fn balancer(balancer: &LoadBalancer) -> Verdict {
    inside("LeastRequestConfig", &balancer.least_request_config, |it| {
        expect(it.choice_count != 1, "ChoiceCount", "2 or more", "1")
    })?;
    inside("RingHashConfig", &balancer.ring_hash_config, |ring| {
        let or = |size, default| if size == 0 { default } else { size };
        let least = or(ring.minimum_ring_size, DEFAULT_RING);
        let most = or(ring.maximum_ring_size, LARGEST_RING);
        let size = |size: u64| usize::try_from(size).unwrap_or(usize::MAX);
        at_most("MinimumRingSize", size(least), size(LARGEST_RING), "entries")?;
        at_most("MaximumRingSize", size(most), size(LARGEST_RING), "entries")?;
        let rule = "no lower than MinimumRingSize, which is 1024 by default";
        expect(least <= most, "MaximumRingSize", rule, &most.to_string())
    })?;
    each("HashPolicies", &balancer.hash_policies, |policy| match policy.field {
        HashField::Header => one_line("FieldValue", &policy.field_value),
        _ => Ok(()),
    })
}

fn direction(tls: &TlsParameters) -> Verdict {
    let is_old = matches!(tls.tls_max_version, TlsVersion::V1_0 | TlsVersion::V1_1);
    if is_old && matches!(tls.tls_min_version, TlsVersion::Unset | TlsVersion::Auto) {
        return fail("TLSMaxVersion", EntryFault::Needs("a TLSMinVersion, or Envoy's is TLSv1_2"));
    }
    suites(&tls.cipher_suites)
}

fn suites(suites: &[String]) -> Verdict {
    each("CipherSuites", suites, |name| {
        let rule = "a suite that Envoy has, such as TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
        expect(envoy_cipher_suite(name).is_some(), ITSELF, rule, name)
    })
}

fn ingress(gateway: &IngressGateway) -> Verdict {
    let tls = |tls: &GatewayTls| suites(&tls.cipher_suites);
    tls(&gateway.tls).map_err(|fault| fault.within("TLS"))?;
    each("Listeners", &gateway.listeners, |listener| {
        inside("TLS", &listener.tls, tls)?;
        listener_services(listener)
    })
}

/// A host also matches with the listener's port, so two services cannot have one form each.
fn listener_services(listener: &IngressListener) -> Verdict {
    let (port, mut taken) = (format!(":{}", listener.port), Seen::default());
    each("Services", &listener.services, |service| {
        let mut own = Seen::default();
        each("Hosts", &service.hosts, |host| {
            let name = host.strip_suffix(&port).unwrap_or(host);
            if own.once(ITSELF, name).is_ok() && taken.once(ITSELF, name).is_err() {
                return fail(ITSELF, EntryFault::Duplicate(clip(host)));
            }
            Ok(())
        })?;
        both_edits(&service.request_headers, &service.response_headers)
    })
}
