//! `watchpost envoy-bootstrap`: the file that starts a proxy's Envoy.

use std::io::{Write, stdout};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Body;
use axum::http::uri::Authority;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use watchpost::unstable::folded;
use watchpost::{Secret, Service, ServiceKind};
use watchpost_xds::Bootstrap;

use super::target::Target;
use crate::net::address::is_plain_off_loopback;
use crate::net::header;
use crate::net::tls::{read_certificates, to_pem};

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("which").required(true),
    mut_arg("token", |it| it.help("The secret of a token that may write the proxy's service. The output holds it")),
    mut_arg("http", |it| it.help("The server that --sidecar-for asks, as HOST:PORT or a URL")),
    mut_arg("tls_ca", |it| it.help("Use TLS, and trust the certificates in this PEM file")),
)]
pub struct Options {
    /// A server's gRPC address, as HOST:PORT. Give each member's, so that Envoy can move
    #[arg(long, value_name = "ADDR", required = true, value_delimiter = ',', value_parser = host_and_port)]
    grpc: Vec<(String, u16)>,
    /// The node that the proxy is registered on
    #[arg(long, value_name = "NODE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node: String,
    /// The service ID of the sidecar or the gateway
    #[arg(long, value_name = "ID", group = "which", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    proxy: Option<String>,
    /// The ID of an instance, whose sidecar is looked up
    #[arg(long, value_name = "ID", group = "which")]
    sidecar_for: Option<String>,
    /// Open Envoy's admin interface at this loopback address, as IP:PORT
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    #[command(flatten)]
    target: Target,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { grpc, node, target, .. } = options;
    ensure!(
        options.admin.is_none_or(|it| it.ip().is_loopback()),
        "--admin must be a loopback address: whoever reaches it can stop Envoy, and read its token"
    );
    for (host, port) in grpc.iter().filter(|_| target.tls_ca.is_none() && !target.allow_plaintext) {
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        ensure!(
            !is_plain_off_loopback(&format!("http://{host}:{port}")),
            "{host} is not a loopback address, and the stream carries private keys: give --tls-ca, \
             or --allow-plaintext if something else encrypts it"
        );
    }
    let (proxy, service) = match &options.proxy {
        Some(proxy) => (proxy.clone(), proxy.clone()),
        None => sidecar(options)?,
    };
    let ((host, port), others) = grpc.split_first().context("--grpc is required")?;
    let mut bootstrap = Bootstrap::new(node, &proxy, host, *port).with_service(&service);
    for (host, port) in others {
        bootstrap = bootstrap.with_server(host, *port);
    }
    if let Some(admin) = options.admin {
        bootstrap = bootstrap.with_admin(admin);
    }
    if let Some(secret) =
        header::of_secret(target.token.as_deref()).context("the token is not printable")?
    {
        bootstrap =
            bootstrap.with_token(Secret::new(secret.to_str().context("the token is not ASCII")?));
    }
    if let Some(file) = &target.tls_ca {
        bootstrap =
            bootstrap.with_tls(&String::from_iter(read_certificates(file)?.iter().map(to_pem)));
    }
    Ok(stdout().write_all(bootstrap.to_json().as_bytes())?)
}

/// Its ID, and the name of its service.
fn sidecar(options: &Options) -> Result<(String, String)> {
    #[derive(Deserialize)]
    struct Listing {
        #[serde(rename = "Services", default)]
        services: Option<Vec<Arc<Service>>>,
    }

    let (node, instance) = (&options.node, options.sidecar_for.as_deref().unwrap_or_default());
    let path = format!("catalog/node-services/{}", utf8_percent_encode(node, NON_ALPHANUMERIC));
    let listing: Option<Listing> =
        serde_json::from_reader(options.target.send("GET", &path, Body::empty())?)
            .context("the answer is not a node's services")?;
    let Some(services) = listing.and_then(|it| it.services) else {
        bail!("there is no node {node:?} that the token may read");
    };
    let sidecars =
        services.iter().filter(|it| it.kind == ServiceKind::ConnectProxy).filter_map(|it| {
            let proxy = it
                .proxy
                .as_ref()
                .filter(|it| folded(&it.destination_service_id) == folded(instance))?;
            Some((it.id.clone(), proxy.destination_service_name.clone()))
        });
    match &Vec::from_iter(sidecars)[..] {
        [only] => Ok(only.clone()),
        [] => bail!(
            "node {node:?} has no sidecar whose DestinationServiceID is {instance:?}, or none that the token may read"
        ),
        several => {
            let ids = Vec::from_iter(several.iter().map(|it| &it.0));
            bail!("{instance:?} has the sidecars {ids:?}: choose one with --proxy")
        }
    }
}

fn host_and_port(text: &str) -> Result<(String, u16), &'static str> {
    let authority =
        text.parse::<Authority>().ok().filter(|it| !it.host().is_empty() && !text.contains('@'));
    let parts = authority
        .and_then(|it| Some((it.host().trim_matches(['[', ']']).to_owned(), it.port_u16()?)));
    parts.filter(|it| it.1 != 0).ok_or("it is not HOST:PORT")
}
