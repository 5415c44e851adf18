//! Arbitrary messages from `west`, to a catalog that has rows of its own and from `north`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use futures_lite::future::{block_on, or, zip};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use watchpost::certificates::TrustBundle;
use watchpost::mesh::VirtualIp;
use watchpost::peering::{
    Code, Connection, Content, LocalTransport, Message, Open, Operation, Request, ResourceType,
    Response, Status,
};
use watchpost::runtime::Clock;
use watchpost::unstable::Importer;
use watchpost::{
    Catalog, Check, CheckStatus, Command, Node, NodeId, Registration, Scope, Secret, Service,
    ServiceHealth, ServiceKind, WatchSet,
};

use crate::cluster::{Cluster, GUARD, dump};
use crate::steps::{exports, node, status};

const NAMES: &[&str] = &["api", "API", "db", "db-sidecar-proxy", "*"];
const SCOPES: &[&str] = &["", "north", "west", "default", "*"];
const NONCES: &[&str] = &["", "00000001", "00000002"];

/// Mostly one of `usual`.
fn text(usual: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop_oneof![30 => select(usual).prop_map(String::from), 1 => Just(String::new()), 1 => ".{1,4}"]
}

/// A name or an owner that is `None` is filled in with the right one.
fn service() -> impl Strategy<Value = (String, Content)> {
    let stray = |usual| proptest::option::weighted(0.03, text(usual));
    let check = (text(&["c1", "C1", "c2"]), status(), any::<bool>(), stray(&["i2"]), text(SCOPES));
    let kind = select(&[ServiceKind::Typical, ServiceKind::ConnectProxy, ServiceKind::MeshGateway]);
    let service = (stray(NAMES), text(&["i1", "I1", "i2"]), kind, 0..2_u16, text(NAMES));
    let node = (node(&["n1", "N1", "n2", "n3", "n1", "n2", "n3", ""]), text(SCOPES), text(SCOPES));
    (text(NAMES), vec((node, service, vec(check, 0..3)), 0..4)).prop_map(|(name, rows)| {
        let rows = rows.into_iter().map(|((node, peer, part), service, checks)| {
            let (other, id, kind, port, destination) = service;
            let checks = checks.into_iter().map(|(check, status, owned, other, scope)| {
                let owner = other.unwrap_or(if owned { id.clone() } else { String::new() });
                let check = Check::new(check, status).for_service(owner).with_node("n2");
                Arc::new(check.with_peer(&scope).with_namespace(scope))
            });
            let checks = checks.collect();
            let service = Service::connect_proxy(other.unwrap_or(name.clone()), destination);
            let service = service.with_id(id).with_kind(kind).with_port(port).with_modify_index(9);
            let service = service.with_peer(&part).with_namespace(&part).with_partition(&peer);
            ServiceHealth::new(node.with_peer(peer).with_partition(part), service, checks)
        });
        let content = Content::Service(rows.collect());
        (name, content)
    })
}

fn resource_type() -> impl Strategy<Value = ResourceType> {
    use ResourceType::{ServerAddresses, Service, ServiceList, TrustBundle, Unknown};
    select(vec![Service, ServiceList, TrustBundle, ServerAddresses, Unknown("cats".into())])
}

fn response() -> impl Strategy<Value = Response> {
    let upsert = |of, id: &str, it| Response::new("1", of, id, Operation::Upsert).with_content(it);
    let texts = || vec(text(NAMES), 0..3);
    let sound = prop_oneof![
        12 => service().prop_map(move |(name, rows)| upsert(ResourceType::Service, &name, rows)),
        1 => texts().prop_map(move |it| upsert(ResourceType::ServiceList, "", Content::ServiceList(it))),
        1 => texts().prop_map(move |it| upsert(ResourceType::ServerAddresses, "", Content::ServerAddresses(it))),
        1 => (text(SCOPES), text(NAMES), texts()).prop_map(move |(peer, domain, pems)| {
            let bundle = TrustBundle::new(peer, domain, pems);
            upsert(ResourceType::TrustBundle, "", Content::TrustBundle(bundle))
        }),
    ];
    (sound, 0..24, resource_type(), any::<i32>()).prop_map(|(mut it, fault, other, number)| {
        match fault {
            0 => it.nonce.clear(),
            1 => it.resource_type = other,
            2 => it.operation = Operation::Delete,
            3 => it.operation = Operation::Unknown(number),
            4 => it.content = None,
            5 => it.content = Some(Content::Undecodable("cut short".into())),
            _ => {}
        }
        it
    })
}

fn message() -> impl Strategy<Value = Message> {
    let request =
        (resource_type(), text(NONCES), any::<bool>()).prop_map(|(of, nonce, refuses)| {
            Request::answer(of, nonce, refuses.then(|| Status::new(Code::INTERNAL, "no")))
        });
    prop_oneof![
        40 => response().prop_map(Message::Response),
        12 => resource_type().prop_map(|it| Message::Request(Request::subscribe(it))),
        12 => request.prop_map(Message::Request),
        2 => Just(Message::Heartbeat),
        2 => Just(Message::Open(Open::new("id", Secret::new("secret"), ""))),
        1 => Just(Message::Terminated),
    ]
}

fn crowded() -> Cluster {
    let east = Cluster::new("east", &LocalTransport::new());
    let on = |peer| {
        let node = Node::new("n1", "10.0.0.9").with_id(NodeId::from_u128(3)).with_peer(peer);
        let service = Service::connect_proxy("api", "db").with_id("i1").with_port(1);
        let check = Check::new("c1", CheckStatus::Passing);
        Registration::new(node).with_service(service).with_check(check)
    };
    let commands = [
        Command::set_system_metadata(VirtualIp::SWITCH, "on"),
        on("").into(),
        Command::import(on("north")),
        TrustBundle::new("north", "mesh", vec!["pem".into()]).into(),
        exports(&["*", "db"]),
    ];
    commands.into_iter().for_each(|it| _ = east.catalog.apply(it).expect("the command is valid"));
    east
}

fn outside(catalog: &Catalog) -> String {
    let snapshot = catalog.read();
    let bundles = ["", "north", "default"].map(|peer| snapshot.view().trust_bundle(peer).value);
    let rows = ["", "north", "default"].map(|peer| dump(catalog, peer));
    format!("{rows:?} {bundles:?} {:?}", snapshot.view().virtual_ips().value)
}

/// Gives whether the response was accepted, or `None` if the stream has ended.
async fn judge(
    catalog: &Catalog,
    response: &Response,
    send: impl AsyncFn(Response) -> Option<Request>,
) -> Option<bool> {
    let state = || (catalog.read().last_index(), dump(catalog, "west"));
    let before = state();
    let answer = send(response.clone()).await?;
    assert_eq!((&answer.nonce, &answer.resource_type), (&response.nonce, &response.resource_type));
    let after = state();
    if answer.error.is_some() {
        assert_eq!(after, before, "a NACK changed something");
        return Some(false);
    }
    assert!(after.1.iter().all(|it| !it.services.is_empty()), "a node is left with nothing");
    if let (Operation::Upsert, Some(Content::Service(sent))) =
        (response.operation, &response.content)
    {
        let key = |it: &ServiceHealth| [&it.node.name, &it.service.id].map(|it| it.to_lowercase());
        let (snapshot, west) = (catalog.read(), Scope::peer("west"));
        let stored = snapshot.view().in_scope(&west).health(&response.resource_id).value;
        let keys = |rows: &[ServiceHealth]| BTreeSet::from_iter(rows.iter().map(key));
        assert_eq!(keys(&stored), keys(sent));
    }
    assert_eq!(send(response.clone()).await, Some(answer));
    assert_eq!(state(), after, "a repeat changed something");
    Some(true)
}

#[test]
fn the_importer_applies_all_or_nothing_once_and_only_in_its_peer_s_scope() {
    let verdicts = [Cell::new(0), Cell::new(0)];
    let outcome = TestRunner::new(watchpost_fuzz::seeded(32)).run(&vec(response(), 1..30), |run| {
        let east = crowded();
        east.invite("west");
        let peering = east.catalog.read().view().peering("west").value.unwrap();
        let importer = Importer::new(Arc::new(east.catalog.clone()), &peering);
        let untouched = outside(&east.catalog);
        for response in &run {
            let send = async |response| Some(importer.process(response).await);
            let accepted = block_on(judge(&east.catalog, response, send)).unwrap();
            verdicts[usize::from(accepted)].update(|count| count + 1);
            assert_eq!(outside(&east.catalog), untouched);
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    assert!(verdicts.iter().all(|count| count.get() > 10), "{verdicts:?}");
}

fn greeting(east: &Cluster) -> Open {
    let json = base64::engine::general_purpose::STANDARD.decode(east.invite("west").reveal());
    let token: serde_json::Value =
        serde_json::from_slice(&json.expect("a token is base64")).expect("a token holds JSON");
    let [id, secret] = ["PeerID", "EstablishmentSecret"]
        .map(|field| token[field].as_str().expect("the field is text"));
    let secret = block_on(east.peerings.exchange_secret(id, &Secret::new(secret)));
    Open::new(id, secret.expect("the secret is fresh"), "dc2")
}

/// Sends messages until they run out, or the stream ends for a good reason.
async fn converse(
    catalog: &Catalog,
    ours: Connection,
    open: &Open,
    messages: impl Iterator<Item = &Message>,
) {
    let ask = async |response| {
        ours.send(Message::Response(response)).await.ok()?;
        loop {
            if let Message::Request(answer) = ours.recv().await.ok()? {
                return Some(answer);
            }
        }
    };
    ours.send(Message::Open(open.clone())).await.expect("there is room");
    for _subscription in 0..3 {
        if ours.recv().await.is_err() {
            let peering = catalog.read().view().peering("west").value;
            assert!(peering.is_some_and(|it| !it.is_live()), "a good stream was refused");
            return messages.for_each(drop);
        }
    }
    for message in messages {
        if let Message::Response(response) = message {
            judge(catalog, response, &ask).await.expect("a response never ends the stream");
            continue;
        }
        ours.send(message.clone()).await.expect("the stream was up");
        let probe = Response::new("probe", ResourceType::Service, "", Operation::Unknown(0));
        if ask(probe).await.is_none() {
            let code = ours.recv().await.expect_err("it has ended").code;
            let ended = *message == Message::Terminated;
            assert_eq!(code, if ended { Code::OK } else { Code::INVALID_ARGUMENT });
            return assert_ne!(*message, Message::Heartbeat);
        }
    }
}

#[test]
fn a_stream_answers_every_response_and_ends_only_on_a_message_out_of_place() {
    let outcome = TestRunner::new(watchpost_fuzz::seeded(24)).run(&vec(message(), 1..40), |run| {
        let east = crowded();
        let (open, untouched) = (greeting(&east), outside(&east.catalog));
        let (deadline, watch) = (Clock::system().timer(GUARD), WatchSet::new());
        watch.add_signal(deadline.signal());
        let mut messages = run.iter().peekable();
        while messages.peek().is_some() {
            let (ours, theirs) = Connection::pair();
            let talking = converse(&east.catalog, ours, &open, &mut messages);
            block_on(or(zip(east.peerings.accept(theirs), talking), async {
                watch.changed().await;
                panic!("the stream hangs")
            }));
            assert_eq!(outside(&east.catalog), untouched);
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
