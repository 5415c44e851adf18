//! The file that starts an Envoy, and tells it where the rest comes from.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde_json::{Value, json};
use watchpost::Secret;

const SERVERS: &str = "local_agent";
const EXTENSIONS: &str = "type.googleapis.com/envoy.extensions";

/// What an Envoy needs to reach an [`Ads`](crate::Ads).
#[derive(Clone, Debug)]
pub struct Bootstrap {
    node: String,
    proxy_id: String,
    service: String,
    servers: Vec<(String, u16)>,
    admin: Option<SocketAddr>,
    token: Option<Secret>,
    trusted_pem: Option<String>,
}

impl Bootstrap {
    /// For the proxy with this ID on a node, and a server at an IP address or a host name.
    pub fn new(node: &str, proxy_id: &str, host: &str, port: u16) -> Self {
        Self {
            node: node.to_owned(),
            proxy_id: proxy_id.to_owned(),
            service: proxy_id.to_owned(),
            servers: vec![(host.to_owned(), port)],
            admin: None,
            token: None,
            trusted_pem: None,
        }
    }

    /// Adds a server, which is tried when a stream to another ends.
    #[must_use]
    pub fn with_server(mut self, host: &str, port: u16) -> Self {
        self.servers.push((host.to_owned(), port));
        self
    }

    /// Sets the name in Envoy's own statistics, which is the proxy's ID by default.
    #[must_use]
    pub fn with_service(self, service: &str) -> Self {
        Self { service: service.to_owned(), ..self }
    }

    /// Opens Envoy's admin interface, which asks nobody for a token. There is none by default.
    #[must_use]
    pub fn with_admin(self, admin: SocketAddr) -> Self {
        Self { admin: Some(admin), ..self }
    }

    /// Sets the secret of a token that may write the proxy's service.
    #[must_use]
    pub fn with_token(self, token: Secret) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Uses TLS. A server's certificate must be signed by one of these, and name one of the servers.
    #[must_use]
    pub fn with_tls(self, trusted_pem: &str) -> Self {
        Self { trusted_pem: Some(trusted_pem.to_owned()), ..self }
    }

    /// The file, for `envoy -c`. It holds the token.
    pub fn to_json(&self) -> String {
        let from_ads =
            json!({"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"});
        let token =
            self.token.iter().map(|it| json!({"key": "x-consul-token", "value": it.reveal()}));
        let mut file = json!({
            "node": {
                "id": self.proxy_id,
                "cluster": self.service,
                "metadata": {"node_name": self.node},
            },
            "static_resources": {"clusters": [self.cluster()]},
            "dynamic_resources": {
                "cds_config": from_ads,
                "lds_config": from_ads,
                "ads_config": {
                    "api_type": "DELTA_GRPC",
                    "transport_api_version": "V3",
                    "set_node_on_first_message_only": true,
                    "grpc_services": [{
                        "envoy_grpc": {"cluster_name": SERVERS, "authority": self.authority()},
                        "initial_metadata": Vec::from_iter(token),
                    }],
                },
            },
            // The default of 100 rejects the intentions of a service with a long name.
            "layered_runtime": {"layers": [{
                "name": "base",
                "static_layer": {"re2.max_program_size.error_level": 1_048_576},
            }]},
        });
        if let Some(admin) = self.admin {
            file["admin"] = json!({"address": address(&admin.ip().to_string(), admin.port())});
        }
        format!("{file:#}\n")
    }

    /// A server without tokens refuses a host name, which is how a web page would reach it.
    fn authority(&self) -> String {
        let (host, port) = &self.servers[0];
        SocketAddr::new(host.parse().unwrap_or(Ipv4Addr::LOCALHOST.into()), *port).to_string()
    }

    fn cluster(&self) -> Value {
        let is_address = |host: &str| host.parse::<IpAddr>().is_ok();
        let endpoints = self
            .servers
            .iter()
            .map(|(host, port)| json!({"endpoint": {"address": address(host, *port)}}));
        let mut cluster = json!({
            "name": SERVERS,
            "type": if self.servers.iter().all(|it| is_address(&it.0)) { "STATIC" } else { "STRICT_DNS" },
            "dns_lookup_family": "V4_PREFERRED",
            "connect_timeout": "5s",
            "load_assignment": {
                "cluster_name": SERVERS,
                "endpoints": [{"lb_endpoints": Vec::from_iter(endpoints)}],
            },
            "typed_extension_protocol_options": {
                "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
                    "@type": format!("{EXTENSIONS}.upstreams.http.v3.HttpProtocolOptions"),
                    "explicit_http_config": {"http2_protocol_options": {}},
                },
            },
            // The kernel answers these, so a dead server is noticed and a live one is not woken.
            "upstream_connection_options": {
                "tcp_keepalive": {"keepalive_time": 30, "keepalive_interval": 10, "keepalive_probes": 3},
            },
        });
        if let Some(pem) = &self.trusted_pem {
            let names = self.servers.iter().map(|(host, _)| {
                let san_type = if is_address(host) { "IP_ADDRESS" } else { "DNS" };
                json!({"san_type": san_type, "matcher": {"exact": host}})
            });
            cluster["transport_socket"] = json!({
                "name": "tls",
                "typed_config": {
                    "@type": format!("{EXTENSIONS}.transport_sockets.tls.v3.UpstreamTlsContext"),
                    "common_tls_context": {
                        "alpn_protocols": ["h2"],
                        "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
                        "validation_context": {
                            "trusted_ca": {"inline_string": pem},
                            "match_typed_subject_alt_names": Vec::from_iter(names),
                        },
                    },
                },
            });
        }
        cluster
    }
}

fn address(host: &str, port: u16) -> Value {
    json!({"socket_address": {"address": host, "port_value": port}})
}
