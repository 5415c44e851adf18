//! Each verb of a transaction on each kind of record.

use watchpost::{
    ApplyError, Catalog, Command, Edition, InvalidRecord, Node, Service, TxnOp, TxnResult, Verb,
};

use crate::support::*;

/// An operation on the record of one kind with the given name, expecting the given index. The
/// record that it carries differs from the stored one.
type Operation = fn(Verb, &str, u64) -> TxnOp;

const KINDS: [Operation; 3] = [
    |verb, name, index| node_op(verb, Node::new(name, "10.0.0.2").with_modify_index(index)),
    |verb, id, index| {
        service_op(verb, "a", Service::new(id).with_port(81).with_modify_index(index))
    },
    |verb, id, index| check_op(verb, "a", passing(id).with_output("ok").with_modify_index(index)),
];

/// A node, an instance and a check, all called `a` and written at 5.
fn populated() -> Catalog {
    catalog_with(5, on("a", "a").with_check(passing("a")))
}

/// The create and modify indexes of each result, or the failing position and its cause.
fn run<const N: usize>(
    catalog: &Catalog,
    operations: [TxnOp; N],
) -> Result<Vec<(u64, u64)>, (usize, ApplyError)> {
    let stamps = |result: &TxnResult| match result {
        TxnResult::Node(it) => (it.create_index, it.modify_index),
        TxnResult::Service(it) => (it.create_index, it.modify_index),
        TxnResult::Check(it) => (it.create_index, it.modify_index),
        other => panic!("unexpected result {other:?}"),
    };
    let outcome = catalog.apply(Vec::from(operations));
    let is_stale = outcome.as_ref().is_err_and(ApplyError::is_stale);
    match outcome {
        Ok(applied) => Ok(applied.results.iter().map(stamps).collect()),
        Err(ApplyError::Operation { position, cause, .. }) => {
            assert_eq!(
                is_stale,
                matches!(
                    *cause,
                    ApplyError::Stale { .. } | ApplyError::Exists | ApplyError::InUse(_)
                )
            );
            Err((position, *cause))
        }
        Err(other) => panic!("no position in {other:?}"),
    }
}

/// The expected and the found index of an operation that must lose its comparison.
fn lost(catalog: &Catalog, operation: TxnOp) -> (u64, u64) {
    match run(catalog, [operation]) {
        Err((0, ApplyError::Stale { expected, found, .. })) => (expected, found),
        other => panic!("not stale: {other:?}"),
    }
}

#[test]
fn get_gives_the_stored_record_and_changes_nothing() {
    let catalog = populated();
    assert_eq!(run(&catalog, KINDS.map(|op| op(Verb::Get, "A", 0))), Ok(vec![(5, 5); 3]));
    assert_eq!(catalog.read().last_index(), 5);
}

#[test]
fn get_fails_on_an_absent_record() {
    let [node, service, check] = KINDS.map(|op| run(&populated(), [op(Verb::Get, "b", 0)]));
    assert_eq!(node, Err((0, ApplyError::MissingNode("b".into()))));
    assert!(matches!(service, Err((0, ApplyError::MissingService { .. }))));
    assert!(matches!(check, Err((0, ApplyError::MissingCheck { .. }))));
}

#[test]
fn get_finds_a_node_by_its_id_alone() {
    let catalog = catalog_with(5, vec![node_op(Verb::Set, node("a").with_id(X))]);
    let get = |node| run(&catalog, [node_op(Verb::Get, node)]);
    assert_eq!(get(Node::default().with_id(X)), Ok(vec![(5, 5)]));
    assert_eq!(get(node("a").with_id(Y)), Err((0, ApplyError::MissingNode(Y.to_string()))));
}

#[test]
fn a_node_that_is_named_by_id_obeys_the_same_rules_of_scope() {
    for name in ["a", ""] {
        let refusal = |node: Node| run(&populated(), [node_op(Verb::Get, node.with_id(X))]);
        let of_peer = InvalidRecord::PeerNotAllowed("east".into());
        assert_eq!(refusal(node(name).with_peer("east")), Err((0, of_peer.into())));
        let anywhere = InvalidRecord::Wildcard("Partition");
        assert_eq!(refusal(node(name).with_partition("*")), Err((0, anywhere.into())));
    }
}

#[test]
fn set_creates_or_replaces_whatever_index_it_carries() {
    for op in KINDS {
        let written = run(&populated(), [op(Verb::Set, "a", 99), op(Verb::Set, "b", 99)]);
        assert_eq!(written, Ok(vec![(5, 6), (6, 6)]));
    }
}

#[test]
fn cas_replaces_only_at_the_stored_index() {
    for op in KINDS {
        let catalog = populated();
        for wrong in [0, 4, 6] {
            assert_eq!(lost(&catalog, op(Verb::Cas, "a", wrong)), (wrong, 5));
        }
        assert_eq!(run(&catalog, [op(Verb::Cas, "a", 5)]), Ok(vec![(5, 6)]));
    }
}

#[test]
fn cas_creates_only_at_index_zero() {
    for op in KINDS {
        let catalog = populated();
        assert_eq!(lost(&catalog, op(Verb::Cas, "b", 5)), (5, 0));
        assert_eq!(run(&catalog, [op(Verb::Cas, "b", 0)]), Ok(vec![(6, 6)]));
    }
}

#[test]
fn delete_gives_no_result_and_accepts_an_absent_record() {
    for op in KINDS {
        let catalog = populated();
        assert_eq!(
            run(&catalog, [op(Verb::Delete, "a", 99), op(Verb::Delete, "b", 0)]),
            Ok(vec![])
        );
        assert!(run(&catalog, [op(Verb::Get, "a", 0)]).is_err());
    }
}

#[test]
fn delete_cas_needs_the_record_at_its_stored_index() {
    for op in KINDS {
        let catalog = populated();
        assert_eq!(lost(&catalog, op(Verb::DeleteCas, "a", 4)), (4, 5));
        assert_eq!(run(&catalog, [op(Verb::DeleteCas, "a", 5)]), Ok(vec![]));
        assert_eq!(lost(&catalog, op(Verb::DeleteCas, "a", 0)), (0, 0));
    }
}

#[test]
fn an_operation_sees_the_writes_before_it() {
    let created = run(&Catalog::new(), KINDS.map(|op| op(Verb::Cas, "a", 0)));
    assert_eq!(created, Ok(vec![(2, 2); 3]));
}

#[test]
fn instances_and_checks_need_their_node() {
    for op in &KINDS[1..] {
        let refused = run(&Catalog::new(), [op(Verb::Set, "b", 0)]);
        assert_eq!(refused, Err((0, ApplyError::MissingNode("a".into()))));
    }
}

#[test]
fn a_failure_names_its_position_and_undoes_what_came_before() {
    let invalid = service_op(Verb::Set, "a", Service::new("web").with_address("0.0.0.0"));
    for op in KINDS {
        let failures = [Verb::Get, Verb::Cas, Verb::DeleteCas].map(|verb| op(verb, "c", 1));
        for failure in failures.into_iter().chain([invalid.clone()]) {
            let catalog = populated();
            let before = catalog.ask(|view| view.node_dump());
            let watch = catalog.watch(|view| (view.node_dump(), view.service_dump()));
            let operations = [op(Verb::Set, "b", 0), op(Verb::Delete, "a", 0), failure];
            assert_eq!(run(&catalog, operations).map_err(|(position, _)| position), Err(2));
            assert_eq!(catalog.ask(|view| view.node_dump()), before);
            assert!(!woke(&watch));
        }
    }
}

#[test]
fn an_empty_transaction_changes_nothing() {
    assert!(!populated().at(6, Vec::new()).changed);
}

#[test]
fn check_not_exists_fails_where_get_finds_a_record() {
    for op in KINDS {
        assert_eq!(
            run(&populated(), [op(Verb::CheckNotExists, "A", 5)]),
            Err((0, ApplyError::Exists))
        );
        assert_eq!(run(&populated(), [op(Verb::CheckNotExists, "b", 5)]), Ok(vec![]));
    }
    let catalog = catalog_with(5, vec![node_op(Verb::Set, node("a").with_id(X))]);
    let by_id = node_op(Verb::CheckNotExists, Node::default().with_id(X));
    assert_eq!(run(&catalog, [by_id]), Err((0, ApplyError::Exists)));
    assert_eq!(run(&catalog, [node_op(Verb::CheckNotExists, node("a").with_id(Y))]), Ok(vec![]));
}

#[test]
fn prune_takes_nothing_along() {
    let [node, service, check] = KINDS.map(|op| op(Verb::Prune, "a", 5));
    let (catalog, in_use) = (populated(), || ApplyError::InUse("a".into()));
    for (one, other) in [(&service, &node), (&check, &node)] {
        assert_eq!(run(&catalog, [one.clone(), other.clone()]), Err((1, in_use())));
    }
    let late = check_op(Verb::Set, "a", passing("late").for_service("a"));
    assert_eq!(run(&catalog, [late, service.clone()]), Err((1, in_use())));
    let apart = service_op(Verb::Set, "a", Service::new("db").with_namespace("billing"));
    let all = [apart, service.clone(), check.clone(), node.clone()];
    assert_eq!(run(&catalog, all), Err((3, in_use())));
    for op in KINDS {
        assert_eq!(lost(&catalog, op(Verb::Prune, "a", 4)), (4, 5));
    }
    assert_eq!(run(&catalog, [check, service, node]), Ok(vec![]));
    assert_eq!(catalog.read().view().nodes().value, []);
}

#[test]
fn verbs_that_the_first_release_lacks_need_a_later_edition() {
    let edition = |verb| Command::from(vec![KINDS[0](verb, "a", 5)]).edition();
    let verbs = [Verb::DeleteCas, Verb::Prune, Verb::CheckNotExists];
    assert_eq!(verbs.map(edition), [Edition::V1, Edition::V2, Edition::V2]);
}
