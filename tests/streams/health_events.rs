//! Which events each change to the catalog makes.

use watchpost::CheckStatus::Critical;
use watchpost::Verb::Set;
use watchpost::mesh::Connect;
use watchpost::stream::Subscribe;
use watchpost::{Check, Command, Deregistration, Node, Registration, ServiceKind};

use crate::support::*;

/// What `command` does to node `a`, which has `w1`, `w2`, a check `alive`, and a check `http` on `w1`.
fn events_of(command: impl Into<Command>) -> Vec<String> {
    let (catalog, publisher) = start();
    let w1 = node_a().with_service(instance("web", "w1")).with_check(passing("alive"));
    catalog.at(2, w1.with_check(passing("http").for_service("w1")));
    catalog.at(3, node_a().with_service(instance("web", "w2")));
    let mut web = live(publisher.health(), to("web"));
    catalog.at(9, command);
    drain(&mut web)
}

fn node_a() -> Registration {
    Registration::new(node("a").with_id(X))
}

fn moved_a() -> Node {
    Node::new("a", "10.0.0.2").with_id(X)
}

#[test]
fn a_new_or_changed_instance_is_registered() {
    assert_eq!(events_of(node_a().with_service(instance("web", "w3"))), ["9 +a/w3"]);
    assert_eq!(events_of(node_a().with_service(instance("web", "w2").with_port(1))), ["9 +a/w2"]);
}

#[test]
fn a_removed_instance_is_deregistered_with_nothing_for_its_checks() {
    assert_eq!(events_of(Deregistration::service("a", "w1")), ["9 -a/w1"]);
}

#[test]
fn a_change_to_a_node_or_its_checks_registers_all_its_instances_in_one_batch() {
    let commands: [Command; 6] = [
        Registration::new(moved_a()).into(),
        node_a().with_check(passing("new")).into(),
        node_a().with_check(Check::new("alive", Critical)).into(),
        Deregistration::check("a", "alive").into(),
        node_a().with_check(passing("http")).into(),
        node_a().with_check(passing("alive").for_service("w1")).into(),
    ];
    for command in commands {
        assert_eq!(events_of(command.clone()), ["9 +a/w1 +a/w2"], "{command:?}");
    }
}

#[test]
fn an_empty_node_and_a_write_that_changes_nothing_make_no_events() {
    assert_eq!(events_of(host("b").with_check(passing("alive"))), NOTHING);
    assert_eq!(events_of(node_a().with_service(instance("web", "w2"))), NOTHING);
}

#[test]
fn a_removed_or_renamed_node_deregisters_its_instances() {
    assert_eq!(events_of(Deregistration::node("a")), ["9 -a/w1 -a/w2"]);
    assert_eq!(events_of(Registration::new(node("b").with_id(X))), ["9 -a/w1 -a/w2"]);
}

#[test]
fn a_service_check_registers_its_instance_or_both_when_it_moves() {
    let with = |check: Check, owner| events_of(node_a().with_check(check.for_service(owner)));
    assert_eq!(with(passing("new"), "w2"), ["9 +a/w2"]);
    assert_eq!(with(Check::new("http", Critical), "w1"), ["9 +a/w1"]);
    assert_eq!(events_of(Deregistration::check("a", "http")), ["9 +a/w1"]);
    assert_eq!(with(passing("http"), "w2"), ["9 +a/w1 +a/w2"]);
}

#[test]
fn several_changes_at_once_register_each_instance_once() {
    let request = Registration::new(moved_a()).with_service(instance("web", "w1").with_port(1));
    let request = request.with_check(Check::new("http", Critical).for_service("w1"));
    assert_eq!(events_of(request), ["9 +a/w1 +a/w2"]);
}

#[test]
fn a_register_has_the_whole_row_and_a_deregister_an_outline() {
    let (catalog, publisher) = start();
    let mut web = live(publisher.health(), to("web"));
    catalog.at(2, on("a", "web").with_check(passing("alive")));
    let whole = catalog.ask(|view| view.health("web")).value.remove(0);
    catalog.at(3, Deregistration::node("a"));
    assert_eq!(next_payloads(&mut web)[0].row, whole);
    let gone = &next_payloads(&mut web)[0].row;
    assert_eq!((&*gone.node.name, &*gone.node.address, gone.checks.len()), ("a", "", 0));
    assert_eq!(gone.service, whole.service);
}

#[test]
fn a_rename_deregisters_first_even_when_the_node_changes_too() {
    let (catalog, publisher) = start();
    catalog.at(2, node_a().with_service(instance("web", "i")));
    let [mut web, mut api, mut all] =
        [to("web"), to("api"), Subscribe::to_all()].map(|it| live(publisher.health(), it));
    catalog.at(3, vec![node_op(Set, moved_a()), service_op(Set, "a", instance("api", "i"))]);
    assert_eq!(drain(&mut web), ["3 -a/i"]);
    assert_eq!(drain(&mut api), ["3 +a/i"]);
    assert_eq!(drain(&mut all), ["3 -a/i +a/i"]);
}

#[test]
fn a_proxy_renamed_within_its_subject_is_not_lost() {
    let (catalog, publisher) = start();
    catalog.at(2, node_a().with_service(proxy("old", "web").with_id("p")));
    let mut web = live(publisher.connect(), to("web"));
    catalog.at(3, Registration::new(moved_a()).with_service(proxy("new", "web").with_id("p")));
    assert_eq!(drain(&mut web), ["3 -a/p +a/p"]);
}

#[test]
fn a_retargeted_proxy_moves_between_connect_subjects() {
    let (catalog, publisher) = start();
    catalog.at(2, host("a").with_service(proxy("p", "web")));
    let [mut web, mut db] = ["web", "db"].map(|name| live(publisher.connect(), to(name)));
    let mut own = live(publisher.health(), to("p"));
    catalog.at(3, host("a").with_service(proxy("p", "db")));
    assert_eq!(drain(&mut web), ["3 -a/p"]);
    assert_eq!(drain(&mut db), ["3 +a/p"]);
    assert_eq!(drain(&mut own), ["3 +a/p"]);
}

#[test]
fn an_instance_is_on_the_connect_topic_only_while_it_is_native() {
    let (catalog, publisher) = start();
    let mut all = live(publisher.connect(), Subscribe::to_all());
    let (plain, native) = (instance("web", "w").with_port(80), Connect::new().with_native(true));
    catalog.at(2, host("a").with_service(plain.clone()));
    catalog.at(3, host("a").with_service(plain.clone().with_connect(native)));
    catalog.at(4, host("a").with_service(plain));
    let gateway = instance("gateway", "g").with_kind(ServiceKind::MeshGateway).with_port(1);
    catalog.at(5, host("a").with_service(gateway));
    assert_eq!(drain(&mut all), ["3 +a/w", "4 -a/w"]);
}
