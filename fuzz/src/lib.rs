//! What the model-based tests share.

use std::cell::RefCell;
use std::collections::BTreeMap;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Runs `cases` cases from a fixed seed, and writes no files. `PROPTEST_CASES` and
/// `PROPTEST_RNG_SEED` override the two, for longer runs.
pub fn seeded(cases: u32) -> Config {
    let from_env = Config::default();
    let is_set = |name| std::env::var_os(name).is_some();
    Config {
        cases: if is_set("PROPTEST_CASES") { from_env.cases } else { cases },
        rng_seed: if is_set("PROPTEST_RNG_SEED") { from_env.rng_seed } else { RngSeed::Fixed(1) },
        failure_persistence: None,
        ..from_env
    }
}

/// Plays each generated run, and fails with the smallest one that makes `play` panic.
pub fn play_all<S: Strategy>(config: Config, runs: &S, play: impl Fn(S::Value)) {
    let outcome = TestRunner::new(config).run(runs, |run| {
        play(run);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

/// Counts the situations that the generated runs reach, so that a test cannot quietly go slack.
#[derive(Debug, Default)]
pub struct Reached(RefCell<BTreeMap<String, usize>>);

impl Reached {
    /// Counts it once more.
    pub fn note(&self, situation: &str) {
        *self.0.borrow_mut().entry(situation.to_owned()).or_default() += 1;
    }

    /// Counts it once more if it is `reached`.
    pub fn note_if(&self, situation: &str, reached: bool) {
        if reached {
            self.note(situation);
        }
    }

    /// Prints the counts, and fails if one of `situations` has fewer than `times`.
    pub fn assert_each_at_least(
        &self,
        times: usize,
        situations: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        let counts = self.0.borrow();
        println!("{counts:#?}");
        for situation in situations {
            let situation = situation.as_ref();
            assert!(counts.get(situation) >= Some(&times), "too few runs reach {situation:?}");
        }
    }
}
