//! The baseline's random stream.

/// A splitmix64 stream with seed 1.
#[derive(Clone, Debug)]
pub struct Random(u64);

impl Random {
    /// The start of the stream.
    pub fn new() -> Self {
        Self(1)
    }

    /// The next number, modulo `choices`.
    #[inline]
    pub fn below(&mut self, choices: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = self.0;
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ (z >> 31)) % choices as u64) as usize
    }
}

impl Default for Random {
    fn default() -> Self {
        Self::new()
    }
}
