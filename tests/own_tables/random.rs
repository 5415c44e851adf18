//! Random commands, in transactions and one at a time.

use watchpost::config::{ServiceDefaults, ServiceSplitter, Split, Weight};
use watchpost::{
    Catalog, Check, CheckStatus, Command, Deregistration, Node, NodeId, Registration, Service,
};

use crate::support::*;

const NODE_NAMES: [&str; 3] = ["ash", "birch", "cedar"];

/// Some are refused, after they have written part of their records.
fn command(random: &mut fastrand::Rng) -> Command {
    let (node, service) = (NODE_NAMES[random.usize(..3)], ["web", "WEB", "db"][random.usize(..3)]);
    let check =
        Check::new("alive", CheckStatus::Passing).for_service(["web", "db"][random.usize(..2)]);
    let renamed = Node::new(node, "10.0.0.2").with_id(NodeId::from_u128(random.u128(1..3)));
    match random.u8(..9) {
        0 | 1 => on(node, service).into(),
        2 => on(node, service).with_check(check).into(),
        3 => Registration::new(renamed).with_check(check).into(),
        4 => on(node, service).with_service(Service::new(service).with_namespace("shop")).into(),
        5 => Deregistration::node(node).into(),
        6 => Deregistration::service(node, service).into(),
        7 => ServiceDefaults::new("web").with_protocol(["http", "tcp"][random.usize(..2)]).into(),
        _ => ServiceSplitter::new("web").with_split(Split::new(Weight::percent(100.0))).into(),
    }
}

fn some_rack(random: &mut fastrand::Rng) -> Rack {
    rack(NODE_NAMES[random.usize(..3)], random.u32(..4))
}

#[test]
fn a_transaction_of_commands_gives_the_same_bytes_as_the_commands_alone() {
    let mut refused = 0;
    for seed in 0..30 {
        let (mut random, together, alone) =
            (fastrand::Rng::with_seed(seed), Catalog::new(), Catalog::new());
        for _ in 0..8 {
            let mut txn = together.write();
            for command in Vec::from_iter((0..random.u8(..8)).map(|_| command(&mut random))) {
                let outcome = txn.apply(command.clone());
                refused += usize::from(outcome.is_err());
                assert_eq!(
                    format!("{outcome:?}"),
                    format!("{:?}", alone.apply(command)),
                    "seed {seed}"
                );
            }
            assert!(bytes_of(&txn.commit()) == bytes_of(&alone.read()), "seed {seed}");
        }
    }
    assert!(refused > 50);
}

#[test]
fn derived_rows_stay_true_and_indexes_rise_through_writes_aborts_and_files() {
    for seed in 0..30 {
        let (mut random, mut catalog) = (fastrand::Rng::with_seed(seed), new_catalog());
        for _ in 0..25 {
            let before = catalog.read();
            match random.u8(..6) {
                0 => catalog = builder().read_from(&bytes_of(&before)[..]).unwrap(),
                1 => _ = catalog.apply(command(&mut random)),
                step => {
                    let mut txn = catalog.write();
                    for _ in 0..random.u8(..5) {
                        match random.u8(..4) {
                            0 => _ = txn.put(&RACKS, some_rack(&mut random)),
                            1 => _ = summary(txn.view(), "ash"),
                            _ => _ = txn.apply(command(&mut random)),
                        }
                    }
                    if step > 2 {
                        txn.commit();
                    }
                }
            }
            let after = catalog.read();
            let (old, new) = (before.view(), after.view());
            for node in NODE_NAMES {
                let slot = new.tables().get(&RACKS, node).map(|rack| rack.slot);
                let expected = new.node_services(node).value.map(|it| (it.services.len(), slot));
                assert_eq!(summary(new, node), expected, "seed {seed}");
            }
            let is_same = old.tables().all(&SUMMARIES).eq(new.tables().all(&SUMMARIES));
            assert_eq!(
                new.index_of(&SUMMARIES) > old.index_of(&SUMMARIES),
                !is_same,
                "seed {seed}"
            );
            let is_same = old.tables().all(&RACKS).eq(new.tables().all(&RACKS));
            assert_eq!(new.index_of(&RACKS) > old.index_of(&RACKS), !is_same, "seed {seed}");
        }
    }
}
