//! Clusters with clocks of their own, and a peer whose every message the test writes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_lite::future::{block_on, or};
use serde_json::Value;
use watchpost::config::{Consumer, ExportedService, ExportedServices};
use watchpost::peering::{
    Connection, Content, Invitation, Listening, LocalTransport, Message, Open, Operation,
    PeeringError, PeeringOptions, PeeringState, PeeringStatus, Peerings, Request, ResourceType,
    Response, Status,
};
use watchpost::runtime::{Clock, ManualClock};
use watchpost::unstable::Importer;
use watchpost::{
    Catalog, CatalogView, Check, CheckStatus, Command, Node, Registration, Scope, Secret, Service,
    ServiceHealth, WatchSet,
};

use crate::fixed_roots::fixed_roots;
use crate::waiting::{GUARD, eventually};

pub const FIRST_REDIAL: Duration = Duration::from_secs(2);

pub struct Cluster {
    pub name: &'static str,
    pub time: ManualClock,
    pub catalog: Catalog,
    pub peerings: Peerings,
    pub network: LocalTransport,
    pub listening: Option<Listening>,
}

impl Cluster {
    pub fn new(name: &'static str, network: &LocalTransport) -> Self {
        Self::with(name, network, |_, options| options)
    }

    pub fn alone() -> Self {
        Self::new("east", &LocalTransport::new())
    }

    pub fn with(
        name: &'static str,
        network: &LocalTransport,
        adjust: impl FnOnce(&Catalog, PeeringOptions) -> PeeringOptions,
    ) -> Self {
        let time = ManualClock::new();
        let catalog = Catalog::with_clock(time.clock());
        let peerings = Peerings::start(&catalog, adjust(&catalog, options(name, network)));
        let network = network.clone();
        let mut cluster = Self { name, time, catalog, peerings, network, listening: None };
        cluster.listen();
        cluster
    }

    pub fn listen(&mut self) {
        self.listening = Some(self.network.listen(format!("{}:8502", self.name), &self.peerings));
    }

    pub fn apply(&self, command: impl Into<Command>) {
        self.catalog.apply(command).expect("the command is valid");
    }

    pub fn export(&self, peer: &str, names: &[&str]) {
        let exports =
            names.iter().map(|&it| ExportedService::new(it).with_consumer(Consumer::new(peer)));
        self.apply(exports.fold(ExportedServices::new(), ExportedServices::with_service));
    }

    pub fn invite(&self, peer: &str) -> Secret {
        let invitation = Invitation::new(peer).with_address(format!("{}:8502", self.name));
        block_on(self.peerings.generate_token(invitation)).expect("the invitation is valid")
    }

    pub fn establish(&self, peer: &str, token: &str) -> Result<(), PeeringError> {
        block_on(self.peerings.establish(peer, token, BTreeMap::new()))
    }

    /// Returns once each has the other's trust bundle.
    pub fn dial(&self, other: &Self) {
        self.establish(other.name, other.invite(self.name).reveal()).expect("the token is fresh");
        for (one, peer) in [(self, other.name), (other, self.name)] {
            one.until(|view| view.trust_bundle(peer).value.is_some());
        }
    }

    pub fn delete(&self, peer: &str) {
        block_on(self.peerings.delete(peer)).expect("the write succeeds");
    }

    pub fn importer(&self, peer: &str) -> Importer {
        self.invite(peer);
        Importer::new(Arc::new(self.catalog.clone()), &self.status(peer).peering)
    }

    pub fn status(&self, peer: &str) -> PeeringStatus {
        self.peerings.status(self.catalog.read().view(), peer).value.expect("it is on record")
    }

    pub fn rows(&self, peer: &str) -> Vec<String> {
        rows(self.catalog.read().view(), peer)
    }

    #[track_caller]
    pub fn until(&self, holds: impl Fn(CatalogView<'_, '_>) -> bool) {
        loop {
            let watch = WatchSet::new();
            watch.add_signal(&self.peerings.streams_changed());
            if holds(self.catalog.read().watching(&watch)) {
                return;
            }
            let all = || self.peerings.list(self.catalog.read().view());
            assert!(watch.wait_timeout(GUARD).is_some(), "it never came about: {:#?}", all());
        }
    }

    #[track_caller]
    pub fn until_rows(&self, peer: &str, expected: &[&str]) {
        self.until(|view| rows(view, peer) == expected);
    }

    #[track_caller]
    pub fn until_status(&self, peer: &str, holds: impl Fn(&PeeringStatus) -> bool) {
        self.until(|view| self.peerings.status(view, peer).value.is_some_and(|it| holds(&it)));
    }

    #[track_caller]
    pub fn until_state(&self, peer: &str, state: PeeringState) {
        self.until_status(peer, |status| status.peering.state == state);
    }

    /// Returns once the cluster's next timer is that far off.
    #[track_caller]
    pub fn until_paused_for(&self, pause: Duration) {
        let what = format!("the next timer is {pause:?} off");
        eventually(&what, || self.time.until_next_timer() == Some(pause));
    }

    #[track_caller]
    pub fn sit_out(&self, pause: Duration) {
        self.until_paused_for(pause);
        self.time.advance(pause);
    }
}

pub fn options(name: &str, network: &LocalTransport) -> PeeringOptions {
    PeeringOptions::new(format!("dc-{name}"), Arc::new(network.clone()), fixed_roots(name))
}

/// `west` dials `east`, and each exports `web` on a node named after itself.
pub fn peered() -> (Cluster, Cluster) {
    let network = LocalTransport::new();
    let (east, west) = (Cluster::new("east", &network), Cluster::new("west", &network));
    west.dial(&east);
    for (from, to) in [(&east, &west), (&west, &east)] {
        from.apply(on(from.name, "web"));
        from.export(to.name, &["web"]);
        to.until_rows(from.name, &[&format!("{}: web", from.name)]);
    }
    (east, west)
}

/// For each node of a peer, or our own for `""`: its instances' IDs, then its checks' IDs.
pub fn rows(view: CatalogView<'_, '_>, peer: &str) -> Vec<String> {
    let nodes = view.in_scope(&Scope::peer(peer)).node_dump().value;
    let lines = nodes.iter().map(|it| {
        let services = it.services.iter().map(|service| format!(" {}", service.id));
        let checks = it.checks.iter().map(|check| format!(" +{}", check.id));
        format!("{}:{}", it.node.name, String::from_iter(services.chain(checks)))
    });
    lines.collect()
}

pub fn on(node: &str, service: &str) -> Registration {
    Registration::new(Node::new(node, "10.0.0.1")).with_service(Service::new(service))
}

/// Checks whose ID starts with `node` are the node's.
pub fn row(node: &str, name: &str, id: &str, checks: &[&str]) -> ServiceHealth {
    let checks = checks.iter().map(|&check| {
        let owner = if check.starts_with("node") { "" } else { id };
        Arc::new(Check::new(check, CheckStatus::Passing).for_service(owner))
    });
    ServiceHealth::new(
        Node::new(node, "10.0.0.1"),
        Service::new(name).with_id(id),
        checks.collect(),
    )
}

pub fn upsert(name: &str, rows: impl Into<Vec<ServiceHealth>>) -> Response {
    Response::new("7", ResourceType::Service, name, Operation::Upsert)
        .with_content(Content::Service(rows.into()))
}

pub fn resource(resource_type: ResourceType, content: Content) -> Response {
    Response::new("7", resource_type, "id", Operation::Upsert).with_content(content)
}

#[track_caller]
pub fn accept(importer: &Importer, response: Response) {
    let ack = Request::answer(response.resource_type.clone(), response.nonce.clone(), None);
    assert_eq!(block_on(importer.process(response)), ack);
}

pub fn inside(token: &Secret) -> Value {
    let json = STANDARD.decode(token.reveal()).expect("a token is base64");
    serde_json::from_slice(&json).expect("a token holds JSON")
}

/// The peering's ID, and the secret that can be exchanged.
pub fn credentials(token: &Secret) -> (String, Secret) {
    let field = |name| inside(token)[name].as_str().expect("the field is text").to_owned();
    (field("PeerID"), Secret::new(field("EstablishmentSecret")))
}

/// The far end of a stream that a cluster has been handed.
pub struct RawPeer(pub Connection);

impl RawPeer {
    pub fn connect(cluster: &Cluster) -> Self {
        let (ours, theirs) = Connection::pair();
        let serving = cluster.peerings.accept(theirs);
        std::thread::spawn(|| block_on(serving));
        Self(ours)
    }

    /// What opens a stream for a new token's peering.
    pub fn greeting(cluster: &Cluster, peer: &str) -> Open {
        let (id, secret) = credentials(&cluster.invite(peer));
        let secret = block_on(cluster.peerings.exchange_secret(&id, &secret));
        Open::new(id, secret.expect("the secret is fresh"), "dc-raw")
    }

    pub fn open(cluster: &Cluster, open: &Open) -> Self {
        let peer = Self::connect(cluster);
        peer.send(Message::Open(open.clone()));
        peer
    }

    /// With the cluster's three subscriptions read.
    #[track_caller]
    pub fn admitted(cluster: &Cluster, open: &Open) -> Self {
        let peer = Self::open(cluster, open);
        for _ in 0..3 {
            assert!(matches!(peer.recv(), Ok(Message::Request(_))));
        }
        peer
    }

    /// If the stream is closed, the next `recv` says so.
    pub fn send(&self, message: Message) {
        _ = block_on(self.0.send(message));
    }

    pub fn recv(&self) -> Result<Message, Status> {
        let (deadline, watch) = (Clock::system().timer(GUARD), WatchSet::new());
        watch.add_signal(deadline.signal());
        block_on(or(self.0.recv(), async {
            watch.changed().await;
            panic!("no message came")
        }))
    }

    /// Sends a response, and gives its answer.
    pub fn ask(&self, response: Response) -> Request {
        self.send(Message::Response(response));
        loop {
            if let Message::Request(answer) = self.recv().expect("the stream is up") {
                return answer;
            }
        }
    }

    pub fn ending(&self) -> Status {
        loop {
            if let Err(status) = self.recv() {
                return status;
            }
        }
    }
}
