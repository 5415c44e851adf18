//! The memory gauges agree with allocations of a known size. This is the only test in its
//! process, because another would move them.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[path = "../workloads/footprint.rs"]
mod footprint;

use std::hint::black_box;

use footprint::{heap_bytes, resident_bytes};

const TOTAL: usize = 64 << 20;

#[track_caller]
fn assert_near(bytes: f64, expected: usize) {
    assert!((bytes - expected as f64).abs() < TOTAL as f64 / 100.0, "{bytes} is not {expected}");
}

#[test]
fn gauges_follow_known_allocations() {
    let (heap, resident) = (heap_bytes(), resident_bytes());
    let mapped = black_box(vec![1_u8; TOTAL]);
    assert_near(heap_bytes() - heap, TOTAL);
    assert!((0.9..1.1).contains(&((resident_bytes() - resident) / TOTAL as f64)));
    drop(mapped);
    assert_near(heap_bytes() - heap, 0);

    // With its header, each takes 1,024 bytes of another thread's arena.
    let allocate = || Vec::from_iter((0..TOTAL / 1024).map(|_| Some(Box::new([1_u8; 1016]))));
    let mut small = black_box(std::thread::spawn(allocate).join().unwrap());
    let list = size_of_val(&small[..]);
    assert_near(heap_bytes() - heap, TOTAL + list);
    // Holes that the allocator cannot give back must not count.
    small.iter_mut().step_by(2).for_each(|block| *block = None);
    black_box(&small);
    assert_near(heap_bytes() - heap, TOTAL / 2 + list);
}
