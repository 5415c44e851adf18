//! Namespaces, partitions and peers go with their last record, and no index falls for it.

use watchpost::mesh::VirtualIp;
use watchpost::{
    Catalog, CatalogView, Command, Deregistration, Edition, Registration, Scope, Service,
};

use crate::support::*;

fn rows(catalog: &Catalog) -> usize {
    catalog.stats().tables.iter().map(|table| table.rows).sum()
}

/// Uses a partition, a namespace and a peer, and empties them again.
fn visit(name: &str) -> [Command; 6] {
    let web = Service::new("web").with_namespace(name);
    let away = Registration::new(node("a").with_partition(name)).with_service(web.clone());
    [
        away.with_check(passing("alive").for_service("web")).into(),
        Deregistration::node("a").in_scope(&Scope::local().with_partition(name)).into(),
        host("a").with_service(web).into(),
        Deregistration::service("a", "web").in_scope(&Scope::local().with_namespace(name)).into(),
        import(name, on("far", "db")),
        Deregistration::node("far").in_scope(&Scope::peer(name)).into(),
    ]
}

#[test]
fn emptied_places_leave_no_rows() {
    let catalog = Catalog::new();
    let rows_after = |name: &str| {
        visit(name).into_iter().for_each(|command| _ = catalog.apply(command).unwrap());
        rows(&catalog)
    };
    let first = rows_after("first");
    (0..20).for_each(|n| assert_eq!(rows_after(&format!("n{n}")), first));

    // The first edition keeps them, and the next place to be freed takes them along.
    let old = Catalog::new();
    visit("old").into_iter().for_each(|command| _ = old.replay(Edition::V1, command).unwrap());
    assert!(rows(&old) > first + 20);
    visit("new").into_iter().for_each(|command| _ = old.apply(command).unwrap());
    assert_eq!(rows(&old), first);
}

#[test]
fn no_index_falls_and_no_change_is_missed_as_places_come_and_go() {
    type Query = fn(CatalogView<'_, '_>) -> (u64, usize);
    let queries: [Query; 6] = [
        |view| index_and_len(view.health("web")),
        |view| index_and_len(view.service_nodes("db")),
        |view| index_and_len(view.checks()),
        |view| index_and_len(view.nodes()),
        |view| index_and_len(view.typical_service_names()),
        |view| index_and_len(view.service_dump()),
    ];
    let parts = ["", "x", "*"];
    let scopes = ["", "x"].into_iter().flat_map(|peer| {
        parts.map(|partition| {
            parts.map(|ns| Scope::peer(peer).with_partition(partition).with_namespace(ns))
        })
    });
    let (catalog, scopes) = (Catalog::new(), Vec::from_iter(scopes.flatten()));
    let read_all = || {
        let each = scopes.iter().flat_map(|scope| queries.map(|query| (scope, query)));
        Vec::from_iter(each.map(|(scope, query)| {
            let watch = watchpost::WatchSet::new();
            (query(catalog.read().watching(&watch).in_scope(scope)), watch, scope)
        }))
    };
    let editions = [Edition::V1, Edition::V2, Edition::V2, Edition::V1, Edition::V2];
    for (edition, command) in
        editions.into_iter().flat_map(|it| visit("x").map(|command| (it, command)))
    {
        let before = read_all();
        let index = catalog.replay(edition, command).unwrap().index;
        for ((old, watch, scope), (new, ..)) in before.into_iter().zip(read_all()) {
            assert!(new.0 >= old.0, "{scope:?} fell at {index}");
            assert!(new.1 == old.1 || new.0 == index && woke(&watch), "{scope:?} at {index}");
        }
    }
}

#[test]
fn virtual_ips_that_come_back_leave_no_rows() {
    let catalog = catalog_with(2, Command::set_system_metadata(VirtualIp::SWITCH, "true"));
    let rows_after = |services: usize| {
        for n in 0..services {
            catalog
                .apply(host("a").with_service(proxy(&format!("p{n}"), &format!("s{n}"))))
                .unwrap();
        }
        catalog.apply(Deregistration::node("a")).unwrap();
        rows(&catalog)
    };
    assert_eq!(rows_after(1), rows_after(30));
}
