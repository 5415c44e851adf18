//! Two catalogs in one process peer, and one imports a service from the other.
//!
//! Run it with `cargo run --example peering --features ca`.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use futures_lite::future::block_on;
use watchpost::certificates::BuiltinCa;
use watchpost::config::{Consumer, ExportedService, ExportedServices};
use watchpost::peering::{Invitation, LocalTransport, PeeringOptions, Peerings};
use watchpost::{Catalog, CatalogView, Node, Registration, Scope, Service, WatchSet};

fn main() -> Result<(), Box<dyn Error>> {
    run(|line| println!("{line}"))
}

fn run(mut say: impl FnMut(String)) -> Result<(), Box<dyn Error>> {
    let network = LocalTransport::new();
    let start = |datacenter: &str| {
        let catalog = Catalog::new();
        let authority = Arc::new(BuiltinCa::new(&catalog));
        let options = PeeringOptions::new(datacenter, Arc::new(network.clone()), authority);
        (Peerings::start(&catalog, options), catalog)
    };
    let ((east_peerings, east), (west_peerings, west)) = (start("dc-east"), start("dc-west"));
    let _listening = network.listen("east:8502", &east_peerings);

    // Each side chooses its own name for the other.
    let invitation = Invitation::new("west").with_address("east:8502");
    let token = block_on(east_peerings.generate_token(invitation))?;
    block_on(west_peerings.establish("east", token.reveal(), BTreeMap::new()))?;

    let from_east = Scope::peer("east");
    let imported = |view: CatalogView<'_, '_>| {
        let rows = view.in_scope(&from_east).health("db").value;
        Vec::from_iter(rows.iter().map(|row| row.best_address(true).to_string()))
    };
    let host = Registration::new(Node::new("host-1", "10.0.0.1"));
    east.apply(host.clone().with_service(Service::new("db").with_port(5432)))?;
    let mut seen = Vec::new();

    let db = ExportedService::new("db").with_consumer(Consumer::new("west"));
    east.apply(ExportedServices::new().with_service(db))?;
    seen = next(&west, &seen, imported);
    say(format!("exported: {seen:?}"));

    east.apply(host.with_service(Service::new("db").with_port(6432)))?;
    seen = next(&west, &seen, imported);
    say(format!("changed: {seen:?}"));

    east.apply(ExportedServices::new())?;
    seen = next(&west, &seen, imported);
    say(format!("withdrawn: {seen:?}"));

    let state = |view: CatalogView<'_, '_>| view.peering("east").value.map(|it| it.state);
    let before = state(west.read().view());
    block_on(east_peerings.delete("west"))?;
    say(format!("deleted: {:?}", next(&west, &before, state)));
    Ok(())
}

/// Waits until `query` gives something other than `last`.
fn next<T: PartialEq>(catalog: &Catalog, last: &T, query: impl Fn(CatalogView<'_, '_>) -> T) -> T {
    loop {
        let watch = WatchSet::new();
        let now = query(catalog.read().watching(&watch));
        if now != *last {
            return now;
        }
        watch.wait();
    }
}

#[test]
fn the_import_follows_the_export() {
    let mut lines = Vec::new();
    run(|line| lines.push(line)).unwrap();
    let expected = [
        r#"exported: ["10.0.0.1:5432"]"#,
        r#"changed: ["10.0.0.1:6432"]"#,
        "withdrawn: []",
        "deleted: Some(Terminated)",
    ];
    assert_eq!(lines, expected);
}
