//! Starts cache misses early. Nearly all the store's time goes to them, and they can overlap.

const CACHE_LINE: usize = 64;
/// A reader seldom looks at all of a larger value.
const MOST_BYTES: usize = 4 * CACHE_LINE;

/// Asks the processor to load `value`, without waiting for it.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    let (start, size) = (std::ptr::from_ref(value).cast::<u8>(), size_of::<T>().min(MOST_BYTES));
    for offset in (0..size).step_by(CACHE_LINE).chain(size.checked_sub(1)) {
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(offset));
    }
}
