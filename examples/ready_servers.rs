//! Prints the list of ready servers as the cluster and the catalog change.
//!
//! Run it with `cargo run --example ready_servers`.

use std::error::Error;

use watchpost::ready_servers::{MemberStatus, ReadyServerList, ReadyServers, ServerState};
use watchpost::stream::{Event, Publisher, StreamError, Subscribe, Subscription};
use watchpost::{Catalog, Node, NodeId, Registration, Service};

fn main() -> Result<(), Box<dyn Error>> {
    let catalog = Catalog::new();
    let publisher = Publisher::new(&catalog);
    let ready = ReadyServers::new(&publisher)?;
    let [a, b] = [1, 2].map(|n| ServerState::new(NodeId::from_u128(n), format!("10.0.0.{n}:8300")));

    ready.update(vec![a.clone(), b.clone()]);
    let mut lists = ready.topic().subscribe(Subscribe::to(()))?;
    print_next("at the start", &mut lists)?;

    // A change to the catalog needs no call to `update`.
    let node = Node::new("a", "10.0.0.1").with_id(a.id).with_tagged_address("wan", "2001:db8::1");
    let service = Service::new("consul").with_meta("grpc_port", "8502");
    catalog.apply(Registration::new(node).with_service(service))?;
    print_next("after the first one registers", &mut lists)?;

    ready.update(vec![a, b.with_status(MemberStatus::Failed)]);
    print_next("after the second one fails", &mut lists)?;
    Ok(())
}

fn print_next(when: &str, lists: &mut Subscription<ReadyServerList>) -> Result<(), StreamError> {
    loop {
        let Event::Batch { payloads, .. } = lists.recv()? else { continue };
        println!("{when}:");
        for server in &payloads[0].servers {
            let (wan, port) = (server.address_for(true), server.grpc_port);
            println!("  {}, on the WAN {wan}, gRPC port {port}", server.address);
        }
        return Ok(());
    }
}
