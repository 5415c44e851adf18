//! `--follow`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::json;

use super::{Move, node};
use crate::support::*;

struct Follower(Child, Receiver<String>);

impl Follower {
    fn start(it: &Move) -> Self {
        let mut command = it.command(&["--follow"]);
        let mut process =
            command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().expect("it starts");
        let (log, (lines, logged)) =
            (BufReader::new(process.stderr.take().expect("it is piped")), channel());
        std::thread::spawn(move || {
            log.lines().map_while(Result::ok).try_for_each(|it| lines.send(it))
        });
        let follower = Self(process, logged);
        follower.until("following Consul");
        follower
    }

    #[track_caller]
    fn until(&self, text: &str) {
        while !self.1.recv_timeout(PATIENCE).expect(text).contains(text) {}
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn it_follows_through_outages_restores_and_its_own_restart() {
    let it = Move::new();
    let empty = file("");
    let snapshot = |action| {
        let arguments = ["snapshot", action, path(&empty), "--http", &it.server.address];
        assert!(watchpost(&arguments).output().unwrap().status.success());
    };
    snapshot("save");
    let follower = Follower::start(&it);
    it.run(&[], false, &["another import is using it"]);
    it.consul.set_nodes(json!([node("a", &["db", "web"], "passing")]));
    follower.until("created=5");
    it.consul.set("config/service-defaults", json!([{"Kind": "service-defaults", "Name": "web"}]));
    follower.until("created=1");
    snapshot("restore");
    follower.until("created=6");

    it.consul.fail("internal/ui/nodes", 500, "No cluster leader");
    follower.until("not being kept current");
    assert_eq!(it.instances("a"), json!(["db", "web"]));
    it.consul.set_nodes(json!([node("a", &["db", "web"], "critical")]));
    follower.until("updated=2");
    assert_eq!(it.server.get("/v1/health/service/web?passing").json(), json!([]));

    drop(follower);
    it.consul.set_nodes(json!([node("a", &["web"], "critical")]));
    let follower = Follower::start(&it);
    assert_eq!(it.instances("a"), json!(["web"]));

    it.consul.set("connect/ca/roots", json!({"TrustDomain": "second.consul"}));
    it.consul.set_nodes(json!([]));
    follower.until("has lost its state");
    assert_eq!(it.instances("a"), json!(["web"]));
}
