//! DNS, where the comparison with Consul in `clients.py` cannot show it.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};

use hickory_proto::op::{Edns, Message, Query};
use hickory_proto::rr::Name;
use serde_json::{Value, json};

use crate::support::*;

const DNS: [&str; 2] = ["--dns", "127.0.0.1:0"];

fn exchange(server: &Server, request: &[u8]) -> Vec<u8> {
    let (socket, mut answer) =
        (UdpSocket::bind("127.0.0.1:0").expect("a port is free"), vec![0; 1 << 16]);
    socket.set_read_timeout(Some(PATIENCE)).expect("the timeout is valid");
    socket.send_to(request, server.dns.as_ref().expect("it serves DNS")).expect("it is sent");
    let length = socket.recv(&mut answer).expect("it answers");
    answer[..length].to_vec()
}

fn request(question: &str, edns: Option<u16>) -> Vec<u8> {
    let (name, kind) = question.split_once(' ').unwrap_or((question, "A"));
    let mut message = Message::query();
    message.metadata.recursion_desired = true;
    message.add_query(Query::query(
        Name::from_ascii(name).expect("it is a name"),
        kind.parse().expect("it is a type"),
    ));
    message.edns = edns.map(|size| Edns::new().set_max_payload(size).clone());
    message.to_vec().expect("it can be encoded")
}

/// The answers' data in order, or else the code.
fn ask(server: &Server, question: &str) -> String {
    let answer =
        Message::from_vec(&exchange(server, &request(question, Some(4096)))).expect("it is DNS");
    assert!(!answer.metadata.recursion_available);
    match BTreeSet::from_iter(answer.answers.iter().map(|it| it.data.to_string())) {
        none if none.is_empty() => format!("{:?}", answer.metadata.response_code),
        all => Vec::from_iter(all).join(", "),
    }
}

fn put(
    server: &Server,
    secret: &str,
    (node, address): (&str, &str),
    service: &Value,
    status: &str,
) {
    let check = json!({"Name": "up", "Status": status});
    let body = json!({"Node": node, "Address": address, "Service": service, "Check": check});
    server.ask("PUT /v1/catalog/register", secret, &body.to_string()).is(200, "");
}

#[test]
fn a_server_and_a_hosts_agent_give_the_same_records() {
    let far = Server::start(&["--datacenter", "dc2"]);
    let server = Server::start(
        &[&DNS[..], &["--virtual-ips", "--remote", &format!("dc2=http://{}", far.address)]]
            .concat(),
    );
    let web = json!({"Service": "web", "Port": 80, "Tags": ["V1"], "Weights": {"Passing": 9, "Warning": 2}});
    for (node, status) in [
        (("a", "10.0.0.1"), "passing"),
        (("b", "10.0.0.2"), "warning"),
        (("c", "10.0.0.3"), "critical"),
    ] {
        put(&server, "", node, &web, status);
    }
    put(&far, "", ("far", "10.2.0.1"), &web, "passing");
    let proxy = json!({"Service": "p", "Kind": "connect-proxy", "Port": 9, "Address": "10.0.1.1", "Proxy": {"DestinationServiceName": "web"}});
    put(&server, "", ("a", "10.0.0.1"), &proxy, "passing");
    put(
        &server,
        "",
        (&"n".repeat(70), "10.0.0.4"),
        &json!({"Service": "long", "Namespace": "team"}),
        "passing",
    );
    put(&server, "", ("round", "round.node.consul"), &json!({"Service": "service"}), "passing");

    for asked in [&Server::agent_of(&server.address, &DNS), &server] {
        for (question, wanted) in [
            ("v1.WEB.service.consul.", "10.0.0.1, 10.0.0.2"),
            ("_web._tcp.consul. SRV", "1 2 80 b.node.dc1.consul., 1 9 80 a.node.dc1.consul."),
            ("web.service.consul. AAAA", "NoError"),
            ("v2.web.service.consul.", "NXDomain"),
            ("web.service.dc2.consul. SRV", "1 9 80 far.node.dc2.consul."),
            ("far.node.dc2.dc.consul.", "10.2.0.1"),
            ("web.service.dc3.consul.", "NXDomain"),
            ("web.connect.consul. SRV", "1 1 9 0a000101.addr.dc1.consul."),
            ("web.virtual.consul.", "240.0.0.1"),
            ("long.service.team.ns.consul. SRV", "1 1 0 0a000004.addr.dc1.consul."),
            ("service.service.consul.", "round.node.consul."),
            ("3.0.0.10.in-addr.arpa. PTR", "c.node.dc1.consul."),
            ("1.1.0.10.in-addr.arpa. PTR", "p.service.dc1.consul."),
            ("9.9.9.10.in-addr.arpa. PTR", "NXDomain"),
            ("example.com.", "Refused"),
        ] {
            assert_eq!(ask(asked, question), wanted, "{question}");
        }
    }
    put(&server, "", ("c", "10.0.0.9"), &web, "passing");
    assert_eq!(ask(&server, "3.0.0.10.in-addr.arpa. PTR"), "NXDomain");
    assert_eq!(ask(&server, "9.0.0.10.in-addr.arpa. PTR"), "c.node.dc1.consul.");
    drop(far);
    assert_eq!(ask(&server, "web.service.dc2.consul."), "ServFail");
}

#[test]
fn a_datacenter_that_hangs_does_not_drive_a_host_from_its_server() {
    let far = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = Server::start(&["--remote", &format!("dc2=http://{}", far.local_addr().unwrap())]);
    let agent = Server::agent_of(&[&*server.address; 2].join(","), &DNS);
    assert_eq!(ask(&agent, "web.service.dc2.consul."), "ServFail");
    far.set_nonblocking(true).unwrap();
    assert_eq!(far.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn answers_are_shuffled_and_cut_to_what_the_caller_takes() {
    let line = |n: u32| json!({"Node": format!("node-{n}"), "Address": format!("10.0.{}.{}", n / 256, n % 256), "Service": {"Service": "web"}});
    let load = file(&String::from_iter((0..5000).map(|n| line(n).to_string() + "\n")));
    let server = Server::start(&[&DNS[..], &["--load", path(&load)]].concat());
    for (kind, edns, room, least) in [
        ("A", None, 512, 3),
        ("A", Some(1232), 1232, 74),
        ("SRV", Some(1232), 1232, 18),
        ("A", Some(65000), 4096, 155),
    ] {
        let [first, second] = [(); 2]
            .map(|()| exchange(&server, &request(&format!("web.service.consul. {kind}"), edns)));
        let [one, other] = [&first, &second].map(|it| Message::from_vec(it).unwrap());
        assert!(
            first.len() <= room && (least..least + 6).contains(&one.answers.len()),
            "{kind} {edns:?}: {}",
            one.answers.len()
        );
        assert!(one.answers != other.answers && !one.metadata.truncation);
        assert_eq!(one.additionals.len(), if kind == "SRV" { one.answers.len() } else { 0 });
    }
    let mut stream = TcpStream::connect(server.dns.as_ref().unwrap()).unwrap();
    for (kind, least) in [("A", 1500), ("SRV", 500)] {
        let (request, mut length) = (request(&format!("web.service.consul. {kind}"), None), [0; 2]);
        stream.write_all(&[&(request.len() as u16).to_be_bytes()[..], &request].concat()).unwrap();
        stream.read_exact(&mut length).unwrap();
        let mut answer = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut answer).unwrap();
        assert!(Message::from_vec(&answer).unwrap().answers.len() >= least);
    }
    let cut_short = exchange(&server, &request("web.service.consul.", None)[..15]);
    assert_eq!(
        format!("{:?}", Message::from_vec(&cut_short).unwrap().metadata.response_code),
        "FormErr"
    );
}

#[test]
fn it_answers_by_the_anonymous_tokens_rules() {
    let server = with_tokens(&DNS);
    for name in ["web", "db"] {
        put(&server, ROOT, ("a", "10.0.0.1"), &json!({"Service": name}), "passing");
    }
    let answers = || {
        ["web.service.consul.", "db.service.consul.", "1.0.0.10.in-addr.arpa. PTR"]
            .map(|it| ask(&server, it))
    };
    assert_eq!(answers(), ["NXDomain"; 3]);
    let anonymous = json!([{"Name": "anonymous", "Rules": {"NodePrefix": {"": "read"}, "Service": {"web": "read"}}}]);
    server.ask("POST /v1/tokens", ROOT, &anonymous.to_string()).is(200, "");
    assert_eq!(answers(), ["10.0.0.1", "NXDomain", "a.node.dc1.consul."]);
    assert!(failure(&["serve", "--dns", "0.0.0.0:0"]).contains("--allow-unauthenticated"));
}
