//! Blocked queries: sharing, hanging up, restoring and shutting down.

use std::net::TcpStream;

use crate::support::{Answer, OWN_SPANS, Server, failure, file, path, watchpost};

fn block_on_web(server: &Server, count: usize) -> Vec<TcpStream> {
    let request = format!(
        "GET /v1/health/service/web?index={}",
        server.get("/v1/health/service/web").index()
    );
    let callers =
        (0..count).map(|n| server.send(&format!("{request}&wait={}s", 100 + n), "", "")).collect();
    server.until_metric("", &format!("blocked_queries {count}"));
    // Only the query reads the catalog, however many callers wait on it.
    server.until_armed("", 1);
    callers
}

#[test]
fn identical_queries_share_one_watch_and_all_get_the_change() {
    let server = Server::start(&[]);
    let callers = block_on_web(&server, 20);
    server.until_metric("", "distinct_blocked_queries 1");
    server.register("", "web", 80).is(200, "true");
    for caller in callers {
        assert_eq!(Answer::from(caller).json()[0]["Service"]["Port"], 80);
    }
    server.until_metric("", "wakeups_total 1");
}

#[test]
fn hanging_up_frees_the_watch() {
    let server = Server::start(&[]);
    drop(block_on_web(&server, 5));
    for metric in
        ["blocked_queries 0", "distinct_blocked_queries 0", &format!("armed_spans {OWN_SPANS}")]
    {
        server.until_metric("", metric);
    }
    server.until_armed("", 0);
}

#[test]
fn a_restore_answers_blocked_queries_and_a_bad_file_changes_nothing() {
    let (server, saved) = (Server::start(&[]), file("an older file"));
    let snapshot = |action| ["snapshot", action, path(&saved), "--http", &server.address];
    server.register("", "web", 80).is(200, "true");
    assert!(watchpost(&snapshot("save")).output().unwrap().status.success());
    server.register("", "web", 81).is(200, "true");

    let lost = server.get("/v1/health/service/web").index();
    let caller = block_on_web(&server, 1).remove(0);
    assert!(watchpost(&snapshot("restore")).output().unwrap().status.success());
    assert_eq!(Answer::from(caller).json()[0]["Service"]["Port"], 80);

    assert!(server.get(&format!("/v1/health/service/web?index={lost}")).index() < lost);

    let whole = std::fs::read(saved.path()).unwrap();
    std::fs::write(saved.path(), &whole[..whole.len() - 1]).unwrap();
    server.register("", "web", 82).is(200, "true");
    let error = failure(&snapshot("restore"));
    assert!(error.contains(path(&saved)) && error.contains("truncated"), "{error}");
    assert_eq!(server.get("/v1/catalog/service/web").json()[0]["ServicePort"], 82);
}

#[test]
fn blocked_queries_with_regexes_are_limited_until_some_leave() {
    let server = Server::start(&[]);
    let index = server.get("/v1/catalog/nodes").index();
    let path = |n| format!("/v1/catalog/nodes?index={index}&filter=Node+matches+n{n}");
    let callers =
        Vec::from_iter((0..256).map(|n| server.send(&format!("GET {}", path(n)), "", "")));
    server.until_metric("", "blocked_queries 256");
    server.get(&path(256)).is(429, "`matches`");
    drop(callers);
    server.until_metric("", "blocked_queries 0");
    server.get(&format!("{}&wait=1ms", path(256))).is(200, "[]");
}

#[cfg(unix)]
#[test]
fn sigterm_answers_blocked_queries_and_exits_cleanly() {
    use rustix::process::{Pid, Signal, kill_process};

    let mut server = Server::start(&[]);
    let (callers, _idle) = (block_on_web(&server, 3), server.raw(""));
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    callers.into_iter().for_each(|caller| Answer::from(caller).is(200, "[]"));
    assert!(server.process.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn a_query_that_sigterm_ends_is_told_not_to_ask_again_on_its_connection() {
    use rustix::process::{Pid, Signal, kill_process};

    let server = Server::start(&[]);
    let index = server.get("/v1/health/service/web").index();
    let request =
        format!("GET /v1/health/service/web?index={index} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let callers = Vec::from_iter((0..50).map(|_| server.raw(&request)));
    server.until_metric("", "blocked_queries 50");
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    for caller in callers {
        let answer = std::io::read_to_string(caller).unwrap();
        assert!(answer.contains("\r\nConnection: close\r\n"), "{answer}");
    }
}
