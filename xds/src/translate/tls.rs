//! TLS. Certificates go by SDS, so that renewing one drains nothing.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3 as tls;
use envoy_types::pb::google::protobuf::{Any, BoolValue};
use tls::common_tls_context::{CombinedCertificateValidationContext, ValidationContextType};
use tls::tls_parameters::TlsProtocol;
use watchpost::config::{SecretSource, TlsParameters, TlsVersion};
use watchpost::unstable::envoy_cipher_suite;

use super::envoy::{self, core};
use super::matchers;
use super::part::{Context, Part};
use super::trust::Domain;
use crate::resource::{Kind, Resource, Uses};

pub(super) const LEAF: &str = "leaf";
pub(super) const ROOTS: &str = "roots";

/// Whom a cluster must find at the other end.
pub(super) struct Callee {
    pub(super) server_name: String,
    pub(super) identities: Vec<String>,
    /// The name of a secret.
    pub(super) roots: String,
}

pub(super) fn own_secrets(context: Context<'_>, out: &mut Part) {
    out.add(roots(ROOTS, &context.trust.own));
    if let Some(leaf) = &context.snapshot.leaf {
        let certificate = tls::TlsCertificate {
            certificate_chain: inline(&leaf.cert_pem),
            private_key: inline(leaf.private_key_pem.reveal()),
            ..Default::default()
        };
        out.add(secret(LEAF, tls::secret::Type::TlsCertificate(certificate)));
    }
}

pub(super) fn roots(name: &str, domain: &Domain) -> Resource {
    let trusted_ca = inline(&domain.roots);
    let check = tls::CertificateValidationContext { trusted_ca, ..Default::default() };
    secret(name, tls::secret::Type::ValidationContext(check))
}

/// Each authority is believed about its own trust domain alone.
pub(super) fn callers_roots<'a>(name: &str, domains: impl Iterator<Item = &'a Domain>) -> Resource {
    let mut by_name = BTreeMap::<&str, String>::new();
    domains.for_each(|it| by_name.entry(&it.name).or_default().push_str(&it.roots));
    let trust_domains =
        by_name.into_iter().map(|(name, roots)| tls::spiffe_cert_validator_config::TrustDomain {
            name: name.to_owned(),
            trust_bundle: inline(&roots),
            ..Default::default()
        });
    let trust_domains = trust_domains.collect();
    let config = tls::SpiffeCertValidatorConfig { trust_domains, ..Default::default() };
    let custom_validator_config = Some(core::TypedExtensionConfig {
        name: "envoy.tls.cert_validator.spiffe".to_owned(),
        typed_config: Some(envoy::extension(
            "transport_sockets.tls.v3.SPIFFECertValidatorConfig",
            &config,
        )),
    });
    let check = tls::CertificateValidationContext { custom_validator_config, ..Default::default() };
    secret(name, tls::secret::Type::ValidationContext(check))
}

pub(super) fn calling(
    context: Context<'_>,
    callee: &Callee,
    out: &mut Part,
) -> core::TransportSocket {
    let identities = callee.identities.iter().map(|identity| tls::SubjectAltNameMatcher {
        san_type: tls::subject_alt_name_matcher::SanType::Uri.into(),
        matcher: Some(matchers::in_any_case(identity)),
        ..Default::default()
    });
    let check = CombinedCertificateValidationContext {
        default_validation_context: Some(tls::CertificateValidationContext {
            match_typed_subject_alt_names: identities.collect(),
            ..Default::default()
        }),
        validation_context_sds_secret_config: Some(from_ads(&callee.roots)),
        ..Default::default()
    };
    let mesh = context.snapshot.mesh.as_ref().and_then(|it| it.tls.as_ref()?.outgoing.as_ref());
    let common = tls::CommonTlsContext {
        validation_context_type: Some(ValidationContextType::CombinedValidationContext(check)),
        ..common(from_ads(LEAF), mesh, "", out)
    };
    let sni = callee.server_name.clone();
    let client =
        tls::UpstreamTlsContext { common_tls_context: Some(common), sni, ..Default::default() };
    socket(envoy::extension("transport_sockets.tls.v3.UpstreamTlsContext", &client))
}

/// Requires a certificate that the secret `roots` vouches for.
pub(super) fn mutual(
    context: Context<'_>,
    roots: &str,
    protocol: &str,
    uses: &mut Uses,
    out: &mut Part,
) -> core::TransportSocket {
    uses.extend([LEAF, roots].map(|name| (Kind::Secret, name.into())));
    let mesh = context.snapshot.mesh.as_ref().and_then(|it| it.tls.as_ref()?.incoming.as_ref());
    let check = ValidationContextType::ValidationContextSdsSecretConfig(from_ads(roots));
    let common = common(from_ads(LEAF), mesh, protocol, out);
    serving(tls::CommonTlsContext { validation_context_type: Some(check), ..common }, true)
}

/// For callers from outside the mesh. Without a `source`, it presents the leaf.
pub(super) fn public(
    source: Option<&SecretSource>,
    parameters: &TlsParameters,
    protocol: &str,
    uses: &mut Uses,
    out: &mut Part,
) -> core::TransportSocket {
    uses.extend(source.is_none().then(|| (Kind::Secret, LEAF.into())));
    let certificate = source.map_or_else(|| from_ads(LEAF), from_cluster);
    serving(common(certificate, Some(parameters), protocol, out), false)
}

fn serving(common: tls::CommonTlsContext, is_mutual: bool) -> core::TransportSocket {
    // A resumed session is not verified, so it would outlast its root or its certificate.
    let no_tickets =
        tls::downstream_tls_context::SessionTicketKeysType::DisableStatelessSessionResumption(true);
    let server = tls::DownstreamTlsContext {
        common_tls_context: Some(common),
        require_client_certificate: Some(BoolValue { value: is_mutual }),
        session_ticket_keys_type: is_mutual.then_some(no_tickets),
        disable_stateful_session_resumption: is_mutual,
        ..Default::default()
    };
    socket(envoy::extension("transport_sockets.tls.v3.DownstreamTlsContext", &server))
}

fn common(
    certificate: tls::SdsSecretConfig,
    parameters: Option<&TlsParameters>,
    protocol: &str,
    out: &mut Part,
) -> tls::CommonTlsContext {
    let offered = [("h2", envoy::is_http2(protocol)), ("http/1.1", envoy::is_http(protocol))];
    tls::CommonTlsContext {
        tls_params: Some(versions_and_suites(parameters.unwrap_or(&TlsParameters::new()), out)),
        tls_certificate_sds_secret_configs: vec![certificate],
        alpn_protocols: offered.iter().filter(|it| it.1).map(|it| it.0.to_owned()).collect(),
        ..Default::default()
    }
}

fn versions_and_suites(given: &TlsParameters, out: &mut Part) -> tls::TlsParameters {
    let version = |version, unset| match version {
        TlsVersion::V1_0 => TlsProtocol::TlSv10,
        TlsVersion::V1_1 => TlsProtocol::TlSv11,
        TlsVersion::V1_2 => TlsProtocol::TlSv12,
        TlsVersion::V1_3 => TlsProtocol::TlSv13,
        _ => unset,
    };
    let mut cipher_suites = Vec::new();
    for name in &given.cipher_suites {
        match envoy_cipher_suite(name) {
            Some(suite) => cipher_suites.push(suite.to_owned()),
            None => out.invalid(format!("Envoy has no cipher suite {name:?}")),
        }
    }
    tls::TlsParameters {
        tls_minimum_protocol_version: version(given.tls_min_version, TlsProtocol::TlsAuto).into(),
        // Left to itself, a client stops at 1.2 and cannot reach a server that starts at 1.3.
        tls_maximum_protocol_version: version(given.tls_max_version, TlsProtocol::TlSv13).into(),
        cipher_suites,
        ..Default::default()
    }
}

fn from_ads(name: &str) -> tls::SdsSecretConfig {
    tls::SdsSecretConfig { name: name.to_owned(), sds_config: Some(envoy::from_ads()) }
}

fn from_cluster(source: &SecretSource) -> tls::SdsSecretConfig {
    use core::grpc_service::{EnvoyGrpc, TargetSpecifier};
    let cluster = EnvoyGrpc { cluster_name: source.cluster_name.clone(), ..Default::default() };
    let target_specifier = Some(TargetSpecifier::EnvoyGrpc(cluster));
    let api = core::ApiConfigSource {
        api_type: core::api_config_source::ApiType::Grpc.into(),
        transport_api_version: core::ApiVersion::V3.into(),
        grpc_services: vec![core::GrpcService { target_specifier, ..Default::default() }],
        ..Default::default()
    };
    let config = core::ConfigSource {
        config_source_specifier: Some(core::config_source::ConfigSourceSpecifier::ApiConfigSource(
            api,
        )),
        resource_api_version: core::ApiVersion::V3.into(),
        ..Default::default()
    };
    tls::SdsSecretConfig { name: source.cert_resource.clone(), sds_config: Some(config) }
}

fn secret(name: &str, content: tls::secret::Type) -> Resource {
    let secret = tls::Secret { name: name.to_owned(), r#type: Some(content) };
    Resource::new(Kind::Secret, name, &secret, Uses::new())
}

fn inline(text: &str) -> Option<core::DataSource> {
    let specifier = Some(core::data_source::Specifier::InlineString(text.to_owned()));
    Some(core::DataSource { specifier, ..Default::default() })
}

fn socket(config: Any) -> core::TransportSocket {
    let config_type = Some(core::transport_socket::ConfigType::TypedConfig(config));
    core::TransportSocket { name: "tls".to_owned(), config_type }
}
