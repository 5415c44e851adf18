//! Keeps a view of the service `web` from its events, while another thread changes the catalog.
//!
//! Run it with `cargo run --example stream_health`.

use std::collections::BTreeMap;
use std::error::Error;

use watchpost::stream::{Event, HealthOp, Publisher, Subscribe};
use watchpost::{Catalog, Check, CheckStatus, Deregistration, Node, Registration, Service};

fn web_on(node: &str, status: CheckStatus) -> Registration {
    let host = Registration::new(Node::new(node, "10.0.0.1"));
    host.with_service(Service::new("web")).with_check(Check::new("alive", status))
}

fn main() -> Result<(), Box<dyn Error>> {
    let catalog = Catalog::new();
    catalog.apply(web_on("a", CheckStatus::Passing))?;
    let publisher = Publisher::new(&catalog);
    let mut events = publisher.health().subscribe(Subscribe::to("web".into()))?;

    let writer = std::thread::spawn(move || {
        catalog.apply(web_on("b", CheckStatus::Passing))?;
        catalog.apply(web_on("a", CheckStatus::Critical))?;
        catalog.apply(Deregistration::node("a"))?;
        catalog.apply(Deregistration::node("b"))
    });

    let mut view = BTreeMap::new();
    loop {
        match events.recv()? {
            Event::NewSnapshotToFollow => view.clear(),
            Event::EndOfSnapshot { index, .. } => println!("{index}: the snapshot is complete"),
            Event::Batch { index, payloads, .. } => {
                for event in payloads {
                    let key = format!("{}/{}", event.row.node.name, event.row.service.id);
                    match event.op {
                        HealthOp::Register => view.insert(key, event.row.status()),
                        HealthOp::Deregister => view.remove(&key),
                    };
                }
                println!("{index}: {view:?}");
                if view.is_empty() {
                    break;
                }
            }
            _ => {}
        }
    }
    writer.join().expect("the writer does not panic")?;
    Ok(())
}
