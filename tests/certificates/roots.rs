//! How roots are made, shared, rotated and restored.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rcgen::KeyPair;
use serde_json::json;
use watchpost::certificates::{BuiltinCa, Certificates, TrustBundle};
use watchpost::runtime::BoxFuture;
use watchpost::{
    Applied, Apply, ApplyError, Catalog, CatalogSnapshot, Command, Node, Registration, Signal,
    WatchSet,
};

use crate::support::*;

/// A way to the catalog that holds commands back until it is opened.
struct Slow {
    leader: Catalog,
    open: Signal,
    sent: Mutex<Vec<Command>>,
}

impl Slow {
    fn to(leader: &Catalog) -> Arc<Self> {
        Arc::new(Self { leader: leader.clone(), open: Signal::new(), sent: Mutex::default() })
    }
}

impl Apply for Slow {
    fn apply(&self, _: Command) -> Result<Applied, ApplyError> {
        panic!("a background job must not block")
    }

    fn apply_async(&self, command: Command) -> BoxFuture<'_, Result<Applied, ApplyError>> {
        Box::pin(async move {
            self.sent.lock().push(command.clone());
            let watch = WatchSet::new();
            watch.add_signal(&self.open);
            watch.changed().await;
            self.leader.apply(command)
        })
    }
}

#[test]
fn the_first_use_stores_a_root_for_ten_years() {
    let (_, catalog, ca) = setup();
    assert_eq!(catalog.read().view().ca_roots().value, None);
    let roots = ready(ca.current_roots());
    assert_eq!(catalog.read().view().ca_roots().value.as_ref(), Some(&roots));
    assert_eq!((ready(ca.current_roots()), catalog.read().last_index()), (roots.clone(), 2));

    let uuid = uuid::Uuid::try_parse(roots.trust_domain.strip_suffix(".consul").unwrap()).unwrap();
    assert_eq!(uuid.get_version_num(), 4);
    assert_ne!(ready(setup().2.current_roots()).trust_domain, roots.trust_domain);
    let [root] = &roots.roots[..] else { panic!("{roots:?}") };
    assert!(root.active && root.id == roots.active_root_id);
    assert_eq!(root.not_before.to_string(), "2025-12-31T23:59:00Z");
    assert_eq!(root.not_after.to_string(), "2036-01-02T00:00:00Z");
    let critically_a_ca = "55:1d:13:01:01:ff:04:08:30:06:01:01:ff";
    assert!(holds(&root.pem, critically_a_ca));
}

#[test]
fn rotation_replaces_leaves_and_other_writes_do_not() {
    let (_, catalog, ca) = setup();
    let (mut roots, mut leaves) = (ca.roots(), ca.leaf(&web()));
    let (old_roots, old_leaf) = (ready(roots.next()), ready(leaves.next()));
    let (mut next_roots, mut next_leaf) = (roots.next(), leaves.next());
    assert!(poll(&mut next_roots).is_none() && poll(&mut next_leaf).is_none());
    catalog.apply(Registration::new(Node::new("n1", "10.0.0.1"))).unwrap();
    catalog.apply(TrustBundle::new("east", "east.consul", vec![])).unwrap();
    catalog.restore(&catalog.read());
    assert!(poll(&mut next_roots).is_none() && poll(&mut next_leaf).is_none());

    let rotated = ready(ca.rotate_after(Duration::ZERO));
    assert_eq!(ready(next_roots), rotated);
    assert_eq!(rotated.trust_domain, old_roots.trust_domain);
    assert_eq!(ids(&rotated), [&rotated.active_root_id, &old_roots.active_root_id]);
    let [new, old] = &rotated.roots[..] else { panic!("{rotated:?}") };
    assert!(new.active && !old.active);
    let new_leaf = ready(next_leaf);
    assert_eq!(verify(&old_leaf, old, start()).and(verify(&new_leaf, new, start())), Ok(()));
    assert!(verify(&new_leaf, old, start()).is_err());
}

#[test]
fn a_new_root_is_published_a_minute_before_it_signs() {
    let (time, catalog, ca) = setup();
    let (mut roots, mut leaves) = (ca.roots(), ca.leaf(&web()));
    let (old, _) = (ready(roots.next()).roots.remove(0), ready(leaves.next()));
    ready(ca.rotate());
    let announced = ready(ca.rotate());
    assert_eq!(ready(roots.next()), announced);
    assert_eq!(ids(&announced)[1..], [&old.id], "one that never signed is not kept");
    assert_eq!(announced.active_root_id, old.id);
    assert!(catalog.read().write_for(watchpost::Edition::V1, Vec::new()).is_err());

    let mut saved = Vec::new();
    catalog.read().write_to(&mut saved).unwrap();
    catalog.restore(&Catalog::read_from(&*saved).unwrap().read());
    let mut next_leaf = leaves.next();
    time.advance(59 * SECOND);
    assert!(poll(&mut next_leaf).is_none());
    assert_eq!(verify(&ready(ca.leaf(&web()).next()), &old, time.clock().now()), Ok(()));
    time.advance(SECOND);
    assert_eq!(verify(&ready(next_leaf), &announced.roots[0], time.clock().now()), Ok(()));
    assert_eq!(ready(roots.next()).active_root_id, announced.roots[0].id);
}

#[test]
fn the_five_latest_roots_are_kept() {
    let (_, _, ca) = setup();
    let mut made =
        Vec::from_iter((0..7).map(|_| ready(ca.rotate_after(Duration::ZERO)).active_root_id));
    made.reverse();
    assert_eq!(ids(&ready(ca.current_roots())), made[..5]);
}

#[test]
fn a_root_is_replaced_before_a_leaf_would_outlive_it() {
    let (time, _, ca) = setup();
    let first = ready(ca.current_roots()).roots.remove(0);
    time.set_now(SystemTime::from(first.not_after) - 72 * HOUR);
    assert_eq!(ready(ca.leaf(&web()).next()).valid_before, first.not_after);
    let announced = ready(ca.current_roots());
    assert_eq!((&announced.active_root_id, announced.roots.len()), (&first.id, 2));

    time.advance(SECOND);
    let leaf = ready(ca.leaf(&web()).next());
    let second = ready(ca.current_roots());
    assert_eq!(ids(&second), [&second.active_root_id, &first.id]);
    assert_eq!(verify(&leaf, &second.roots[0], time.clock().now()), Ok(()));

    time.advance(72 * HOUR);
    assert_eq!(ids(&ready(ca.rotate()))[1..], [&second.active_root_id]);
}

#[test]
fn a_restore_brings_its_own_root_or_has_one_made() {
    let (_, elsewhere, other_ca) = setup();
    let saved_roots = ready(other_ca.current_roots());
    let mut file = Vec::new();
    elsewhere.read().write_to(&mut file).unwrap();

    let (_, catalog, ca) = setup();
    let (mut roots, mut leaves) = (ca.roots(), ca.leaf(&web()));
    let first = ready(roots.next());
    ready(leaves.next());
    let mut restore = |snapshot: CatalogSnapshot| {
        let (mut next_roots, mut next_leaf) = (roots.next(), leaves.next());
        assert!(poll(&mut next_roots).is_none() && poll(&mut next_leaf).is_none());
        catalog.restore(&snapshot);
        let (leaf, roots) = (ready(next_leaf), ready(next_roots));
        assert_eq!(verify(&leaf, &roots.roots[0], start()), Ok(()));
        assert!(leaf.service_uri.contains(&roots.trust_domain));
        roots
    };
    assert_eq!(restore(Catalog::read_from(&file[..]).unwrap().read()), saved_roots);
    let made = restore(Catalog::new().read());
    assert!(![first.trust_domain, saved_roots.trust_domain].contains(&made.trust_domain));
}

#[test]
fn the_loser_of_a_race_takes_the_winners_root() {
    let (_, catalog, winner) = setup();
    let slow = Slow::to(&catalog);
    let mut leaves = BuiltinCa::new(&catalog).with_apply(slow.clone()).leaf(&web());
    let mut next = leaves.next();
    assert!(poll(&mut next).is_none());
    let roots = ready(winner.current_roots());
    slow.open.fire();
    assert_eq!(verify(&ready(next), &roots.roots[0], start()), Ok(()));
    assert_eq!((ready(winner.current_roots()), slow.sent.lock().len()), (roots, 1));
}

#[test]
fn a_rotation_that_loses_a_race_is_made_again() {
    let (_, catalog, winner) = setup();
    let slow = Slow::to(&catalog);
    let loser = BuiltinCa::new(&catalog).with_apply(slow.clone());
    let mut rotation = Box::pin(loser.rotate_after(Duration::ZERO));
    assert!(poll(&mut rotation).is_none());
    let won = ready(winner.rotate_after(Duration::ZERO));
    slow.open.fire();
    assert_eq!(ids(&ready(rotation))[1..], [&won.active_root_id]);
}

#[test]
fn a_replica_that_is_behind_waits_for_the_winners_root() {
    let ((_, leader, winner), (time, replica, ca)) = (setup(), setup());
    let roots = ready(winner.current_roots());
    let ca = ca.with_apply(Arc::new(leader.clone()));
    let mut asked = Box::pin(ca.current_roots());
    assert!(poll(&mut asked).is_none());
    time.advance(30 * SECOND);
    assert!(failure(asked).contains("has not caught up"));

    let mut asked = Box::pin(ca.current_roots());
    assert!(poll(&mut asked).is_none());
    replica.restore(&leader.read());
    assert_eq!(ready(asked), roots);
}

#[test]
fn a_crowd_sends_one_write_and_another_if_the_writer_leaves() {
    let (_, catalog, ca) = setup();
    let slow = Slow::to(&catalog);
    let ca = ca.with_apply(slow.clone());
    let mut crowd = Vec::from_iter((0..50).map(|_| Box::pin(ca.current_roots())));
    for sent in [1, 2] {
        assert!(crowd.iter_mut().all(|asked| poll(asked).is_none()));
        assert_eq!(slow.sent.lock().len(), sent);
        drop(crowd.remove(0));
    }
    slow.open.fire();
    let seen = HashSet::<_>::from_iter(crowd.into_iter().map(|it| ready(it).active_root_id));
    assert_eq!((seen.len(), slow.sent.lock().len()), (1, 3));
}

#[test]
fn a_write_that_fails_is_reported_with_its_cause() {
    struct NoLeader;
    impl Apply for NoLeader {
        fn apply(&self, _: Command) -> Result<Applied, ApplyError> {
            Err(ApplyError::Unavailable("no leader".to_owned()))
        }
    }
    let (_, _, ca) = setup();
    let cut_off = ca.clone().with_apply(Arc::new(NoLeader));
    let expected = "cannot store a new root certificate: the catalog is unavailable: no leader";
    assert_eq!(failure(cut_off.leaf(&web()).next()), expected);
    let roots = ready(ca.current_roots());
    assert_eq!(verify(&ready(cut_off.leaf(&web()).next()), &roots.roots[0], start()), Ok(()));
}

#[test]
fn a_stored_key_that_does_not_fit_is_an_error_until_rotation() {
    for key in ["not a key".to_owned(), KeyPair::generate().unwrap().serialize_pem()] {
        let (_, catalog, ca) = setup();
        let roots = ready(ca.current_roots());
        let record = json!({"Roots": roots, "SigningKey": key, "CreateIndex": 2, "ModifyIndex": 2});
        catalog.apply(Command::SetAuthority(serde_json::from_value(record).unwrap())).unwrap();
        assert!(failure(ca.leaf(&web()).next()).contains("not the active root's"));
        let root = &ready(ca.rotate_after(Duration::ZERO)).roots[0];
        assert_eq!(verify(&ready(ca.leaf(&web()).next()), root, start()), Ok(()));
    }
}

#[test]
fn keys_stay_out_of_debug_output() {
    let (_, catalog, ca) = setup();
    let slow = Slow::to(&catalog);
    slow.open.fire();
    let ca = ca.with_apply(slow.clone());
    let leaf = ready(ca.leaf(&web()).next());
    let command = slow.sent.lock().remove(0);
    let shown = format!("{ca:?} {leaf:?} {command:?} {catalog:?} {:?}", catalog.read());
    let Command::SetAuthority(authority) = command else { panic!("{shown}") };
    let stored = serde_json::to_value(authority).unwrap();
    for key in [leaf.private_key_pem.reveal(), stored["SigningKey"].as_str().unwrap()] {
        assert!(!shown.contains(key.lines().nth(1).unwrap()));
    }
}
