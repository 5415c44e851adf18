//! Jobs that are started and stopped by name.

use std::future::pending;
use std::sync::Arc;

use watchpost::Signal;
use watchpost::federation::Routines;

use crate::support::wait_for;

#[test]
fn a_name_runs_once_until_it_is_stopped() {
    let (routines, ran) = (Routines::new(), Signal::new());
    let job = |ran: Signal| async move { ran.fire() };
    let first = routines.start("sweep", pending());
    let again = routines.start("sweep", job(ran.clone()));
    assert!(routines.is_running("sweep") && !first.is_fired());

    wait_for(&routines.stop("sweep"));
    assert!(first.is_fired() && again.is_fired() && !ran.is_fired());
    assert!(!routines.is_running("sweep"));
    assert!(routines.stop("sweep").is_fired());

    wait_for(&routines.start("sweep", job(ran.clone())));
    assert!(ran.is_fired());
}

#[test]
fn one_that_ends_or_panics_frees_its_name() {
    let routines = Routines::new();
    wait_for(&routines.start("job", async {}));
    assert!(!routines.is_running("job"));
    wait_for(&routines.start("job", async { panic!("the routine is broken") }));
    assert!(!routines.is_running("job"));
    routines.start("job", pending());
    assert!(routines.is_running("job"));
}

#[test]
fn a_stopped_routine_has_let_go_of_what_it_held() {
    let (routines, held) = (Routines::new(), Arc::new(()));
    for round in 0..200 {
        for name in ["a", "b"] {
            let held = Arc::clone(&held);
            routines.start(name, async move {
                let _held = held;
                pending::<()>().await;
            });
        }
        let stopped = routines.stop_all();
        assert_eq!(stopped.len(), 2);
        stopped.iter().for_each(wait_for);
        assert_eq!(Arc::strong_count(&held), 1, "in round {round}");
    }
}

#[test]
fn dropping_them_stops_them() {
    let routines = Routines::new();
    let ended = routines.start("sweep", pending());
    drop(routines);
    wait_for(&ended);
}
