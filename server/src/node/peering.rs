//! This server's peerings, and whether peers may dial it.

use watchpost::Catalog;
use watchpost::peering::{PeeringOptions, Peerings};

use super::settings::Settings;
use crate::net::address::is_loopback_ip;

pub struct Peers {
    pub peerings: Peerings,
    /// Why no peer may dial this server, if none may.
    pub refusal: Option<&'static str>,
    /// Whether it listens on every interface, and was not told which address to give.
    pub lacks_address: bool,
}

impl Peers {
    pub(super) fn start(catalog: &Catalog, settings: &Settings, options: PeeringOptions) -> Self {
        let advertised = &settings.advertised;
        let listening = settings.grpc.map(|bound| bound.ip().to_canonical());
        let refusal = match listening {
            None => Some("peers cannot dial this server: start it with --grpc"),
            Some(ip) if !is_loopback_ip(ip) && !advertised.has_tls() => Some(
                "peering off loopback needs TLS: start the server with --tls-cert and --tls-key",
            ),
            Some(_) => None,
        };
        let lacks_address =
            listening.is_some_and(|ip| ip.is_unspecified()) && advertised.ip.is_none();
        let options = options
            // `Server::restore` suspends what is foreign, and the log's snapshots are our own.
            .with_own_snapshots()
            .with_import_quota(settings.import_quota)
            .with_tls(advertised.ca_pems.clone(), &advertised.server_name);
        Self { peerings: Peerings::start(catalog, options), refusal, lacks_address }
    }
}
