//! What the model-based tests share.

use proptest::test_runner::{Config, RngSeed};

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
