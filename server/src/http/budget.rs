//! Bounds the memory of the encoded bodies that wait for their clients.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::body::Bytes;

/// A body is counted in steps of this size. The first is free, as a connection's buffers are.
const STEP: usize = 32 << 10;
/// A larger body may use only half of the budget, so that a few cannot crowd out all the others.
const ORDINARY_BODY: usize = 1 << 20;

#[derive(Debug)]
pub struct Budget {
    limit: usize,
    held: AtomicUsize,
}

/// A body, which holds its part of a budget until its last reader has gone.
#[derive(Debug)]
pub struct Buffer {
    budget: &'static Budget,
    bytes: Vec<u8>,
    counted: usize,
    longest: usize,
}

impl Budget {
    pub const fn new(limit: usize) -> Self {
        Self { limit, held: AtomicUsize::new(0) }
    }

    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// Writing to it fails with `OutOfMemory` past `longest` bytes, or past the budget.
    pub fn buffer(&'static self, longest: usize) -> Buffer {
        Buffer { budget: self, bytes: Vec::with_capacity(256), counted: 0, longest }
    }

    /// Counts all of `bytes`, which are one part of a large body, unless they do not fit.
    pub fn hold_part(&'static self, mut bytes: Vec<u8>) -> Option<Bytes> {
        let counted = bytes.len();
        let add = |held: usize| Some(held + counted).filter(|&sum| sum <= self.limit / 2);
        self.held.fetch_update(Relaxed, Relaxed, add).ok()?;
        bytes.shrink_to_fit();
        Some(Buffer { budget: self, bytes, counted, longest: counted }.into())
    }
}

impl Buffer {
    #[cold]
    fn count_up_to(&mut self, length: usize) -> io::Result<()> {
        let Budget { limit, held } = self.budget;
        let limit = if length > ORDINARY_BODY { limit / 2 } else { *limit };
        let more = length.next_multiple_of(STEP) - STEP - self.counted;
        let add = |held: usize| Some(held + more).filter(|&sum| sum <= limit);
        if length > self.longest || held.fetch_update(Relaxed, Relaxed, add).is_err() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.counted += more;
        Ok(())
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let length = self.bytes.len() + bytes.len();
        if length > STEP + self.counted {
            self.count_up_to(length)?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl From<Buffer> for Bytes {
    fn from(buffer: Buffer) -> Self {
        Self::from_owner(buffer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.counted > 0 {
            self.budget.held.fetch_sub(self.counted, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_bodies_leave_room_for_others_and_the_last_reader_frees_a_body() {
        static BUDGET: Budget = Budget::new(4 * ORDINARY_BODY);
        let body = |length| {
            let mut buffer = BUDGET.buffer(usize::MAX);
            buffer.write_all(&vec![0; length]).ok().map(|()| Bytes::from(buffer))
        };
        let large = body(2 * ORDINARY_BODY).unwrap();
        assert_eq!(body(ORDINARY_BODY + 1), None);
        let others = [body(ORDINARY_BODY).unwrap(), body(ORDINARY_BODY).unwrap()];
        assert_eq!(body(ORDINARY_BODY), None);
        assert!(body(STEP).is_some());

        let reader = large.clone();
        drop((large, others));
        assert_eq!(BUDGET.held(), 2 * ORDINARY_BODY - STEP);
        drop(reader);
        assert_eq!(BUDGET.held(), 0);
    }
}
