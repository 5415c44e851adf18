//! One durable server.

use std::slice;

use rustix::process::Signal;
use serde_json::json;

use super::load::Load;
use super::member::Member;
use super::until;
use crate::support::{column, failure};

#[test]
fn a_killed_server_keeps_what_it_acknowledged_and_shares_its_folder_with_nobody() {
    let mut server = Member::new("alone");
    server.add_flags(&["--compact-after", "50"]);
    server.start();
    let roots = server.client.get("/v1/connect/ca/roots").json();
    let load = Load::on(slice::from_ref(&server));
    // Before the first snapshot, and after some.
    for (writes, compacted) in [(5, 0), (120, 50), (30, 50)] {
        load.until_more(writes, &[0]);
        until("the log is cut", || server.client.metric("raft_compacted_entry") >= Some(compacted));
        server.kill();
        server.start();
    }
    let folder = server.folder();
    let second = ["serve", "--http", "127.0.0.1:0", "--data-dir", folder.to_str().unwrap()];
    assert!(failure(&second).contains("another server is using it"));
    load.until_more(5, &[0]);
    load.assert_kept_by([&server]);
    assert_eq!(server.client.get("/v1/connect/ca/roots").json(), roots);

    let before = server.client.snapshot();
    server.signal(Signal::TERM);
    assert!(server.until_exit().success());
    server.start();
    assert!(server.client.snapshot() == before, "a restart changed the catalog");
}

#[test]
fn a_write_that_cannot_reach_the_disk_is_not_acknowledged_and_stops_the_server() {
    let mut server = Member::new("alone");
    server.start();
    server.client.register("web", 80);
    server.kill();
    let size = server.folder().join("log.redb").metadata().unwrap().len();
    server.start_with_files_up_to(size + (256 << 10));

    let mut acknowledged = Vec::new();
    let refusal = loop {
        assert!(acknowledged.len() < 1000, "the disk never filled");
        let id = format!("big-{:04}", acknowledged.len());
        let tags = Vec::from_iter((0..200).map(|n| format!("{n:0250}")));
        let service = json!({"Service": "big", "ID": id, "Tags": tags});
        let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": service});
        match server.client.ask_once("PUT /v1/catalog/register", body.to_string()) {
            Some(answer) if answer.status == 200 => acknowledged.push(json!(id)),
            other => break other,
        }
    };
    refusal.inspect(|answer| answer.is(503, ""));
    assert_eq!(server.until_exit().code(), Some(1));
    for part in [server.folder().to_str().unwrap(), "could not write the log", "File too large"] {
        assert!(server.log().contains(part), "it does not say {part:?}");
    }

    server.start();
    let ids = column(&server.client.get("/v1/catalog/service/big").json(), "/ServiceID");
    assert!(!acknowledged.is_empty() && ids.as_array().unwrap().starts_with(&acknowledged));
    assert_eq!(server.client.ports("web"), json!([80]));
    server.client.register("web", 81);
}
