//! What many Envoys cost a server, and how soon one endpoint's change reaches those that use it.
//!
//! Each model client has a connection of its own to a real server. It reads `/proc`, so it needs Linux.
//!
//!     cargo bench -p watchpost-server --bench xds -- [--http] [CLIENTS [SERVICES]]

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use envoy_types::pb::envoy::config::core::v3::{Extension, Node};
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse,
};
use envoy_types::pb::google::protobuf::{Struct, Value, value};
use futures_util::stream;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};
use watchpost_xds::Kind;

const UPSTREAMS: usize = 5;
const INSTANCES: usize = 10;
const CHANGES: usize = 200;
/// As long as Envoy's, which lists its extensions.
const FIRST_REQUEST_BYTES: usize = 61_000;
/// Longer than the burst window, so that each change is the first after a quiet spell.
const QUIET_SPELL: Duration = Duration::from_millis(50);
/// Long enough for two of the server's pings on each connection.
const IDLE: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(120);

/// Whether the services speak HTTP, which adds routes, in place of TCP.
static IS_HTTP: LazyLock<bool> = LazyLock::new(|| std::env::args().any(|it| it == "--http"));

struct Server {
    process: Child,
    http: String,
    grpc: String,
}

/// A response that a client has received.
struct Arrival {
    client: usize,
    kind: Kind,
    resources: usize,
    at: Instant,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut sizes = std::env::args().skip(1).filter_map(|it| it.parse::<usize>().ok());
    let (clients, services) = (sizes.next().unwrap_or(5000), sizes.next().unwrap_or(500));
    ensure!(services >= UPSTREAMS, "there must be at least {UPSTREAMS} services");
    rlimit::increase_nofile_limit(u64::MAX)?;
    let server = Server::start(clients, services)?;
    let (empty, began) = (server.resident_kb()?, Instant::now());
    let (tell, mut arrivals) = unbounded_channel();
    for client in 0..clients {
        tokio::spawn(follow(server.grpc.clone(), client, tell.clone()));
        let last = if *IS_HTTP { Kind::Route } else { Kind::Listener };
        while next(&mut arrivals).await?.kind != last {}
    }
    println!("{clients} clients of {UPSTREAMS} upstreams, among {services} services");
    println!("connecting in turn: {:.2?} each", began.elapsed() / clients as u32);
    println!("resident memory: {} KB a stream", (server.resident_kb()? - empty) / clients);

    let (encoded, mut each, mut last) = (server.encoded()?, Vec::new(), Vec::new());
    for change in 0..CHANGES {
        sleep(QUIET_SPELL).await;
        let service = change * 7 % services;
        let uses = |client: &usize| upstreams(*client, services).any(|it| it == service);
        let mut users: HashSet<_> = (0..clients).filter(uses).collect();
        let sent = Instant::now();
        let url = format!("{}/v1/catalog/register", server.http);
        let body = backend(service, 0, 30_000 + change).to_string();
        let write = tokio::task::spawn_blocking(move || ureq::put(url).send(body).map(drop));
        while !users.is_empty() {
            let Arrival { client, kind, resources, at } = next(&mut arrivals).await?;
            ensure!(users.remove(&client), "client {client} was sent what it does not use");
            ensure!((kind, resources) == (Kind::Endpoint, 1), "more than one assignment was sent");
            each.push(at - sent);
        }
        last.extend(each.last().copied());
        write.await??;
    }
    let encoded = server.encoded()? - encoded;
    ensure!(encoded == CHANGES, "{encoded} assignments were encoded for {CHANGES} changes");
    println!("users of a change: {}", each.len() / CHANGES);
    for (whom, times) in [("each user", &mut each), ("its last user", &mut last)] {
        times.sort_unstable();
        let (median, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
        println!("from the write to {whom}: median {median:.2?}, p99 {p99:.2?}");
    }

    sleep(Duration::from_secs(1)).await;
    let before = server.cpu()?;
    sleep(IDLE).await;
    println!("CPU in {IDLE:?} of idling: {:.1?}", server.cpu()? - before);
    println!(
        "resident memory at the end: {} KB a stream",
        (server.resident_kb()? - empty) / clients
    );
    ensure!(arrivals.is_empty(), "something was sent while nothing changed");
    Ok(())
}

async fn next(arrivals: &mut UnboundedReceiver<Result<Arrival>>) -> Result<Arrival> {
    timeout(PATIENCE, arrivals.recv()).await?.context("every client has gone")?
}

fn upstreams(client: usize, services: usize) -> impl Iterator<Item = usize> {
    (client..client + UPSTREAMS).map(move |it| it % services)
}

fn backend(service: usize, instance: usize, port: usize) -> serde_json::Value {
    json!({"Node": format!("backend-{instance}"), "Address": format!("10.0.0.{instance}"), "Service": {
        "Kind": "connect-proxy", "Service": format!("db-{service}-proxy"), "Port": port,
        "Proxy": {"DestinationServiceName": format!("db-{service}")},
    }})
}

fn sidecar(client: usize, services: usize) -> serde_json::Value {
    let config = json!({"protocol": if *IS_HTTP { "http" } else { "tcp" }});
    let upstreams = upstreams(client, services).zip(9000..).map(|(service, port)| {
        json!({"DestinationName": format!("db-{service}"), "LocalBindPort": port, "Config": config})
    });
    json!({"Node": format!("host-{client}"), "Address": "10.1.0.1", "Service": {
        "Kind": "connect-proxy", "ID": "sidecar", "Service": format!("web-{}-proxy", client / 10),
        "Port": 21000,
        "Proxy": {
            "DestinationServiceName": format!("web-{}", client / 10), "LocalServicePort": 8080,
            "Upstreams": Vec::from_iter(upstreams), "Config": config,
        },
    }})
}

async fn follow(grpc: String, client: usize, tell: UnboundedSender<Result<Arrival>>) {
    if let Err(cause) = converse(grpc, client, &tell).await {
        _ = tell.send(Err(cause));
    }
}

/// As Envoy does: clusters, then their endpoints and secrets, then listeners and their routes.
async fn converse(
    grpc: String,
    client: usize,
    tell: &UnboundedSender<Result<Arrival>>,
) -> Result<()> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    let connection = Client::builder(TokioExecutor::new()).http2_only(true).build(tcp);
    let mut ads = AggregatedDiscoveryServiceClient::with_origin(connection, grpc.parse()?);
    let (send, mut requests) = unbounded_channel();
    let name = Value { kind: Some(value::Kind::StringValue(format!("host-{client}"))) };
    let node = Node {
        id: "sidecar".to_owned(),
        metadata: Some(Struct { fields: [("node_name".to_owned(), name)].into() }),
        extensions: vec![Extension { name: "x".repeat(FIRST_REQUEST_BYTES), ..Default::default() }],
        ..Default::default()
    };
    send.send(DeltaDiscoveryRequest {
        node: Some(node),
        ..subscription(Kind::Cluster, Vec::new())
    })?;
    let requests = stream::poll_fn(move |context| requests.poll_recv(context));
    let mut responses = ads.delta_aggregated_resources(requests).await?.into_inner();
    loop {
        let DeltaDiscoveryResponse { type_url, nonce, resources, .. } =
            responses.message().await?.context("the stream ended")?;
        let kind =
            *Kind::ALL.iter().find(|it| it.type_url() == type_url).context("unknown type")?;
        tell.send(Ok(Arrival { client, kind, resources: resources.len(), at: Instant::now() }))?;
        send.send(DeltaDiscoveryRequest {
            response_nonce: nonce,
            ..subscription(kind, Vec::new())
        })?;
        let names = resources.into_iter().map(|it| it.name).filter(|it| it != "local_app");
        match kind {
            Kind::Cluster => {
                send.send(subscription(Kind::Endpoint, names.collect()))?;
                let secrets = ["leaf", "roots", "inbound-roots"].map(String::from);
                send.send(subscription(Kind::Secret, secrets.into()))?;
            }
            Kind::Secret => send.send(subscription(Kind::Listener, Vec::new()))?,
            Kind::Listener if *IS_HTTP => {
                let names = names.filter_map(|it| Some(it.split_once(':')?.0.to_owned()));
                let routes = names.map(|it| it.replace("public_listener", "Inbound"));
                send.send(subscription(Kind::Route, routes.collect()))?;
            }
            _ => {}
        }
    }
}

fn subscription(kind: Kind, resource_names_subscribe: Vec<String>) -> DeltaDiscoveryRequest {
    let type_url = kind.type_url().to_owned();
    DeltaDiscoveryRequest { type_url, resource_names_subscribe, ..Default::default() }
}

impl Server {
    fn start(clients: usize, services: usize) -> Result<Self> {
        let mut file = tempfile::NamedTempFile::new()?;
        let backends =
            (0..services * INSTANCES).map(|it| backend(it / INSTANCES, it % INSTANCES, 20_000));
        for body in backends.chain((0..clients).map(|it| sidecar(it, services))) {
            file.write_all(format!("{body}\n").as_bytes())?;
        }
        let mut process = Command::new(env!("CARGO_BIN_EXE_watchpost"))
            .args(["serve", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "--load"])
            .arg(file.path())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut log = BufReader::new(process.stderr.take().context("no log")?).lines();
        let mut server = Self { process, http: String::new(), grpc: String::new() };
        while server.http.is_empty() || server.grpc.is_empty() {
            let line = log.next().context("the server did not start")??;
            for (lead, url) in [("listening on ", &mut server.http), ("gRPC on ", &mut server.grpc)]
            {
                url.extend(line.split_once(lead).map(|it| it.1));
            }
        }
        std::thread::spawn(move || log.map_while(Result::ok).for_each(|line| eprintln!("{line}")));
        Ok(server)
    }

    fn encoded(&self) -> Result<usize> {
        let metrics =
            ureq::get(format!("{}/metrics", self.http)).call()?.body_mut().read_to_string()?;
        number_after(&metrics, "watchpost_xds_assignments_encoded_total")
    }

    fn resident_kb(&self) -> Result<usize> {
        number_after(
            &std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?,
            "VmRSS:",
        )
    }

    fn cpu(&self) -> Result<Duration> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        // The user's and the kernel's time, in hundredths of a second.
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u64>);
        Ok(Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn number_after(text: &str, lead: &str) -> Result<usize> {
    let rest = text.lines().find_map(|line| line.strip_prefix(lead));
    Ok(rest
        .and_then(|it| it.split_whitespace().next())
        .with_context(|| format!("no {lead}"))?
        .parse()?)
}
