//! Prints the snapshot of `web`'s sidecar as its upstream `db` fails over to `dc2` and back.
//!
//! Run it with `cargo run --example sidecar_failover`.

use std::error::Error;
use std::io::Write;
use std::sync::Arc;

use watchpost::certificates::BuiltinCa;
use watchpost::config::ConfigEntry;
use watchpost::federation::LinkedCatalogs;
use watchpost::mesh::{Proxy, Upstream};
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, ProxySnapshot, SourceOptions};
use watchpost::{Catalog, Check, CheckStatus, Node, Registration, Service};

const RESOLVER: &str =
    r#"{"Kind": "service-resolver", "Name": "db", "Failover": {"*": {"Datacenters": ["dc2"]}}}"#;

fn db_on(node: &str, address: &str, status: CheckStatus) -> Registration {
    Registration::new(Node::new(node, address))
        .with_service(Service::connect_proxy("db-proxy", "db").with_port(21000))
        .with_check(Check::new("alive", status))
}

fn print(snapshot: &ProxySnapshot, out: &mut impl Write) -> std::io::Result<()> {
    for upstream in &snapshot.upstreams {
        let (proxy, port) = (&snapshot.service.id, upstream.config.local_bind_port);
        writeln!(out, "{proxy} reaches {} on port {port}:", upstream.id)?;
        for target in &upstream.targets {
            let mark = if upstream.serving().contains(&target) { "->" } else { "  " };
            for row in target.endpoints.as_deref().unwrap_or_default() {
                writeln!(out, "{mark} {} {} {}", target.id, row.best_address(false), row.status())?;
            }
        }
    }
    Ok(())
}

fn run(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let (dc1, dc2) = (Catalog::new(), Catalog::new());
    dc1.apply(db_on("db-1", "10.1.0.2", CheckStatus::Passing))?;
    dc2.apply(db_on("db-2", "10.2.0.2", CheckStatus::Passing))?;
    dc1.apply(serde_json::from_str::<ConfigEntry>(RESOLVER)?)?;
    let calls_db = Proxy::new("web").with_upstream(Upstream::new("db").with_local_bind_port(5432));
    let web = Service::connect_proxy("web-proxy", "web").with_port(21000).with_proxy(calls_db);
    dc1.apply(Registration::new(Node::new("web-1", "10.1.0.1")).with_service(web))?;

    let options = ManagerOptions::new("dc1", Arc::new(BuiltinCa::new(&dc1)))
        .with_datacenters(Arc::new(LinkedCatalogs::new().with_catalog("dc2", &dc2)));
    let source = ConfigSource::new(&Manager::new(&dc1, options), SourceOptions::new());
    let mut watch = source.watch("web-1", "web-proxy", None)?;

    // The first snapshot does not wait for other datacenters.
    let mut snapshot = watch.recv()?;
    while snapshot.upstreams[0].targets.iter().any(|target| target.endpoints.is_none()) {
        snapshot = watch.recv()?;
    }
    print(&snapshot, out)?;

    for status in [CheckStatus::Critical, CheckStatus::Passing] {
        writeln!(out, "\ndb-1 turns {status}.")?;
        dc1.apply(db_on("db-1", "10.1.0.2", status))?;
        print(&*watch.recv()?, out)?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    run(&mut std::io::stdout())
}

#[test]
fn calls_go_to_the_other_datacenter_and_back() {
    let mut out = Vec::new();
    run(&mut out).unwrap();
    let printed = String::from_utf8(out).unwrap();
    let serving = Vec::from_iter(printed.lines().filter_map(|line| line.strip_prefix("-> ")));
    let near = "db.default.default.dc1 10.1.0.2:21000 passing";
    assert_eq!(serving, [near, "db.default.default.dc2 10.2.0.2:21000 passing", near]);
}
