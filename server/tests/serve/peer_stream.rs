//! `PeerStreamService`, as a client that is not Watchpost finds it.

use futures_util::{StreamExt, stream};
use prost::Message;
use prost_types::Any;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tonic::{Code, Status, Streaming};

use crate::grpc_client::Channel;
use crate::grpc_client::internal::peerstream::replication_message::{
    Heartbeat, Open, Payload, Request, Response, Terminated,
};
use crate::grpc_client::internal::peerstream::{
    ExchangeSecretRequest, ExportedService, ReplicationMessage,
};
use crate::grpc_client::internal::service::{CheckServiceNode, Node, NodeService};
use crate::peering::{GRPC, inside, token};
use crate::support::{PATIENCE, Server, column};

const SERVICE: &str = "type.googleapis.com/hashicorp.consul.internal.peerstream.ExportedService";

struct Peer {
    server: Server,
    channel: Channel,
    exchange: ExchangeSecretRequest,
    secret: String,
}

impl Peer {
    async fn invited() -> Self {
        let server = Server::start(&GRPC);
        let token = inside(&token(&server, &json!({"PeerName": "west"})));
        let [peer_id, establishment_secret] = ["PeerID", "EstablishmentSecret"]
            .map(|key| token[key].as_str().expect("it is text").to_owned());
        // The guard against web pages would refuse this name.
        let channel = Channel::to(&server).await.naming("relay.example");
        let exchange = ExchangeSecretRequest { peer_id, establishment_secret };
        let answer = channel.peer_stream().exchange_secret(exchange.clone()).await;
        let secret = answer.expect("the secret is right").into_inner().stream_secret;
        Self { server, channel, exchange, secret }
    }

    fn open(&self) -> Payload {
        open(&self.exchange.peer_id, &self.secret)
    }

    async fn call(&self, first: Payload) -> Call {
        let (outgoing, mut queue) = unbounded_channel();
        let messages = stream::poll_fn(move |context| queue.poll_recv(context));
        let answer = self.channel.peer_stream().stream_resources(messages).await;
        let call =
            Call { outgoing: Some(outgoing), incoming: answer.expect("it answers").into_inner() };
        call.send(first);
        call
    }
}

fn open(id: &str, secret: &str) -> Payload {
    Payload::Open(Open { peer_id: id.into(), stream_secret_id: secret.into(), remote: None })
}

struct Call {
    outgoing: Option<UnboundedSender<ReplicationMessage>>,
    incoming: Streaming<ReplicationMessage>,
}

impl Call {
    fn send(&self, payload: Payload) {
        let outgoing = self.outgoing.as_ref().expect("it is open");
        outgoing.send(ReplicationMessage { payload: Some(payload) }).expect("it is read");
    }

    async fn next(&mut self) -> Result<Payload, Status> {
        let message =
            timeout(PATIENCE, self.incoming.message()).await.expect("something arrives")?;
        message.and_then(|it| it.payload).ok_or_else(|| Status::ok(""))
    }

    /// The code with which the next response is answered.
    async fn verdict(&mut self) -> i32 {
        loop {
            match self.next().await.expect("the stream goes on") {
                Payload::Request(answer) if answer.response_nonce == "n" => {
                    return answer.error.map_or(0, |error| error.code);
                }
                _ => {}
            }
        }
    }

    /// Closes this side, and gives the last message and the status.
    async fn ending(mut self) -> (Option<Payload>, Status) {
        self.outgoing = None;
        let mut last = None;
        loop {
            match self.next().await {
                Ok(payload) => last = Some(payload),
                Err(status) => return (last, status),
            }
        }
    }
}

fn web(port: i32, tag_bytes: usize) -> Response {
    let node = Node { node: "a".into(), address: "127.0.0.1".into(), ..Node::default() };
    let (id, service, tags) =
        ("web-1".into(), "web".into(), vec!["x".repeat(100); tag_bytes / 100]);
    let service = NodeService { id, service, port, tags, ..NodeService::default() };
    let row = CheckServiceNode {
        node: Some(node.into()),
        service: Some(service.into()),
        checks: Vec::new(),
    };
    let value = ExportedService { nodes: vec![row] }.encode_to_vec();
    Response {
        nonce: "n".into(),
        resource_url: SERVICE.into(),
        resource_id: "web".into(),
        resource: Some(Any { type_url: SERVICE.into(), value }),
        operation: 1,
    }
}

#[tokio::test]
async fn strangers_are_refused_with_the_right_code() {
    let peer = Peer::invited().await;
    let again = peer.channel.peer_stream().exchange_secret(peer.exchange.clone()).await;
    assert_eq!(again.unwrap_err().code(), Code::PermissionDenied);
    let ExchangeSecretRequest { peer_id, establishment_secret } = &peer.exchange;
    for (first, code) in [
        (Payload::Heartbeat(Heartbeat {}), Code::InvalidArgument),
        (open("", &peer.secret), Code::InvalidArgument),
        (open("unknown", &peer.secret), Code::InvalidArgument),
        (open(peer_id, ""), Code::PermissionDenied),
        (open(peer_id, establishment_secret), Code::PermissionDenied),
        (open(peer_id, &"x".repeat(16 << 10)), Code::ResourceExhausted),
    ] {
        let (last, status) = peer.call(first).await.ending().await;
        assert_eq!((last, status.code()), (None, code), "{status}");
    }
    let mut admitted = peer.call(peer.open()).await;
    admitted.next().await.unwrap();
    assert_eq!(peer.call(peer.open()).await.ending().await.1.code(), Code::AlreadyExists);

    let Peer { mut server, secret, .. } = peer;
    server.process.kill().unwrap();
    assert!(!std::io::read_to_string(&mut server.log).unwrap().contains(&secret));
}

#[tokio::test]
async fn bad_responses_are_nacked_and_the_stream_goes_on() {
    let peer = Peer::invited().await;
    let mut call = peer.call(peer.open()).await;
    let carrying = |type_url: &str, value: &[u8]| Response {
        resource: Some(Any { type_url: type_url.into(), value: value.into() }),
        ..web(1, 0)
    };
    for (response, code, ports) in [
        // Sent before the verdict on Open, and larger than a stranger's message may be.
        (web(80, 20_000), 0, json!([80])),
        (web(65_536, 0), 13, json!([80])),
        (carrying(SERVICE, b"\xff"), 13, json!([80])),
        (carrying("other", b""), 13, json!([80])),
        (Response { resource_url: "other".into(), ..web(1, 0) }, 3, json!([80])),
        (Response { resource: None, ..web(1, 0) }, 3, json!([80])),
        (Response { operation: 0, ..web(1, 0) }, 3, json!([80])),
        (Response { operation: 2, resource: None, ..web(1, 0) }, 0, json!([])),
        (web(81, 5 << 20), 0, json!([81])),
    ] {
        call.send(Payload::Response(response));
        assert_eq!(call.verdict().await, code);
        let rows = peer.server.get("/v1/health/service/web?peer=west").json();
        assert_eq!(column(&rows, "/Service/Port"), ports);
    }
}

#[tokio::test]
async fn a_deleted_peering_says_so_and_then_ends_as_aborted() {
    let peer = Peer::invited().await;
    let mut call = peer.call(peer.open()).await;
    call.next().await.unwrap();
    peer.server.ask("DELETE /v1/peering/west", "", "").is(200, "");
    while call.next().await.unwrap() != Payload::Terminated(Terminated {}) {}
    let (last, status) = call.ending().await;
    assert_eq!((last, status.code()), (None, Code::Aborted));
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn sigterm_ends_a_peers_stream_and_exits_cleanly() {
    use rustix::process::{Pid, Signal, kill_process};

    let mut peer = Peer::invited().await;
    let mut call = peer.call(peer.open()).await;
    call.next().await.unwrap();
    kill_process(Pid::from_child(&peer.server.process), Signal::TERM).unwrap();
    let status = loop {
        if let Err(status) = call.next().await {
            break status;
        }
    };
    assert_eq!(status.code(), Code::Unavailable);
    drop(call);
    assert!(peer.server.process.wait().unwrap().success());
    let log = std::io::read_to_string(&mut peer.server.log).unwrap();
    assert!(!log.contains("cut off") && !log.contains("panicked"), "{log}");
}

pub fn export_9_mib(server: &Server) {
    for node in 0..36 {
        let service = json!({"Service": "web", "Tags": vec!["x".repeat(512); 512]});
        let body = json!({"Node": format!("n{node}"), "Address": "127.0.0.1", "Service": service});
        server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "true");
    }
    let services = json!([{"Name": "web", "Consumers": [{"Peer": "west"}]}]);
    let entry = json!({"Kind": "exported-services", "Name": "default", "Services": services});
    server.configure("", &entry).is(200, "true");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_go_client_is_sent_no_message_over_8_mib() {
    let peer = Peer::invited().await;
    export_9_mib(&peer.server);
    let subscription = Request { resource_url: SERVICE.into(), ..Request::default() };
    let messages = [peer.open(), Payload::Request(subscription)]
        .map(|it| ReplicationMessage { payload: Some(it) });
    let mut request = tonic::Request::new(stream::iter(messages).chain(stream::pending()));
    request.metadata_mut().insert("user-agent", "grpc-go/1.56.3".parse().unwrap());
    let mut client = peer.channel.peer_stream().max_decoding_message_size(8 << 20);
    let incoming = client.stream_resources(request).await.unwrap().into_inner();
    let mut call = Call { outgoing: None, incoming };
    for (name, has_content) in [("web", false), ("web-sidecar-proxy", true)] {
        loop {
            if let Payload::Response(sent) = call.next().await.unwrap()
                && sent.resource_id == name
            {
                assert_eq!(sent.resource.is_some(), has_content);
                break;
            }
        }
    }
}
