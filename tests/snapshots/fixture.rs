//! Files of version 1 stay readable. A fixture is never to be saved again.

use serde_json::Value;
use watchpost::acl::SecretHash;
use watchpost::{Catalog, CheckStatus, Scope};

use crate::saving::bytes_of;
use crate::support::{decode, definition, fixture, host, proxy, rules, web};

#[test]
fn the_version_1_fixture_has_its_rows_and_indexes() {
    let snapshot = Catalog::read_from(&fixture("snapshot-v1")[..]).unwrap().read();
    let view = snapshot.view();
    assert_eq!(snapshot.last_index(), 90);

    let health = view.health("web");
    let [row] = &health.value[..] else { panic!("{health:?}") };
    let (mut node, mut service) = (host(), web());
    (node.create_index, node.modify_index) = (10, 10);
    (service.create_index, service.modify_index) = (10, 10);
    assert_eq!((health.index, &*row.node, &*row.service), (10, &node, &service));
    assert_eq!(view.node_by_id(node.id.unwrap()).value.as_ref(), Some(&row.node));
    let [check] = &row.checks[..] else { panic!("{row:?}") };
    assert_eq!((check.status, &*check.output), (CheckStatus::Warning, "slow\n#2 é"));
    assert_eq!(check.definition.as_deref(), Some(&definition()));

    let sidecars = view.connect_health("web");
    assert_eq!((sidecars.index, sidecars.value[0].service.proxy.as_deref()), (20, Some(&proxy())));

    let everywhere = Scope::local().with_namespace("*");
    let ledger = view.in_scope(&everywhere).health("ledger").value;
    assert_eq!((&*ledger[0].service.namespace, ledger[0].service.create_index), ("billing", 30));

    let east = Scope::peer("east");
    let db = view.in_scope(&east).health("db");
    assert_eq!((db.index, &*db.value[0].node.name), (40, "far"));
    assert_eq!(view.service_names().value, ["web", "web-proxy"]);

    let gone = view.health("gone");
    assert_eq!((gone.index, gone.value.len()), (60, 0));

    let migrated = view.system_metadata("migrated");
    assert_eq!((migrated.index, &*migrated.value.unwrap().value), (70, "yes"));

    let deploy = view.token(Some(SecretHash::of("an example secret"))).value.unwrap();
    assert_eq!((&*deploy.name, &deploy.rules, deploy.modify_index), ("deploy", &rules(), 80));
    let anonymous = view.token(None);
    assert_eq!((anonymous.index, &*anonymous.value.unwrap().name), (90, "anonymous"));
}

/// A later release may add fields.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

/// Unknown fields are skipped, so one that was renamed would be lost without an error.
#[test]
fn no_field_of_a_fixture_is_lost_by_reading_it() {
    let parse = |line: &str| match line.starts_with('#') {
        true => Value::from(line),
        false => serde_json::from_str(line).unwrap(),
    };
    for old in ["snapshot-v1", "snapshot-v1-full", "snapshot-v1-next-root"].map(fixture) {
        let new = decode(&bytes_of(&Catalog::read_from(&old[..]).unwrap()));
        let (new, old) = (Vec::from_iter(new.lines().map(parse)), decode(&old));
        assert_eq!(new.len(), old.lines().count());
        for line in old.lines() {
            let old = parse(line);
            assert!(new.iter().any(|new| holds(new, &old)), "it does not come back: {line}");
        }
    }
}
