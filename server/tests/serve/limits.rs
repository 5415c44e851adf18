//! Large requests and answers, and indexes that another process gave out.

use std::io::{Read, Write};

use serde_json::json;

use crate::support::{Answer, Server, file, path, watchpost};

const WEB: &str = "/v1/health/service/web";
const PROXY: &str = "/v1/proxy/a/web-proxy";

fn register_proxy(server: &Server) {
    let proxy = json!({"Service": "web-proxy", "Kind": "connect-proxy", "Port": 21000, "Proxy": {"DestinationServiceName": "web"}});
    let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": proxy});
    server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "true");
}

#[test]
fn an_index_from_before_a_restart_is_answered_at_once() {
    let start = |port| {
        let server = Server::start(&[]);
        server.register("", "web", port).is(200, "true");
        register_proxy(&server);
        server
    };
    let (entry, old) = ("/v1/config/service-defaults/web", start(80));
    old.configure("", &json!({"Kind": "service-defaults", "Name": "web"})).is(200, "true");
    let seen = [WEB, PROXY, entry].map(|path| format!("{path}?index={}", old.get(path).index()));
    drop(old);

    // The same number of writes must not lead to the same index.
    let new = start(81);
    assert_eq!(new.get(&seen[0]).json()[0]["Service"]["Port"], 81);
    assert_eq!(new.get(&seen[1]).status, 200);
    assert_eq!(new.get(&seen[2]).status, 404);
}

#[test]
fn an_index_that_is_ahead_is_answered_at_once() {
    let folder = tempfile::tempdir().unwrap();
    for flags in [&[][..], &["--data-dir", folder.path().to_str().unwrap()]] {
        let server = Server::start(flags);
        register_proxy(&server);
        for path in [WEB, PROXY] {
            let index = server.get(path).index();
            for mode in ["", "&stale"] {
                assert_eq!(
                    server.get(&format!("{path}?index={}{mode}", index + 1000)).index(),
                    index
                );
            }
        }
    }
}

#[test]
fn a_proxy_that_outlives_a_durable_server_is_told_of_a_new_deny() {
    let folder = tempfile::tempdir().unwrap();
    let start = || Server::start(&["--data-dir", folder.path().to_str().unwrap()]);
    let old = start();
    register_proxy(&old);
    let seen = old.get(PROXY).index();
    drop(old);
    let new = start();
    let deny = json!({"Kind": "service-intentions", "Name": "web", "Sources": [{"Name": "intruder", "Action": "deny"}]});
    new.configure("", &deny).is(200, "true");
    new.get(&format!("{PROXY}?index={seen}")).is(200, "intruder");
}

#[test]
fn a_blocked_query_that_outgrows_the_small_ones_is_still_answered_whole() {
    let server = Server::start(&[]);
    let caller = server.block_on("/v1/health/state/any");
    let register = |node: &str, checks: usize| {
        let checks = Vec::from_iter((0..checks).map(|n| json!({"Name": format!("c{n}")})));
        let body = json!({"Node": node, "Address": "127.0.0.1", "Checks": checks});
        server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "true");
    };
    let count = |answer: Answer| answer.json().as_array().unwrap().len();
    register("a", 9000);
    assert_eq!(count(caller.into()), 9001);

    // Few rows are in the answer, but all are gone through.
    let filtered = "/v1/health/state/any?filter=Node==b";
    let caller =
        server.send(&format!("GET {filtered}&index={}", server.get(filtered).index()), "", "");
    server.until_metric("", "blocked_queries 1");
    register("b", 2);
    assert_eq!(count(caller.into()), 2);
    displace_kept_answers(&server);
    server.until_metric("", "answer_bytes 0");
    server.until_armed("", 0);
}

#[test]
fn unread_answers_hold_bounded_memory_and_arrive_whole_later() {
    let rows = (0..16).map(|n| json!({"Node": format!("n{n}"), "Address": "127.0.0.1", "NodeMeta": {"k": "x".repeat(1_000_000)}}));
    let rows = file(&Vec::from_iter(rows.map(|row| row.to_string())).join("\n"));
    let server = Server::start(&["--load", path(&rows)]);
    // In HTTP/1.0, a streamed body is not cut into chunks.
    let ask = |n| {
        server.raw(&format!(
            "GET /v1/catalog/nodes?filter=Node!=x{n} HTTP/1.0\r\nHost: localhost\r\n\r\n"
        ))
    };
    let callers = Vec::from_iter((0..10).map(ask));
    callers.iter().for_each(|caller| _ = caller.peek(&mut [0]).unwrap());

    let metrics = server.get("/metrics").body;
    let held = metrics.lines().find_map(|line| line.strip_prefix("watchpost_answer_bytes "));
    assert!((1..=128 << 20).contains(&held.unwrap().parse::<usize>().unwrap()), "{held:?}");
    let answers = Vec::from_iter(callers.into_iter().map(Answer::from));
    assert!(answers.iter().any(|it| !it.head.contains("content-length")));
    assert!(answers.iter().all(|it| it.status == 200 && it.body == answers[0].body));
    assert!(answers[0].body.len() > 16_000_000);
    displace_kept_answers(&server);
    server.until_metric("", "answer_bytes 0");
}

/// Makes as many large reads with empty answers as the server keeps.
fn displace_kept_answers(server: &Server) {
    let checks = Vec::from_iter((0..600).map(|n| json!({"Name": format!("c{n}")})));
    let body = json!({"Node": "many", "Address": "127.0.0.1", "Checks": checks});
    server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "true");
    for n in 0..64 {
        server.get(&format!("/v1/health/node/many?filter=Node==x{n}")).is(200, "[]");
    }
}

#[test]
fn a_registration_past_a_limit_never_reaches_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(&["--data-dir", folder.path().to_str().unwrap()]);
    let tags = Vec::from_iter((0..20_000).map(|n| format!("t{n}")));
    let checks =
        Vec::from_iter((0..2000).map(|n| json!({"Name": format!("c{n}"), "ServiceID": "web"})));
    let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": {"Service": "web", "Tags": tags}, "Checks": checks});
    server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(400, "limit of 4194304");
    server.get(WEB).is(200, "[]");
}

#[test]
fn headers_past_the_limit_are_refused_however_they_arrive() {
    let server = Server::start(&[]);
    for (length, status) in [(65_000, 200), (65_537, 431), (100_000, 431), (2_000_000, 431)] {
        let head = "GET /v1/status/leader HTTP/1.1\r\nHost: localhost\r\nConnection: close";
        let request = format!("{head}\r\nPadding: {}\r\n\r\n", "x".repeat(length));
        assert_eq!(Answer::from(server.raw(&request)).status, status, "{length}");
    }
}

#[test]
fn a_client_that_sends_all_of_an_oversize_body_first_reads_its_refusal() {
    let (server, body) = (Server::start(&[]), vec![b' '; 32 << 20]);
    let chunked = format!("Transfer-Encoding: chunked\r\n\r\n{:x}\r\n", body.len());
    for framing in [format!("Content-Length: {}\r\n\r\n", body.len()), chunked] {
        let mut client =
            server.raw(&format!("PUT /v1/txn HTTP/1.1\r\nHost: localhost\r\n{framing}"));
        client.write_all(&body).unwrap();
        let mut answer = String::new();
        client.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");
    }
}

#[test]
fn a_write_after_a_restore_gets_no_index_that_a_client_holds() {
    let (folder, saved) = (tempfile::tempdir().unwrap(), file(""));
    for flags in [&[][..], &["--data-dir", folder.path().to_str().unwrap()]] {
        let server = Server::start(flags);
        let snapshot = |action| {
            let command = ["snapshot", action, path(&saved), "--http", &server.address];
            assert!(watchpost(&command).output().unwrap().status.success());
        };
        server.register("", "web", 80).is(200, "true");
        snapshot("save");
        let held = Vec::from_iter((81..90).map(|port| {
            server.register("", "web", port).is(200, "true");
            server.get(WEB).index()
        }));
        snapshot("restore");
        server.register("", "web", 90).is(200, "true");
        assert!(server.get(WEB).index() > held[8]);
        for index in held {
            let rows = server.get(&format!("{WEB}?index={index}")).json();
            assert_eq!(rows[0]["Service"]["Port"], 90);
        }
    }
}

#[test]
fn unfinished_uploads_of_tokens_hold_up_no_write() {
    let server = Server::start(&[]);
    let head = "PUT /v1/tokens HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue";
    let upload = |_| {
        let mut client = server.raw(&format!("{head}\r\nContent-Length: 9\r\n\r\n"));
        // The server asks for the body once it is reading it.
        client.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
        client
    };
    // More than tokio has threads for blocking work.
    let uploads = Vec::from_iter((0..520).map(upload));
    server.register("", "web", 80).is(200, "true");
    uploads[0].set_nonblocking(true).unwrap();
    assert!(uploads[0].peek(&mut [0]).is_err(), "the write waited for an upload to time out");
}

#[test]
fn a_match_does_not_repeat_intentions_without_limit() {
    let server = Server::start(&[]);
    let source =
        |n| json!({"Name": format!("web{n}"), "Action": "deny", "Description": "x".repeat(500)});
    let sources = Vec::from_iter((0..300).map(source));
    let entry = json!({"Kind": "service-intentions", "Name": "*", "Sources": sources});
    server.configure("", &entry).is(200, "true");
    let matching = |count| {
        let names = String::from_iter((0..count).map(|n| format!("&name=s{n}")));
        server.get(&format!("/v1/connect/intentions/match?by=destination{names}"))
    };
    assert_eq!(matching(2).json()["s1"][0]["SourceName"], "web0");
    matching(128).is(400, "limit of 16 MiB");
}

#[test]
fn writes_that_come_at_once_do_not_pass_a_limit_together() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(&["--data-dir", folder.path().to_str().unwrap()]);
    let service = json!({"Service": "web", "Tags": ["x".repeat(500_000)]});
    let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": service});
    server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "true");
    let callers = Vec::from_iter((0..50).map(|n| {
        let checks = [0, 1].map(|m| json!({"Name": format!("c{n}-{m}"), "ServiceID": "web"}));
        let body = json!({"Node": "a", "Address": "127.0.0.1", "Checks": checks});
        server.send("PUT /v1/catalog/register", "", &body.to_string())
    }));
    let answers = callers.into_iter().map(Answer::from);
    assert_eq!(answers.filter(|it| it.status == 200).count(), 4);
}

#[test]
fn only_a_few_unread_answers_hold_a_copy_of_their_rows() {
    let service = |n| json!({"Service": format!("s{n}"), "Tags": ["x".repeat(1_000_000)]});
    let rows = (0..32).map(|n| json!({"Node": "a", "Address": "127.0.0.1", "Service": service(n)}));
    let rows = file(&Vec::from_iter(rows.map(|row| row.to_string())).join("\n"));
    let server = Server::start(&["--load", path(&rows)]);
    // Four fit the budget for encoded answers, four have seats, and the last takes one of those.
    let callers = Vec::from_iter((0..9).map(|n| {
        // Equal reads would share one body.
        let path = format!("/v1/catalog/services?filter=Node!=b{n}");
        let caller = server.raw(&format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n"));
        caller.peek(&mut [0]).unwrap();
        caller
    }));
    let are_whole =
        Vec::from_iter(callers.into_iter().map(|it| Answer::from(it).body.ends_with('}')));
    assert!(are_whole[8] && are_whole.contains(&false), "{are_whole:?}");
}
