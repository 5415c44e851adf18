//! `watchpost import`, from a stand-in. `scripts/check-import.py` runs it against Consul itself.

mod consul;
mod follow;
mod mesh;
mod nodes;
mod races;
mod refusals;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::consul::Consul;
use crate::relay::Relay;
use crate::support::*;

struct Move {
    consul: Consul,
    server: Server,
    /// Between the import and the server.
    relay: Option<Relay>,
    folder: TempDir,
}

impl Move {
    fn new() -> Self {
        Self::to(Server::start(&[]))
    }

    fn to(server: Server) -> Self {
        let folder = TempDir::new().expect("there is a temporary folder");
        Self { consul: Consul::start(), server, relay: None, folder }
    }

    fn state(&self) -> PathBuf {
        self.folder.path().join("watchpost-import.json")
    }

    fn command(&self, flags: &[&str]) -> Command {
        let to = self.relay.as_ref().map_or(&self.server.address, |relay| &relay.address);
        let sides = ["import", "--from", &self.consul.address, "--http", to];
        let mut command = watchpost(&[&sides, flags].concat());
        command.current_dir(self.folder.path());
        command
    }

    /// Gives all that it prints, with runs of spaces as one.
    #[track_caller]
    fn run(&self, flags: &[&str], succeeds: bool, expected: &[&str]) -> String {
        let output = self.command(flags).output().expect("it runs");
        let text = String::from_utf8([output.stdout, output.stderr].concat()).expect("it is text");
        let text = Vec::from_iter(text.split(' ').filter(|it| !it.is_empty())).join(" ");
        assert_eq!(output.status.success(), succeeds, "{text}");
        assert!(expected.iter().all(|it| text.contains(it)), "{expected:?} in {text}");
        assert!(!text.contains("s3cret"), "{text}");
        text
    }

    /// The IDs of a node's instances, or null if there is no such node.
    fn instances(&self, node: &str) -> Value {
        let found = self.server.get(&format!("/v1/catalog/node-services/{node}")).json();
        if found["Node"].is_null() { Value::Null } else { column(&found["Services"], "/ID") }
    }

    fn last_index(&self) -> String {
        let metrics = self.server.ask("GET /metrics", ROOT, "").body;
        metrics
            .lines()
            .find(|it| it.starts_with("watchpost_last_index"))
            .expect("it is there")
            .into()
    }
}

/// A row of Consul's dump, with a check in `status` for each instance.
fn node(name: &str, services: &[&str], status: &str) -> Value {
    let instance =
        |id: &&str| json!({"ID": id, "Service": id, "Port": 80, "Proxy": {"Expose": {}}});
    let check = |id: &&str| {
        let probe = json!({"HTTP": "http://localhost/", "Header": {"Key": ["s3cret"]}});
        json!({"Node": name, "CheckID": format!("of-{id}"), "ServiceID": id, "Status": status, "Definition": probe})
    };
    json!({
        "ID": "", "Node": name, "Address": "127.0.0.1", "Meta": null,
        "Services": Vec::from_iter(services.iter().map(instance)),
        "Checks": Vec::from_iter(services.iter().map(check)),
    })
}
