//! What one chain has used of the limits.

use std::collections::HashMap;

use super::{ChainError, ChainLimit};

pub(super) struct Budget {
    /// The chain's name as errors give it.
    chain: String,
    spent: HashMap<ChainLimit, usize>,
}

impl Budget {
    pub(super) fn new(chain: String) -> Self {
        Self { chain, spent: HashMap::new() }
    }

    pub(super) fn check(&self, limit: ChainLimit, amount: usize) -> Result<(), ChainError> {
        if amount > limit.maximum() {
            return Err(ChainError::TooLarge { chain: self.chain.clone(), limit });
        }
        Ok(())
    }

    /// Adds to a running total, and checks that.
    pub(super) fn spend(&mut self, limit: ChainLimit, amount: usize) -> Result<(), ChainError> {
        let spent = self.spent.entry(limit).or_default();
        *spent += amount;
        let total = *spent;
        self.check(limit, total)
    }
}
