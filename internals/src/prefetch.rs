//! Starts cache misses early. Nearly all the store's time goes to them, and they can overlap.

const CACHE_LINE: usize = 64;
/// How many items ahead a loop should prefetch.
pub const LOOK_AHEAD: usize = 8;

/// Asks the processor to load the start of `value`, without waiting for it. A reader seldom looks
/// at all of a large row.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_at(value);
}

/// As [`prefetch`], at an address that need not be valid.
#[inline(always)]
pub fn prefetch_at<T>(address: *const T) {
    prefetch_bytes(address, size_of::<T>().min(4 * CACHE_LINE));
}

/// Asks the processor to load all of `value`.
#[inline(always)]
pub fn prefetch_all<T>(value: &T) {
    prefetch_bytes(value, size_of::<T>());
}

/// Asks for one cache line, at an address that need not be valid.
#[inline(always)]
pub fn prefetch_line<T>(address: *const T) {
    branches::prefetch_read_data::<T, 0>(address);
}

#[inline(always)]
fn prefetch_bytes<T>(address: *const T, size: usize) {
    let start = address.cast::<u8>();
    for line in 0..size.div_ceil(CACHE_LINE) {
        prefetch_line(start.wrapping_add(line * CACHE_LINE));
    }
    if size > align_of::<T>() {
        prefetch_line(start.wrapping_add(size - 1));
    }
}
