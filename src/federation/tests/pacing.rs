use std::time::Duration;

use crate::federation::retry::{Rate, Retry};
use crate::runtime::ManualClock;

fn turns<const N: usize>(rate: &mut Rate, asked_at: [u64; N]) -> [u64; N] {
    asked_at.map(|now| rate.take(Duration::from_secs(now)).as_secs())
}

fn pauses<const N: usize>(mut retry: Retry, outcomes: [Result<(), ()>; N]) -> [u64; N] {
    let time = ManualClock::new();
    outcomes.map(|outcome| {
        let _pause = retry.after(&outcome, &time.clock());
        time.until_next_timer().unwrap_or_default().as_secs()
    })
}

#[test]
fn a_burst_passes_at_once_and_idleness_saves_up_no_more_than_one() {
    let mut rate = Retry::MIGRATION.rounds;
    assert_eq!(turns(&mut rate, [0; 7]), [0, 0, 0, 0, 0, 5, 10]);
    assert_eq!(turns(&mut rate, [20; 3]), [20, 20, 25]);
    assert_eq!(turns(&mut rate, [900; 6]), [900, 900, 900, 900, 900, 905]);
    let mut rate = Retry::REPLICATION.rounds;
    assert_eq!(turns(&mut rate, [0; 7]), [0, 0, 0, 0, 0, 1, 2]);
}

#[test]
fn pauses_double_up_to_a_limit_and_a_success_resets_them() {
    let outcomes = [Err(()), Err(()), Err(()), Ok(()), Err(())];
    assert_eq!(pauses(Retry::MIGRATION, outcomes), [2, 4, 8, 0, 2]);
    assert_eq!(pauses(Retry::MIGRATION, [Err(()); 9]), [2, 4, 8, 16, 32, 64, 128, 256, 256]);
    assert_eq!(pauses(Retry::REPLICATION, [Err(()); 9]), [1, 2, 4, 8, 16, 32, 64, 120, 120]);
}
