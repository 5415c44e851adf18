//! Virtual IPs, the list of typical services' names, and peers' trust bundles.

use watchpost::certificates::TrustBundle;
use watchpost::mesh::{Connect, VirtualIp};
use watchpost::{
    ApplyError, Catalog, Command, Deregistration, Registration, Scope, Service, ServiceAddress,
    Verb, WatchSet,
};

use crate::support::*;

fn switch(value: &str) -> Command {
    Command::set_system_metadata(VirtualIp::SWITCH, value)
}

fn switched_on() -> Catalog {
    catalog_with(2, switch("true"))
}

/// The proxy's ID is `<destination>-proxy`.
fn sidecar(node: &str, destination: &str) -> Registration {
    host(node).with_service(proxy(&format!("{destination}-proxy"), destination))
}

/// Each as `service address`.
fn held_in(catalog: &Catalog, scope: &Scope) -> Vec<String> {
    let held = catalog.read().view().in_scope(scope).virtual_ips().value;
    held.iter().map(|it| format!("{} {}", it.service, it.address)).collect()
}

fn held(catalog: &Catalog) -> Vec<String> {
    held_in(catalog, &Scope::local())
}

/// The tagged address of each instance with the given name.
fn tags(catalog: &Catalog, service: &str) -> Vec<Option<ServiceAddress>> {
    let rows = catalog.ask(|view| view.health(service)).value;
    rows.iter().map(|row| row.service.tagged_addresses.get(VirtualIp::TAG).cloned()).collect()
}

fn tag(address: &str, port: u16) -> Option<ServiceAddress> {
    Some(ServiceAddress::new(address, port))
}

fn through_a_file(catalog: &Catalog) -> Catalog {
    let mut file = Vec::new();
    catalog.read().write_to(&mut file).expect("memory takes the snapshot");
    Catalog::read_from(&file[..]).expect("the snapshot is sound")
}

#[test]
fn proxies_and_native_instances_get_one_address_for_each_name() {
    let catalog = switched_on();
    let native = Service::new("db").with_port(5432).with_connect(Connect::new().with_native(true));
    catalog.at(3, on("n1", "plain"));
    catalog.at(4, sidecar("n1", "web"));
    catalog.at(5, host("n1").with_service(native));
    catalog.at(6, sidecar("n2", "WEB"));
    catalog.at(7, sidecar("n2", "db"));
    assert_eq!(held(&catalog), ["db 240.0.0.2", "web 240.0.0.1"]);
    assert_eq!(tags(&catalog, "plain"), [None]);
    assert_eq!(tags(&catalog, "web-proxy"), vec![tag("240.0.0.1", 21000); 2]);
    assert_eq!(tags(&catalog, "db"), [tag("240.0.0.2", 5432)]);
    assert_eq!(tags(&catalog, "db-proxy"), [tag("240.0.0.2", 21000)]);
    let web = catalog.ask(|view| view.virtual_ip("Web"));
    assert_eq!((web.index, web.value), (5, Some([240, 0, 0, 1].into())));
}

#[test]
fn counting_carries_into_the_next_byte() {
    let catalog = switched_on();
    for n in 1..=257 {
        catalog.apply(sidecar("n1", &format!("s{n:03}"))).unwrap();
    }
    assert_eq!(held(&catalog)[254..], ["s255 240.0.0.255", "s256 240.0.1.0", "s257 240.0.1.1"]);
}

#[test]
fn each_peer_and_namespace_has_its_own_address_for_a_name() {
    let catalog = switched_on();
    catalog.at(3, sidecar("n1", "web"));
    catalog.at(4, import("east", sidecar("n1", "web")));
    catalog.at(5, import("west", sidecar("n1", "web")));
    catalog.at(6, host("n1").with_service(proxy("p", "web").with_namespace("shop")));
    catalog.at(7, Deregistration::node("n1").in_scope(&Scope::peer("east")));
    assert_eq!(held(&catalog), ["web 240.0.0.1"]);
    assert_eq!(held_in(&catalog, &Scope::peer("east")), [""; 0]);
    assert_eq!(held_in(&catalog, &Scope::peer("WEST")), ["web 240.0.0.3"]);
    let everywhere = Scope::local().with_namespace("*");
    assert_eq!(held_in(&catalog, &everywhere), ["web 240.0.0.1", "web 240.0.0.4"]);
}

#[test]
fn an_address_is_freed_with_its_last_instance_and_reused_first() {
    let catalog = switched_on();
    for (node, name) in [("n1", "a"), ("n2", "a"), ("n1", "b"), ("n2", "c")] {
        catalog.apply(sidecar(node, name)).unwrap();
    }
    catalog.at(10, Deregistration::service("n1", "a-proxy"));
    assert_eq!(held(&catalog), ["a 240.0.0.1", "b 240.0.0.2", "c 240.0.0.3"]);
    catalog.at(11, Deregistration::node("n2"));
    assert_eq!(held(&catalog), ["b 240.0.0.2"]);
    assert_eq!(catalog.ask(|view| view.virtual_ip("a").index), 11);

    for catalog in [through_a_file(&catalog), catalog] {
        for name in ["d", "e", "f"] {
            catalog.apply(sidecar("n1", name)).unwrap();
        }
        assert_eq!(held(&catalog), ["b 240.0.0.2", "d 240.0.0.1", "e 240.0.0.3", "f 240.0.0.4"]);
        assert_eq!(tags(&catalog, "b-proxy"), [tag("240.0.0.2", 21000)]);
    }
}

#[test]
fn a_proxy_that_changes_its_destination_changes_its_address() {
    let catalog = switched_on();
    catalog.at(3, host("n1").with_service(proxy("p", "web")));
    catalog.at(4, host("n1").with_service(proxy("p", "db")));
    assert_eq!(held(&catalog), ["db 240.0.0.2"]);
    assert_eq!(tags(&catalog, "p"), [tag("240.0.0.2", 21000)]);
    catalog.at(5, on("n1", "p"));
    assert_eq!((held(&catalog), tags(&catalog, "p")), (vec![], vec![None]));
}

#[test]
fn a_transaction_counts_by_its_net_effect() {
    let catalog = switched_on();
    catalog.at(3, host("n1").with_service(proxy("old", "web")));
    let watch = catalog.watch(|view| view.virtual_ips());
    let op = |verb, id, destination| service_op(verb, "n1", proxy(id, destination));
    catalog.at(4, vec![op(Verb::Delete, "old", "web"), op(Verb::Set, "new", "web")]);
    catalog.at(5, vec![op(Verb::Set, "brief", "db"), op(Verb::Delete, "brief", "db")]);
    let failing = vec![op(Verb::Set, "p", "api"), service_op(Verb::Set, "absent", proxy("p", "x"))];
    catalog.apply(failing).unwrap_err();
    assert!(!woke(&watch));
    catalog.at(6, sidecar("n1", "cache"));
    assert_eq!(held(&catalog), ["cache 240.0.0.2", "web 240.0.0.1"]);
}

#[test]
fn setting_the_switch_later_gives_addresses_to_those_already_there() {
    let catalog = catalog_with(2, sidecar("n1", "web"));
    catalog.at(3, import("east", sidecar("n1", "db")));
    catalog.at(4, on("n1", "plain"));
    catalog.at(5, switch(""));
    assert_eq!((held(&catalog), tags(&catalog, "web-proxy")), (vec![], vec![None]));

    let [tagged, plain] = ["web-proxy", "plain"].map(|it| catalog.watch(|view| view.health(it)));
    catalog.at(6, switch("true"));
    assert_eq!((woke(&tagged), woke(&plain)), (true, false));
    assert_eq!(tags(&catalog, "web-proxy"), [tag("240.0.0.1", 21000)]);
    assert_eq!(catalog.health("web-proxy"), (6, 1));
    assert_eq!(held_in(&catalog, &Scope::peer("east")), ["db 240.0.0.2"]);
}

#[test]
fn once_the_switch_is_off_addresses_stay_but_no_more_are_given() {
    let catalog = switched_on();
    catalog.at(3, sidecar("n1", "web"));
    catalog.at(4, Command::delete_system_metadata(VirtualIp::SWITCH));
    catalog.at(5, sidecar("n2", "web"));
    catalog.at(6, sidecar("n2", "db"));
    assert_eq!(held(&catalog), ["web 240.0.0.1"]);
    assert_eq!(tags(&catalog, "web-proxy"), vec![tag("240.0.0.1", 21000); 2]);
}

#[test]
fn registering_again_changes_nothing_even_with_a_wrong_tag() {
    let catalog = switched_on();
    catalog.at(3, sidecar("n1", "web"));
    let watch = catalog.watch(|view| (view.health("web-proxy"), view.virtual_ips()));
    let wrong = ServiceAddress::new("240.9.9.9", 1);
    let mistagged = proxy("web-proxy", "web").with_tagged_address(VirtualIp::TAG, wrong);
    assert!(!catalog.at(4, sidecar("n1", "web")).changed);
    assert!(!catalog.at(5, host("n1").with_service(mistagged)).changed);
    assert!(!catalog.at(6, switch("true")).changed);
    assert!(!woke(&watch));
}

#[test]
fn the_watcher_of_an_address_wakes_only_when_it_comes_or_goes() {
    let catalog = switched_on();
    for (command, wakes) in [
        (Command::from(sidecar("n1", "db")), false),
        (import("east", sidecar("n1", "web")), false),
        (sidecar("n1", "web").into(), true),
        (sidecar("n2", "web").into(), false),
        (Deregistration::node("n1").into(), false),
        (Deregistration::node("n2").into(), true),
    ] {
        let watch = catalog.watch(|view| view.virtual_ip("web"));
        catalog.apply(command.clone()).unwrap();
        assert_eq!(woke(&watch), wakes, "{command:?}");
    }
}

#[test]
fn typical_names_wake_and_move_their_index_exactly_when_the_list_changes() {
    let catalog = Catalog::new();
    let named = |id: &str, name: &str| Service::new(name).with_id(id);
    let op = |verb, id, name| service_op(verb, "n1", named(id, name));
    let steps: [(Command, &[&str]); 14] = [
        (sidecar("n1", "web").into(), &[]),
        (on("n2", "web").into(), &["web"]),
        (on("n3", "WEB").into(), &["web"]),
        (host("n2").with_service(Service::new("web").with_port(80)).into(), &["web"]),
        (host("n2").with_check(passing("alive")).into(), &["web"]),
        (on("n1", "Zoo").into(), &["web", "Zoo"]),
        (import("east", on("n1", "db")), &["web", "Zoo"]),
        (
            host("n1").with_service(Service::new("db").with_namespace("shop")).into(),
            &["web", "Zoo"],
        ),
        (Deregistration::node("n2").into(), &["WEB", "Zoo"]),
        (host("n1").with_service(named("Zoo", "api")).into(), &["api", "WEB"]),
        (vec![op(Verb::Delete, "Zoo", "api"), op(Verb::Set, "a", "api")].into(), &["api", "WEB"]),
        (vec![op(Verb::Set, "b", "brief"), op(Verb::Delete, "b", "brief")].into(), &["api", "WEB"]),
        (host("n1").with_service(proxy("api", "x").with_id("a")).into(), &["WEB"]),
        (Deregistration::service("n3", "web").into(), &[]),
    ];
    for (command, expected) in steps {
        let before = catalog.ask(|view| view.typical_service_names());
        let watch = catalog.watch(|view| view.typical_service_names());
        let applied = catalog.apply(command.clone()).unwrap();
        let after = catalog.ask(|view| view.typical_service_names());
        let changed = before.value != expected;
        assert_eq!(after.value, expected, "{command:?}");
        assert_eq!(woke(&watch), changed, "{command:?}");
        assert_eq!(after.index, if changed { applied.index } else { before.index }, "{command:?}");
        assert_eq!(through_a_file(&catalog).ask(|view| view.typical_service_names()), after);
    }
}

#[test]
fn typical_names_follow_the_scope() {
    let catalog = catalog_with(2, on("n1", "web"));
    let within = |namespace, name| Service::new(name).with_namespace(namespace);
    catalog.at(3, host("n1").with_service(within("shop", "cart")));
    catalog.at(4, import("east", on("n1", "db")));
    let names = |scope: &Scope| {
        let names = catalog.read().view().in_scope(scope).typical_service_names();
        (names.index, names.value.join(" "))
    };
    let [shop, everywhere] = ["SHOP", "*"].map(|it| Scope::local().with_namespace(it));
    assert_eq!(names(&Scope::local()), (2, "web".into()));
    assert_eq!(names(&shop), (3, "cart".into()));
    assert_eq!(names(&everywhere), (3, "web cart".into()));
    assert_eq!(names(&Scope::peer("east")), (4, "db".into()));
    assert_eq!(names(&Scope::peer("west")), (1, String::new()));

    let watch = WatchSet::new();
    catalog.read().watching(&watch).in_scope(&everywhere).typical_service_names();
    catalog.at(5, host("n1").with_service(within("new", "api")));
    assert!(woke(&watch));
    assert_eq!(names(&everywhere), (5, "web api cart".into()));
}

#[test]
fn a_trust_bundle_is_written_replaced_saved_and_deleted() {
    let bundle = |peer: &str, pem: &str| TrustBundle::new(peer, "td.consul", vec![pem.to_owned()]);
    let delete = |peer: &str| Command::delete_trust_bundle(peer);
    let catalog = catalog_with(2, bundle("East", "one"));
    let watch = catalog.watch(|view| view.trust_bundle("east"));
    assert!(!catalog.at(3, bundle("East", "one")).changed);
    assert!(!catalog.at(3, delete("west")).changed);
    catalog.at(3, bundle("west", "other"));
    assert_eq!(catalog.apply(bundle("", "one")), Err(ApplyError::MissingPeer));
    assert!(!woke(&watch));

    catalog.at(4, bundle("East", "two"));
    assert!(woke(&watch));
    let stored = through_a_file(&catalog).found(|view| view.trust_bundle("EAST"));
    assert_eq!((&*stored.peer, &*stored.root_pems[0]), ("East", "two"));
    assert_eq!((stored.create_index, stored.modify_index), (2, 4));

    let watch = catalog.watch(|view| view.trust_bundle("east"));
    catalog.at(5, delete("east"));
    let gone = catalog.ask(|view| view.trust_bundle("east"));
    assert_eq!((woke(&watch), gone.index, gone.value), (true, 5, None));
    assert_eq!(catalog.found(|view| view.trust_bundle("west")).root_pems, ["other"]);
}
